"""Cursors and discovery: whoever follows one gets every sample once."""

import socket
import struct
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.exporter import wait_for
from harness.paths import SANITIZED_BUILD
from harness.programs import running
from harness.services import discover, run_as, scrape_target

PROFILE = "/debug/pprof/profile"


def abandon(exporter, query, read_bytes, reset=False):
    """Asks for a profile and leaves after reading so much of it. Returns the reply's length."""
    with exporter.send(f"{PROFILE}?{query}", receive_buffer=2048) as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
        head = connection.recv(read_bytes) if read_bytes else b""
    return int(head.split(b"Content-Length: ")[1].split()[0]) if head else None


def periods(profiles):
    spans = ((p.raw.time_nanos, p.raw.time_nanos + p.raw.duration_nanos) for p in profiles)
    return sorted(span for span in spans if span[1] - span[0] > 1)


def assert_no_gap_or_overlap(profiles):
    spans = periods(profiles)
    assert [end for _, end in spans[:-1]] == [start for start, _ in spans[1:]]


def test_three_scrapers_each_get_exactly_every_sample(start_exporter, build):
    exporter = start_exporter("--target.comm=maze")
    abandoned = []

    def scrape(name, interval, until):
        profiles = []
        while until():
            time.sleep(interval)
            if name == "flaky":
                abandoned.append(abandon(exporter, "cursor=flaky", 500, reset=len(profiles) % 2))
                time.sleep(interval)
            profiles.append(exporter.profile(cursor=name))
        return profiles

    with running([build("maze.c"), "300", "5000"]) as maze, ThreadPoolExecutor() as pool:
        intervals = {"fast": 0.13, "slow": 1.1, "flaky": 0.6}
        scrapes = {
            name: pool.submit(scrape, name, interval, lambda: maze.poll() is None)
            for name, interval in intervals.items()
        }
        profiles = {name: future.result() for name, future in scrapes.items()}

    expected = exporter.samples().total
    assert expected > 4000 and max(abandoned) > 20_000
    for name, received in profiles.items():
        received.extend(exporter.profile(cursor=name) for _ in range(2))
        assert sum(profile.samples.total for profile in received) == expected, name
        assert_no_gap_or_overlap(received)


def test_requests_that_share_a_cursor_get_disjoint_periods(start_exporter, spinner):
    exporter = start_exporter("--target.comm=spinner", program=SANITIZED_BUILD / "pprof_exporter")
    with running([spinner]), ThreadPoolExecutor(4) as pool:
        exporter.wait_for_samples(50)
        spellings = ["spinner,x", "x,spinner,x"] * 40
        profiles = list(pool.map(lambda comm: exporter.profile(cursor="a", comm=comm), spellings))
    time.sleep(0.1)
    profiles.append(exporter.profile(cursor="a", comm="spinner,x"))
    assert sum(profile.samples.total for profile in profiles) == exporter.samples().total
    assert_no_gap_or_overlap(profiles)
    assert exporter.profile(cursor="a").samples.total == exporter.samples().total


def test_a_reply_that_nobody_read_does_not_count(start_exporter, spinner):
    exporter = start_exporter("--target.comm=spinner")
    subprocess.run([spinner, "200"], check=True)
    assert exporter.get(f"{PROFILE}?cursor=a", method="HEAD").status == 200
    with exporter.paused():
        abandon(exporter, "cursor=a", 0)
    wait_for(lambda: exporter.metrics()("http_requests_total", path=PROFILE) >= 3)
    received = wait_for(lambda: exporter.profile(cursor="a").samples.total)
    assert received == exporter.samples().total


def test_a_backlog_comes_oldest_first_in_small_pieces(start_exporter, spawn, spinner):
    exporter = start_exporter("--target.comm=spinner")
    spawn(spinner)
    time.sleep(1.5)
    profiles = [exporter.profile(cursor="a", seconds=1)]
    assert profiles[0].duration <= 1.1
    time.sleep(5)
    assert exporter.metrics()("cursor_lag_seconds", cursor="a") >= 5
    profiles.append(exporter.profile(cursor="a", seconds=1))
    assert exporter.metrics()("cursor_lag_seconds", cursor="a") >= 3
    while profiles[-1].start + profiles[-1].duration < time.time() - 0.5:
        profiles.append(exporter.profile(cursor="a", seconds=1))
    assert len(profiles) >= 4 and all(profile.duration <= 2 for profile in profiles)
    assert periods(profiles) == [periods([profile])[0] for profile in profiles]
    assert_no_gap_or_overlap(profiles)
    assert exporter.metrics()("cursor_lag_seconds", cursor="a") < 3


def test_a_cursor_that_fell_behind_the_history_says_so(start_exporter, spawn, spinner):
    exporter = start_exporter("--history.retention=1s")
    spawn(spinner)
    first = exporter.profile(cursor="a")
    end = first.start + first.duration
    wait_for(lambda: exporter.metrics()("history_oldest_timestamp_seconds") > end + 0.5)
    rest = exporter.profile(cursor="a")
    assert rest.samples.total and "fell behind the history" in rest.comments[0]
    skipped = exporter.metrics()("cursor_skipped_seconds_total")
    assert skipped == pytest.approx(rest.start - end, abs=0.001)


def test_a_job_that_ended_before_it_was_discovered_is_read_whole(start_exporter, spinner):
    exporter = start_exporter("--target.comm=spinner", "--label=node=n1")
    assert discover(exporter, cursor="store") == []
    run_as(exporter, "nightly, \\job", spinner, "1500")
    time.sleep(1.5)
    (target,) = discover(exporter, cursor="store")
    assert {key: value for key, value in target.items() if not key.startswith("__")} == {
        "service_name": "nightly, \\job",
        "service": "nightly, \\job",
        "node": "n1",
    }
    profiles = [scrape_target(exporter, target, seconds=1) for _ in range(12)]
    assert sum(profile.samples.total for profile in profiles) == exporter.samples().total > 1000
    assert discover(exporter, cursor="store") == [target]


def test_discovery_passes_filters_and_options_on(exporter, spinner):
    run_as(exporter, "shop", spinner, "100")
    filters = {"service": "shop", "comm": "spinner,other"}
    (target,) = discover(exporter, cursor="a", by="uid,comm", root="service", **filters)
    assert target["service_name"] == "0/spinner" and target["uid"] == "0"
    samples = scrape_target(exporter, target).samples
    assert samples.total == exporter.samples(service="shop", comm="spinner").total
    assert {sample.names[-1] for sample in samples} == {"shop"}


def test_services_beyond_the_limit_are_served_as_other(start_exporter, spinner):
    exporter = start_exporter("--target.comm=spinner", program=SANITIZED_BUILD / "pprof_exporter")
    received = Counter()
    discover(exporter, cursor="a", by="pid")
    for _ in range(2):
        subprocess.run(["sh", "-c", f"for i in $(seq 150); do {spinner} 4; done"], check=True)
        targets = discover(exporter, cursor="a", by="pid")
        for target in targets:
            received[target["service_name"]] += scrape_target(exporter, target).samples.total
    assert len(targets) == 257 and targets[-1]["service_name"] == "other"
    assert received["other"] > 0 and received.total() == exporter.samples().total
