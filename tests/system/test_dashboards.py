"""dashboards/, against Debian's Prometheus. tests/web/lint checks the dashboard's types."""

import functools
import json
import math
import re
import socket
import subprocess
import urllib.error
import urllib.request
from urllib.parse import urlencode

import pytest
import yaml

from harness.exporter import wait_for
from harness.interpreters import DEBIAN
from harness.paths import ROOT
from harness.python_programs import SOURCES

DASHBOARDS = ROOT / "dashboards"
FLEET = json.loads((DASHBOARDS / "fleet.json").read_text())
PANELS = [panel for panel in FLEET["panels"] if panel["type"] != "row"]
QUERIES = [(panel["title"], target["expr"]) for panel in PANELS for target in panel["targets"]]
(GROUP,) = yaml.safe_load((DASHBOARDS / "alerts.yaml").read_text())["groups"]
METRIC = r"\b(?:pprof_exporter_\w+|process_\w+|up)\b"


def test_the_dashboard_keeps_the_rules_of_grafanas_linter():
    assert FLEET["id"] is None and FLEET["uid"] and "__inputs" not in FLEET
    datasource, *selectors = FLEET["templating"]["list"]
    assert datasource["name"] == datasource["type"] == "datasource"
    assert [(one["name"], one["multi"], one["allValue"]) for one in selectors] == [
        ("job", True, ".+"),
        ("instance", True, ".+"),
    ]
    for panel in PANELS:
        assert panel["title"] and panel["description"] and panel["fieldConfig"]["defaults"]["unit"]
        assert panel["datasource"]["uid"] == "${datasource}"
    for title, query in QUERIES:
        for before, name, after in re.findall(
            rf"(\w+\()?({METRIC})(\{{.*?\}}(?:\[.*?\])?)?", query
        ):
            assert after.startswith('{job=~"$job", instance=~"$instance"'), title
            if name.endswith(("_total", "_bucket")):
                window = {"rate(": "[$__rate_interval]", "increase(": "[$__range]"}[before]
                assert after.endswith(window), title


def test_panels_are_in_order_and_do_not_overlap():
    boxes = [panel["gridPos"] for panel in FLEET["panels"]]
    cells = [
        (box["x"] + x, box["y"] + y)
        for box in boxes
        for x in range(box["w"])
        for y in range(box["h"])
    ]
    assert len(set(cells)) == len(cells) and max(cells)[0] == 23
    assert boxes == sorted(boxes, key=lambda box: (box["y"], box["x"]))
    assert len({panel["id"] for panel in FLEET["panels"]}) == len(boxes)


def test_what_is_no_fault_is_in_no_ratio():
    for query in [query for _, query in QUERIES] + [rule["expr"] for rule in GROUP["rules"]]:
        assert query.count("unwind_failures_total") == query.count('reason!="missed_filter"')
        assert query.count("python_errors_total") == query.count('reason!="thread_state_null"')


def test_every_alert_has_cases_that_pass():
    cases = DASHBOARDS / "alerts_test.yaml"
    subprocess.run(["promtool", "check", "rules", DASHBOARDS / "alerts.yaml"], check=True)
    subprocess.run(["promtool", "test", "rules", cases], check=True)
    checks = [
        one
        for case in yaml.safe_load(cases.read_text())["tests"]
        for one in case["alert_rule_test"]
    ]
    fired = {check["alertname"] for check in checks if check.get("exp_alerts")}
    assert fired == {rule["alert"] for rule in GROUP["rules"]}
    manual = (ROOT / "docs/dashboards.md").read_text()
    assert fired == set(re.findall(r"^\| `(PprofExporter\w+)`", manual, re.MULTILINE))


def test_links_lead_to_headings_of_the_manual():
    links = [rule["annotations"]["runbook_url"] for rule in GROUP["rules"]]
    links += re.findall(r"docs/[\w.]+#[\w-]+", json.dumps(FLEET))
    for link in links:
        path, anchor = link.split("#")
        headings = re.findall(r"^#+ (.+)", (ROOT / path).read_text(), re.MULTILINE)
        assert anchor in [
            re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
        ]


@pytest.fixture
def start_prometheus(spawn, tmp_path):
    """Returns a function that calls its API. It also scrapes itself, as a stranger to the fleet."""

    def start(exporter):
        with socket.create_server(("127.0.0.1", 0)) as probe:
            address = f"127.0.0.1:{probe.getsockname()[1]}"
        jobs = {"profiler": exporter.address, "stranger": address}
        configuration = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "rule_files": [str(DASHBOARDS / "alerts.yaml")],
            "scrape_configs": [
                {"job_name": name, "static_configs": [{"targets": [target]}]}
                for name, target in jobs.items()
            ],
        }
        (tmp_path / "prometheus.yaml").write_text(json.dumps(configuration))
        flags = "--config.file=prometheus.yaml", "--storage.tsdb.path=data"
        spawn("prometheus", f"--web.listen-address={address}", *flags, cwd=tmp_path)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def call(path, **query):
            with opener.open(f"http://{address}/{path}?{urlencode(query)}") as reply:
                return reply.read()

        def is_ready():
            try:
                return call("-/ready")
            except urllib.error.URLError:
                return False

        wait_for(is_ready, seconds=60)
        return lambda path, **query: json.loads(call(f"api/v1/{path}", **query))["data"]

    return start


def provoke_python_errors(exporter):
    """BPF is never told of this interpreter. On a busy host its mappings may be lost as well."""
    with exporter.paused():
        subprocess.run([DEBIAN, SOURCES / "scenes.py", "script"], check=True)
    exporter.get("/debug/timeline")
    return exporter.metrics()("python_errors_total", reason="not_attached")


def test_every_query_has_data_from_a_live_exporter(start_exporter, start_prometheus, spawn, build):
    exporter = start_exporter("--target.comm=bare", f"--target.comm={DEBIAN.name}")
    api = start_prometheus(exporter)

    def ask(query, job=".+"):
        values = {"job": job, "instance": ".+", "__rate_interval": "2m", "__range": "2m"}
        result = api("query", query=re.sub(r"\$(\w+)", lambda name: values[name[1]], query))
        found = [(one["metric"], float(one["value"][1])) for one in result["result"]]
        return [(labels, value) for labels, value in found if math.isfinite(value)]

    wait_for(lambda: len(ask("up == 1")) == 2, seconds=60)
    spawn(build("bare.S", "-nostdlib", "-static"))
    spawn(DEBIAN, SOURCES / "scenes.py", "forever")
    wait_for(lambda: provoke_python_errors(exporter), seconds=60)
    exporter.profile(cursor="parca")
    for title, query in QUERIES:
        print(title)  # the last one printed is the one without data
        wait_for(functools.partial(ask, query))
    assert [title for title, query in QUERIES if ask(query, job="stranger")] == []

    def first(title):
        return ask(next(query for name, query in QUERIES if name == title))

    wait_for(lambda: 0 < first("Complete stacks")[0][1] < 1)
    assert first("Failing executables")[0][0] == {"executable": "bare", "reason": "chunk_not_found"}
    assert {"reason": "not_attached"} in [labels for labels, _ in first("Python errors by reason")]
    wait_for(lambda: first("CPython processes")[0][1] >= 1 and first("Python frames")[0][1] > 0)

    for variable in FLEET["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert [one[label] for one, _ in ask(series)] in (["profiler"], [exporter.address])
    (group,) = api("rules")["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}
    for name in {name for rule in GROUP["rules"] for name in re.findall(METRIC, rule["expr"])}:
        assert name == "pprof_exporter" or ask(f"{name}{{job='profiler'}}"), name
