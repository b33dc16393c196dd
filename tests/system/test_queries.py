"""What a query can ask of the history: ranges, root frames, timelines, text and the budget."""

import datetime
import json
import subprocess
import time
from collections import Counter
from itertools import pairwise
from urllib.parse import urlencode

import pytest

from harness.paths import SANITIZED_BUILD
from harness.profile import Profile
from harness.services import run_as

PROFILE = "/debug/pprof/profile"


def timeline(exporter, **query):
    reply = exporter.get(f"/debug/timeline?{urlencode(query)}")
    assert reply.status == 200 and reply.headers["Content-Type"] == "application/json", reply.body
    return json.loads(reply.body)


def rfc3339(seconds, hours=0):
    zone = datetime.timezone(datetime.timedelta(hours=hours))
    return datetime.datetime.fromtimestamp(seconds, zone).isoformat()


def test_adjacent_ranges_add_up_however_their_times_are_written(exporter, spinner):
    start = time.time()
    subprocess.run([spinner, "2500"], check=True)
    edges = [f"{start - 1:.3f}", rfc3339(start + 0.7), rfc3339(start + 1.9, hours=2), "now"]
    parts = [
        exporter.profile(**{"from": begin, "until": end}, comm="spinner")
        for begin, end in pairwise(edges)
    ]
    assert sum(part.samples.total for part in parts) == exporter.samples(comm="spinner").total
    assert parts[1].samples.total and parts[0].comments[0].startswith("The history starts at")
    for before, after in pairwise(parts):
        assert before.raw.time_nanos + before.raw.duration_nanos == after.raw.time_nanos

    unescaped = exporter.get(f"{PROFILE}?from={rfc3339(start, hours=2)}")
    assert unescaped.status == 200, unescaped.body
    relative = exporter.profile(**{"from": "-1h"}, comm="spinner")
    assert relative.samples.total == exporter.samples(comm="spinner").total


@pytest.mark.parametrize(
    ("target", "complaint"),
    [
        (f"{PROFILE}?from=-2h&until=-1h", "expired; the history starts at 20"),
        (f"{PROFILE}?from=-1m&until=-2m", "from: it is not before until"),
        (f"{PROFILE}?from=8000000000", "from: it is not before now"),
        (f"{PROFILE}?from=1798901060000", "from: '1798901060000' is not a time"),
        (f"{PROFILE}?from=yesterday", "from: 'yesterday' is not a time"),
        (f"{PROFILE}?until=-1m", "until: give from too"),
        (f"{PROFILE}?from=-1m&last=1m", "give only one of"),
        (f"{PROFILE}?cursor=a&last=1m", "give only one of"),
        (f"{PROFILE}?cursor=", "cursor: give a name"),
        (f"{PROFILE}?cursor=%FF", "cursor: give a name"),
        (f"{PROFILE}?root=colour", "root: 'colour' is not a label; the labels are: service"),
        (f"{PROFILE}?budget=maybe", "budget: 'maybe' is not on or off"),
        (f"{PROFILE}?format=folded&timeline=1", "timeline: format=folded has no labels"),
        (f"{PROFILE}?by=pid", "by: unknown key"),
        ("/sd", "cursor: give a name"),
        ("/sd?cursor=a&by=pid,pid", "by: 'pid' is given twice"),
        ("/sd?cursor=a&seconds=1", "seconds: unknown key"),
        ("/debug/timeline?step=1ms", "step: '1ms' is less than a second"),
    ],
)
def test_refusals(exporter, target, complaint):
    reply = exporter.get(target)
    assert reply.status == 400 and complaint in reply.body.decode(), reply.body


def test_a_label_as_the_root_frame(exporter, spinner):
    run_as(exporter, "shop", spinner, "200")
    for label, name in ("service", "shop"), ("uid", "0"), ("pod", "[none]"):
        samples = exporter.samples(root=label, service="shop")
        assert {sample.names[-1] for sample in samples} == {name}
        assert samples.total == exporter.samples(service="shop").total > 100


def test_timeline_keeps_windows_apart(exporter, spinner):
    start = time.time()
    subprocess.run([spinner, "2200"], check=True)
    samples = exporter.samples(timeline=1, comm="spinner")
    times = {sample.labels["timestamp"] / 1e9 for sample in samples}
    assert len(times) >= 3 and start - 1 <= min(times) and max(times) <= time.time()
    assert samples.total == exporter.samples(comm="spinner").total


def test_unnamed_frames_can_be_left_for_a_server(exporter, build):
    stripped = build("spinner.c", "-s")
    subprocess.run([stripped, "200"], check=True)
    named = exporter.profile(comm="spinner")
    bare = exporter.profile(comm="spinner", unresolved="address")
    expected = {
        (frame.build_id, frame.address)
        for sample in named.samples
        for frame in sample.frames
        if "+0x" in frame.name
    }
    mappings = [bare.raw.mapping[location.mapping_id - 1] for location in bare.raw.location]
    found = {
        (bare.text[mapping.build_id], location.address)
        for location, mapping in zip(bare.raw.location, mappings, strict=True)
        if not location.line and not mapping.has_functions
    }
    assert found == expected and len(found) >= 3
    assert bare.cpu_seconds == named.cpu_seconds


def test_folded_text_has_each_stack_once(exporter, spinner):
    run_as(exporter, "a;b\nc", spinner, "300")
    reply = exporter.get(f"{PROFILE}?format=folded&root=service&comm=spinner")
    assert reply.headers.get_content_type() == "text/plain"
    lines = [line.rsplit(" ", 1) for line in reply.body.decode().splitlines()]
    expected = Counter()
    for sample in exporter.samples(comm="spinner"):
        expected[";".join(["a:b c", *reversed(sample.names)])] += sample.count
    assert {stack: int(count) for stack, count in lines} == expected and len(lines) == len(expected)


def test_a_scrapers_profile_is_trimmed_to_the_budget(start_exporter, build, spinner):
    exporter = start_exporter(program=SANITIZED_BUILD / "pprof_exporter")
    run_as(exporter, "maze", build("maze.c"), "900", "3000")
    run_as(exporter, "spin", spinner, "100")
    query = {"service": "maze,spin"}
    whole = exporter.profile(last="1h", **query)
    assert len(whole.encoded) > 2_000_000 and not whole.samples.within("[trimmed]")

    for trimmed in (
        exporter.profile(cursor="a", seconds=600, **query),
        exporter.profile(last="1h", budget="on", **query),
    ):
        assert 1_500_000 < len(trimmed.encoded) <= 2_000_000
        assert any("[trimmed]" in comment for comment in trimmed.comments)
        for service in "maze", "spin":
            totals = [
                profile.samples.where(lambda s, name=service: s.labels["service"] == name).total
                for profile in (whole, trimmed)
            ]
            assert totals[0] == totals[1] > 0
        assert all(s.names[0] == "[trimmed]" for s in trimmed.samples.within("[trimmed]"))
    assert len(exporter.profile(cursor="b", seconds=600, budget="off", **query).encoded) > 2_000_000


def test_the_timeline_path_agrees_with_profiles(start_exporter, spinner):
    exporter = start_exporter("--label=node=n1")
    for service, ms in ("a,b&c", 1200), ("second", 300), ("third", 100):
        run_as(exporter, service, spinner, str(ms))
    found = timeline(exporter, by="service,pod", comm="spinner", last="1h", step="1s", top=2)
    assert found["labels"] == {"node": "n1"} and found["period_ns"] == 10**9 // 997
    heaviest, second, rest = found["series"]
    assert [heaviest["labels"], second["labels"]] == [{"service": "a,b&c"}, {"service": "second"}]
    assert rest["labels"] is None
    assert sum(rest["samples"]) == exporter.samples(service="third", comm="spinner").total

    first = int(float(found["first_step"]))
    for step, count in enumerate(heaviest["samples"]):
        times = f"from={first + step}&until={first + step + 1}"
        reply = exporter.get(f"{PROFILE}?{times}&comm=spinner&{heaviest['query']}")
        assert Profile(reply.body).samples.total == count
