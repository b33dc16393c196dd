"""Measures profilers that stay running: ours, and any peer that a command can start.

A peer's command must exec the profiler, confined to this PID namespace, at $HZ, reporting every
$REPORT_SECONDS. Its sink, which is not measured, prints "UNIX_TIME PID 1" for each complete stack
that it is sent, the same with 0 for each other, and an empty line after each report."""

import contextlib
import math
import os
import tempfile
import time
from pathlib import Path

from bench.meters import (
    BpfMeter,
    Cost,
    bpf_run_times,
    cgroup_cpu_seconds,
    thread_cpu_seconds,
)
from harness.cgroups import inside, new_cgroup
from harness.exporter import Exporter
from harness.memory import bytes_beside_maps
from harness.programs import running
from harness.python_programs import has_whole_python_stack, runs_python

SCRAPE_SECONDS = 15
WARM_UP_SECONDS = 6
START_PATIENCE_SECONDS = 20


class Ours:
    name = "pprof_exporter"
    threads = "collector", "worker"

    @contextlib.contextmanager
    def started(self, cgroup, hz, _report_seconds):
        self.exporter = Exporter(hz=hz, wrapper=inside(cgroup, []))
        self.pid = self.exporter.pid
        try:
            yield
        finally:
            self.exporter.stop()

    def scrape(self):
        assert (
            self.exporter.get(f"/debug/pprof/profile?cursor=bench&seconds={SCRAPE_SECONDS}").status
            == 200
        )
        assert self.exporter.get("/metrics").status == 200

    def outcomes(self, since, excluded):
        """How many stacks were complete, and how many there were."""
        profile = self.exporter.profile(**{"from": since, "interpreter": "show"})
        samples = profile.samples.where(lambda sample: sample.labels["pid"] not in excluded)
        whole = samples.where(lambda s: has_whole_python_stack(s) if runs_python(s) else s.complete)
        return whole.total, samples.total


class Peer:
    name = "peer"
    threads = ()

    def __init__(self, command, sink):
        self.command, self.sink = command, sink

    @contextlib.contextmanager
    def started(self, cgroup, hz, report_seconds):
        environment = {**os.environ, "HZ": str(hz), "REPORT_SECONDS": str(report_seconds)}
        with (
            tempfile.NamedTemporaryFile() as self.report,
            running(["sh", "-c", f"exec {self.sink}"], stdout=self.report) as self.receiver,
            running(
                inside(cgroup, ["sh", "-c", f"exec {self.command}"]), env=environment
            ) as process,
        ):
            self.pid = process.pid
            yield
            assert process.poll() is None, "the peer has ended"

    def scrape(self):
        """It sends by itself, once in each interval."""

    def outcomes(self, since, excluded):
        text = Path(self.report.name).read_text()
        lines = [line.split() for line in text[: text.rfind("\n\n") + 1].splitlines() if line]
        excluded = {*excluded, self.receiver.pid}
        found = [
            int(whole)
            for at, pid, whole in lines
            if float(at) >= since and int(pid) not in excluded
        ]
        return sum(found), len(found)


class Run:
    def __init__(self, cleanup, profiler, hz, report_seconds):
        cleanup.enter_context(bpf_run_times())
        self.profiler, self.bpf = profiler, BpfMeter()
        self.cgroup = cleanup.enter_context(new_cgroup())
        cleanup.enter_context(profiler.started(self.cgroup, hz, report_seconds))

    def cpu(self):
        threads = {
            name: thread_cpu_seconds(self.profiler.pid, name) for name in self.profiler.threads
        }
        rest = cgroup_cpu_seconds(self.cgroup) - sum(threads.values())
        return {"BPF": self.bpf.cpu_seconds(), **threads, "rest": rest}

    def memory(self, key):
        return bytes_beside_maps(self.profiler.pid, key) + self.bpf.map_bytes()

    def outcomes(self, since):
        own = map(int, (self.cgroup / "cgroup.procs").read_text().split())
        return self.profiler.outcomes(since, {os.getpid(), *own})


def work_per_second(workload, wait):
    before, began = workload.progress(), time.monotonic()
    wait()
    return None if before is None else (workload.progress() - before) / (time.monotonic() - began)


def measure_steady(profiler, workload, hz, scrapes):
    """A sample is a tick of the workload's CPU time, whether or not the profiler reports it."""

    def scrape_in_turn():
        for _ in range(scrapes):
            time.sleep(SCRAPE_SECONDS)
            profiler.scrape()

    with contextlib.ExitStack() as cleanup:
        run = Run(cleanup, profiler, hz, SCRAPE_SECONDS)
        time.sleep(WARM_UP_SECONDS)
        profiler.scrape()
        before, busy, began = run.cpu(), workload.cpu_seconds(), time.time()
        work = work_per_second(workload, scrape_in_turn)
        busy, seconds = workload.cpu_seconds() - busy, time.time() - began
        parts = {part: used - before[part] for part, used in run.cpu().items()}
        peak, rest = run.memory("VmHWM"), run.memory("VmRSS")
        complete, total = run.outcomes(began)
    share = complete / total if total else None
    return Cost(sum(parts.values()), seconds, busy * hz, share, peak, rest, work, parts)


def measure_start(profiler, hz):
    """The CPU seconds until a report has half a second's stacks, nine in ten complete."""
    with contextlib.ExitStack() as cleanup:
        run = Run(cleanup, profiler, hz, 1)

        for _ in range(START_PATIENCE_SECONDS):
            time.sleep(1)
            complete, total = run.outcomes(time.time() - 2)
            if complete >= max(0.9 * total, hz / 2):
                return sum(run.cpu().values())
    return math.inf
