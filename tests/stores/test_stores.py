"""Real stores ingest from the exporter by each route, and answer with what the kernel counted.

PARCA, PYROSCOPE and ALLOY name the programs; a route that lacks one is skipped.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest

from harness.apt import output
from harness.exporter import wait_for
from harness.forwarding import Forwarder
from harness.paths import ROOT, WORKLOADS
from stores import servers
from stores.servers import Parca, Pyroscope

CPU_SECONDS = 4
SCRIPT = "def spin():\n while True: pass\n(lambda: spin())()"
NO_SCRAPES = "object_storage: {bucket: {type: FILESYSTEM, config: {directory: ./data}}}"

pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module", autouse=True)
def _own_network():
    servers.leave_the_network()


@pytest.fixture(scope="module")
def workloads(build, tmp_path_factory):
    """Each service's command, and functions that must call one another in its stacks.

    Pyroscope takes a profile for Go's by the first file name that it meets, and then grafts callers
    onto stacks of 60 frames or more. So Go comes first, and it and the C program go deeper."""
    go = tmp_path_factory.mktemp("go") / "scenes"
    output("go", "build", "-buildvcs=false", "-o", go, ".", cwd=WORKLOADS / "go")
    return {
        "gopher": ([go, "deep"], ("main.recurse", "main.outer", "main.inlined")),
        "shop": ([build("shapes.c"), "depth_300"], ("depth_300", "recurse", "recurse")),
        "prod/snake": ([sys.executable, "-c", SCRIPT], ("<module>", "<lambda>", "spin")),
    }


@pytest.fixture
def exporter(start_exporter, tmp_path):
    (tmp_path / "token").write_text("0123456789abcdef" * 2 + "\n")
    flags = "--web.listen-address=127.0.0.1:6464", f"--web.bearer-token-file={tmp_path}/token"
    names = "scenes", "shapes", Path(sys.executable).name
    return start_exporter(*flags, "--label=node=n1", *(f"--target.comm={name}" for name in names))


@pytest.fixture
def shipped(tmp_path):
    """A configuration of contrib/scrapers, with only the token's path changed."""

    def copy(name):
        text = (ROOT / "contrib/scrapers" / name).read_text()
        (tmp_path / name).write_text(text.replace("/etc/pprof_exporter", str(tmp_path)))
        return tmp_path / name

    return copy


@pytest.fixture
def serve(spawn, cleanup, tmp_path):
    def start(command, ready=None):
        log = cleanup.enter_context((tmp_path / f"{Path(command[0]).name}.log").open("a"))
        server = spawn(*command, cwd=tmp_path, stderr=log, stdout=log)
        wait_for(lambda: not ready or server.poll() is not None or servers.answers(ready), 300)
        assert server.poll() is None, Path(log.name).read_text()[-3000:]
        return server

    return start


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def run_all(workloads):
    """Returns the kernel's figure for each service."""
    running, used = {}, {}
    for service, (command, _) in workloads.items():
        running[service] = subprocess.Popen(command, env={"OTEL_SERVICE_NAME": service})
    for service, process in running.items():
        wait_for(lambda: cpu_seconds(process.pid) >= CPU_SECONDS, 300)  # noqa: B023
        process.kill()
        usage = os.wait4(process.pid, 0)[2]
        used[service] = usage.ru_utime + usage.ru_stime
    return used


def served_stacks(exporter, service):
    profile = exporter.profile(last="1h", service=service)
    stacks = Counter()
    for sample in profile.samples:
        stacks[tuple(reversed(sample.names))] += sample.count * profile.raw.period
    return stacks


def check(exporter, workloads, used, stacks_of):
    for service, (_, chain) in workloads.items():
        served = served_stacks(exporter, service)
        with contextlib.suppress(AssertionError):  # the comparisons say more
            wait_for(
                lambda: time.sleep(1) or stacks_of(service).total() >= served.total(),  # noqa: B023
                120,
            )
        stored = stacks_of(service)
        seconds = stored.total() / 1e9
        print(f"{service}: {seconds:.3f} s, {seconds / used[service] - 1:+.2%} of the kernel's")
        assert stored == served
        assert seconds == pytest.approx(used[service], rel=0.02)
        in_chain = (ns for stack, ns in stored.items() if ";".join(chain) in ";".join(stack))
        assert sum(in_chain) > 0.9 * stored.total()


def by_service_name(store):
    return lambda service: store.stacks(f'service_name="{service}",instance="n1",node="n1"')


def by_sample_label(service):
    return Pyroscope.stacks(f'service_name="host",service="{service}"')


def by_root_frame(service):
    stacks = Parca.stacks('job="pprof_exporter"').items()
    return Counter({stack[1:]: ns for stack, ns in stacks if stack[0] == service})


def wait_for_a_request(exporter, path):
    """What runs before a scraper's first request is not the scraper's to get."""

    def count():
        return exporter.metrics()("http_requests_total", path=path)

    before = count()
    wait_for(lambda: time.sleep(0.5) or count() > before, 120)


@pytest.mark.parametrize(
    ("name", "path", "stacks_of"),
    [
        ("parca-services.yaml", "/sd", by_service_name(Parca)),
        ("parca-host.yaml", "/debug/pprof/profile", by_root_frame),
        ("alloy-services.alloy", "/sd", by_service_name(Pyroscope)),
        ("alloy-host.alloy", "/debug/pprof/profile", by_sample_label),
    ],
    ids=["parca-services", "parca-host", "alloy-services", "alloy-host"],
)
def test_scraping(name, path, stacks_of, exporter, workloads, serve, shipped):
    if name.startswith("parca"):
        serve(Parca.command(shipped(name)), Parca.ready)
    else:
        alloy = servers.alloy_command(shipped(name))
        serve(Pyroscope.command(), Pyroscope.ready)
        serve(alloy)
    wait_for_a_request(exporter, path)
    check(exporter, workloads, run_all(workloads), stacks_of)


@pytest.mark.parametrize(
    ("store", "flags", "stacks_of"),
    [
        (Parca, [], by_service_name(Parca)),
        (Pyroscope, [], by_service_name(Pyroscope)),
        (Pyroscope, ["--by="], by_sample_label),
    ],
    ids=["parca", "pyroscope", "pyroscope-host"],
)
def test_forwarding_across_a_hang(
    store, flags, stacks_of, exporter, workloads, serve, cleanup, tmp_path
):
    (tmp_path / "parca.yaml").write_text(NO_SCRAPES)
    server = serve(Parca.command("parca.yaml") if store is Parca else store.command(), store.ready)
    forwarder = Forwarder(
        f"--from.bearer-token-file={tmp_path}/token",
        f"--to-{store.__name__.lower()}={store.url}",
        f"--state-dir={tmp_path}",
        "--interval=2s",
        "--timeout=5s",
        *flags,
    )
    cleanup.callback(forwarder.stop)
    used = Counter(run_all(workloads))
    check(exporter, workloads, used, stacks_of)

    server.send_signal(signal.SIGSTOP)
    used.update(run_all(workloads))
    wait_for(lambda: forwarder.has_logged("timed out") >= 2, 120)
    server.send_signal(signal.SIGCONT)
    check(exporter, workloads, used, stacks_of)


def test_prometheus_scrapes_the_metrics(exporter, serve, shipped):
    if not shutil.which("prometheus"):
        pytest.skip("prometheus is not on the PATH")
    flags = "--web.listen-address=127.0.0.1:9090", f"--config.file={shipped('prometheus.yaml')}"
    serve(["prometheus", *flags, "--storage.tsdb.path=data"], "http://127.0.0.1:9090/-/ready")
    query = "http://127.0.0.1:9090/api/v1/query?query=pprof_exporter_build_info"
    wait_for(lambda: time.sleep(0.5) or b'"job":"pprof_exporter"' in servers.ask(query), 120)
