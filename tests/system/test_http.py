"""The HTTP interface, and the real clients that read it."""

import os
import subprocess
import time
from pathlib import Path

import pytest

from harness.exporter import wait_for

PROFILE = "/debug/pprof/profile"


def pprof(tmp_path, *arguments):
    environment = {**os.environ, "PPROF_TMPDIR": str(tmp_path)}
    command = ["go", "tool", "pprof", *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)


def test_go_pprof_reads_it_without_a_warning(exporter, spawn, build, spinner, tmp_path):
    spawn(build("bare.S", "-nostdlib", "-static"))
    pid = spawn(spinner).pid
    exporter.wait_for_samples(300, pid=pid)
    everything = pprof(tmp_path, "-top", exporter.address)
    assert [line.split()[0] for line in everything.stderr.splitlines()] == ["Fetching", "Saved"]
    assert (
        " b\n" in everything.stdout and " [unwind failed: chunk_not_found]\n" in everything.stdout
    )

    focused = pprof(tmp_path, "-top", f"-tagfocus=pid={pid}", "-seconds=1", exporter.address).stdout
    assert " b\n" in focused and " spin\n" not in focused
    assert "File: spinner\n" in pprof(tmp_path, "-top", f"{exporter.url}{PROFILE}?pid={pid}").stdout
    assert "colour: unknown key" in pprof(tmp_path, f"{exporter.url}{PROFILE}?colour=red").stderr


def test_promtool_accepts_the_metrics(exporter):
    reply = exporter.get("/metrics")
    assert reply.headers["Content-Type"] == "text/plain; version=0.0.4; charset=utf-8"
    check = subprocess.run(
        ["promtool", "check", "metrics"], input=reply.body, capture_output=True, check=False
    )
    assert (check.returncode, check.stdout + check.stderr) == (0, b"")


def test_gauges_and_request_counts(exporter, spawn, build):
    exporter.wait_for_samples(100, pid=spawn(build("shapes.c"), "in_kernel").pid)
    exporter.get(f"{PROFILE}?last=soon")
    for part in "history", "symbols":
        wait_for(lambda part=part: exporter.metrics()("memory_bytes", part=part))
    metrics = exporter.metrics()
    assert metrics("cpus_attached") == metrics("cpus_online") == os.cpu_count()
    assert metrics("last_sample_timestamp_seconds") == pytest.approx(time.time(), abs=3)
    assert metrics("http_requests_total", path=PROFILE, code="400") == 1
    assert metrics("http_request_duration_seconds_count", path=PROFILE) > 2
    wait_for(lambda: exporter.metrics()("processes", runtime="native") >= 3)
    for source in "kallsyms", "symbol_table", "none":
        assert metrics("frames_total", source=source) > 0
    for part in "bpf_maps", "symbols":
        assert metrics("memory_bytes", part=part) > 100_000


def test_health_checks(exporter):
    assert [exporter.get(path).status for path in ("/-/healthy", "/-/ready")] == [200, 200]


def test_an_idle_period_is_a_valid_profile(start_exporter):
    profile = start_exporter("--target.comm=nothing").profile(seconds=0.2)
    assert not profile.samples and profile.duration == pytest.approx(0.2, abs=0.1)


def test_seconds_covers_what_comes_next(exporter, spawn, spinner):
    before = subprocess.Popen([spinner, "100"])
    before.wait()
    during = spawn(spinner)
    asked = time.time()
    profile = exporter.profile(seconds=1, comm="spinner")
    used = int(Path(f"/proc/{during.pid}/schedstat").read_text().split()[0]) / 1e9
    assert asked <= profile.start <= asked + 0.1
    assert profile.duration == pytest.approx(1, abs=0.1)
    assert {sample.labels["pid"] for sample in profile.samples} == {during.pid}
    assert used / 2 < profile.cpu_seconds <= profile.duration + 0.01


def test_last_covers_the_past(exporter, spinner):
    subprocess.run([spinner, "100"], check=True)
    time.sleep(2.1)
    recent, bare = exporter.profile(last="1s", comm="spinner"), exporter.profile(comm="spinner")
    assert not recent.samples and not recent.comments and 0 < recent.duration <= 1
    assert bare.cpu_seconds == pytest.approx(0.1, rel=0.2)
    assert bare.start + bare.duration == pytest.approx(time.time(), abs=0.5)
    assert 2.2 < bare.duration < 30 and "The history starts at 20" in bare.comments[0]


def test_filters(exporter, spawn, spinner, build):
    first, second = spawn(spinner).pid, spawn(build("shapes.c"), "split").pid
    for pid in first, second:
        exporter.wait_for_samples(20, pid=pid)

    def pids(**filters):
        return {sample.labels["pid"] for sample in exporter.samples(**filters)}

    assert pids(pid=f"{first},{second}") == pids(comm="spinner,shapes") == {first, second}
    assert pids(comm="spinner") == pids(comm="spinner", pid=f"{first},{second}") == {first}
    assert pids(comm="spin") == pids(comm="") == set()


@pytest.mark.parametrize(
    ("query", "complaint"),
    [
        ("seconds=abc", "seconds: 'abc' is not a duration"),
        ("seconds=0", "seconds: '0' is not a duration"),
        ("seconds=3601", "seconds: '3601' is more than 3600"),
        ("seconds", "seconds: '' is not a duration"),
        ("last=-5m", "last: '-5m' is not a duration"),
        ("seconds=1&last=1", "give only one of"),
        ("pid=1,x", "pid: 'x' is not a whole number"),
        ("comm=a%00b", "NUL"),
        ("%3Cb%3E%0A%FF=1", "<b>\\x0a\ufffd: unknown key"),
    ],
)
def test_bad_queries(exporter, query, complaint):
    reply = exporter.get(f"{PROFILE}?{query}")
    assert reply.status == 400 and complaint in reply.body.decode()
    assert reply.headers.get_content_type() == "text/plain" and reply.headers["X-Go-Pprof"] == "1"


def test_a_repeated_key_takes_its_first_value(exporter):
    assert exporter.get(f"{PROFILE}?seconds=0.1&seconds=nonsense&").status == 200


def test_other_paths_and_methods(exporter):
    assert exporter.get("/debug/pprof/heap").status == 404
    assert exporter.get(PROFILE, method="POST").status == 405
