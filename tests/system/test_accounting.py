"""Every sample is counted once, and the counts agree with the kernel's own."""

import os
import shutil
import subprocess
import time

import pytest

from harness.exporter import wait_for
from harness.paths import SANITIZED_BUILD
from harness.programs import PROGRAMS, running
from harness.stalls import stalled_opens


def cpu_seconds_of(*command):
    """By the kernel's account, with all that it waited for."""
    usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)[2]
    return usage.ru_utime + usage.ru_stime


def check_books(exporter):
    """The targets must have stopped."""
    in_windows = exporter.samples().total
    metrics = exporter.metrics()
    assert in_windows == metrics("samples_total") > 0
    assert metrics("samples_taken_total") == in_windows + metrics("samples_lost_total")
    return metrics


def test_a_70_30_split_is_reported_so(start_exporter, build):
    exporter = start_exporter("--target.comm=shapes")
    used = cpu_seconds_of(build("shapes.c"), "split", "4000")
    profile = exporter.profile()
    print(f"70%: {profile.samples.share(lambda s: s.has('seventy')):.2%}")
    print(f"CPU: {profile.cpu_seconds:.3f} s, the kernel's figure {used:.3f} s")
    assert profile.samples.share(lambda s: s.has("split", "seventy")) == pytest.approx(
        0.7, abs=0.03
    )
    assert profile.samples.share(lambda s: s.has("split", "thirty")) == pytest.approx(0.3, abs=0.03)
    assert profile.cpu_seconds == pytest.approx(used, rel=0.05)
    assert check_books(exporter)("samples_lost_total") == 0


def test_jobs_of_20_ms_are_named_and_add_up(exporter, spinner):
    used = cpu_seconds_of("sh", "-c", f"for i in $(seq 100); do {spinner} 20; done")
    profile = exporter.profile(comm="spinner,sh")
    assert profile.cpu_seconds == pytest.approx(used, rel=0.05)
    profile.samples.expect(lambda sample: sample.has("main", "a", "b") and sample.complete, 0.9)
    assert len({sample.labels["pid"] for sample in profile.samples.within("b")}) == 100


def test_the_books_balance_under_churn_and_scrapes_with_sanitizers(start_exporter):
    names = "sh", "ls", "sort", "grep", "wc", "sqlite3"
    flags = [f"--target.comm={name}" for name in names]
    exporter = start_exporter(*flags, program=SANITIZED_BUILD / "pprof_exporter")
    with running(PROGRAMS["pipelines"]), running(PROGRAMS["sqlite3"]):
        for _ in range(30):
            exporter.profile(seconds=0.1)
    time.sleep(0.2)
    check_books(exporter)


def test_a_hung_file_stalls_no_other_process(start_exporter, spawn, spinner, tmp_path):
    exporter = start_exporter(hz=97)  # so that the queue holds the two seconds until it gives up
    hanging = shutil.copy(spinner, tmp_path / "hanging")
    with stalled_opens([hanging], exporter.pid) as stalled:
        spawn("env", hanging)
        wait_for(lambda: stalled)
        samples = exporter.wait_for_samples(200, pid=spawn(spinner).pid)
        samples.expect(lambda sample: sample.has("main", "a", "b"), share=0.9)
        assert len(stalled) == 1
    wait_for(lambda: exporter.samples(comm="hanging").within("main", "a", "b").total)


def test_history_ends_at_the_retention(start_exporter, spinner):
    exporter = start_exporter("--history.retention=2s", "--target.comm=spinner")
    subprocess.run([spinner, "100"], check=True)
    ended = time.time()
    assert exporter.samples().total > 50
    wait_for(lambda: not exporter.samples())
    assert time.time() > ended + 1.9
    assert exporter.metrics()("history_oldest_timestamp_seconds") >= ended - 0.1


def test_a_request_may_wait_longer_than_the_retention(start_exporter, spawn, spinner):
    exporter = start_exporter("--history.retention=1s")
    profile = exporter.profile(seconds=4, pid=spawn(spinner).pid)
    assert profile.duration == pytest.approx(4, abs=0.1)
    assert not profile.comments
