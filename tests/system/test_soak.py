"""Process churn, ever new binaries and eight scrapers at once. SOAK_SECONDS sets for how long."""

import json
import os
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.cgroups import inside, new_cgroup
from harness.exporter import wait_for
from harness.memory import bytes_beside_maps
from harness.paths import BUILD, EXPORTER, ROOT, SANITIZED_BUILD, WORKLOADS
from harness.programs import PROGRAMS, running
from harness.services import discover, scrape_target

SECONDS = float(os.environ.get("SOAK_SECONDS", "8"))
RETENTION_SECONDS = 60
MIB = 1 << 20


class Scrapers:
    """Each reply is checked as it is read. Those that follow cursors add up what they get."""

    def __init__(self, exporter):
        self.exporter = exporter
        self.received = {"often": 0, "seldom": 0, "discovered": 0}
        self.gauges = []
        self.targets = discover(exporter, cursor="discovered", by="uid")

    def follow(self, name):
        self.received[name] += self.exporter.profile(cursor=name).samples.total

    def follow_targets(self):
        self.targets = discover(self.exporter, cursor="discovered", by="uid")
        for target in self.targets:
            self.received["discovered"] += scrape_target(self.exporter, target).samples.total

    def read_json(self):
        for target in "/debug/processes", "/debug/timeline?by=service&step=1s", "/sd?cursor=idle":
            json.loads(self.exporter.get(target).body)

    def read_text(self):
        reply = self.exporter.get("/debug/pprof/profile?format=folded&last=5s")
        assert reply.status == 200
        assert all(int(line.rsplit(" ", 1)[1]) for line in reply.body.decode().splitlines())

    def watch(self):
        metrics = self.exporter.metrics()
        self.gauges.append((metrics("process_resident_memory_bytes"), metrics("process_open_fds")))

    def run(self, seconds):
        stop = threading.Event()

        def repeat(interval, action):
            while not stop.wait(interval):
                action()

        actions = [
            (1, lambda: self.follow("often")),
            (5, lambda: self.follow("seldom")),
            (3, self.follow_targets),
            (0.5, lambda: self.exporter.profile(seconds=2, root="service")),
            (2, lambda: self.exporter.send("/debug/pprof/profile?last=1m").close()),
            (2, self.read_json),
            (3, self.read_text),
            (1, self.watch),
        ]
        with ThreadPoolExecutor(len(actions)) as pool:
            futures = [pool.submit(repeat, *action) for action in actions]
            time.sleep(seconds)
            stop.set()
        for future in futures:
            future.result()


def under_tsan(tmp_path):
    """The readers of DWARF have no threads, and their memory cap has no room for its shadow."""
    shutil.copy(BUILD / "pprof_debuginfo", tmp_path)
    program = shutil.copy(BUILD / "threads/tests/pprof_exporter_tsan", tmp_path)
    options = f"suppressions={ROOT}/tests/tools/tsan.supp"
    environment = {**os.environ, "G_SLICE": "always-malloc", "TSAN_OPTIONS": options}
    return {"program": program, "wrapper": ["setarch", "--addr-no-randomize"], "env": environment}


def peak_bytes(exporter):
    maps = exporter.metrics()("memory_bytes", part="bpf_maps")
    return bytes_beside_maps(exporter.pid, "VmHWM") + maps


def expect_flat(values, slack):
    """The first third is the warm-up."""
    third = len(values) // 3
    middle, last = max(values[third : 2 * third]), max(values[2 * third :])
    print(f"peaks by third: {max(values[:third]):.0f}, {middle:.0f}, {last:.0f}")
    assert last <= middle * 1.05 + slack


@pytest.mark.timeout(SECONDS + 300)
@pytest.mark.parametrize("kind", ["plain", "asan", "tsan"])
def test_soak(start_exporter, cleanup, build, tmp_path, kind):
    options = {"program": SANITIZED_BUILD / "pprof_exporter" if kind == "asan" else EXPORTER}
    options = under_tsan(tmp_path) if kind == "tsan" else options
    cgroup = cleanup.enter_context(new_cgroup())
    flags = f"--target.cgroup={cgroup}", f"--history.retention={RETENTION_SECONDS}"
    exporter = start_exporter(*flags, *["--memory.limit=4G"] * (kind != "plain"), **options)
    idle_descriptors = exporter.metrics()("process_open_fds")
    scrapers = Scrapers(exporter)
    program = build("inlined.c", "-g", "-Wl,--build-id=0x" + "c0de" * 8)
    churn = ["/usr/bin/python3", WORKLOADS / "churn.py", program, tmp_path]
    with running(inside(cgroup, churn)) as job, running(inside(cgroup, PROGRAMS["pipelines"])):
        scrapers.run(SECONDS)
        assert job.poll() is None
    wait_for(lambda: "populated 0" in (cgroup / "cgroup.events").read_text())

    scrapers.follow("often")
    scrapers.follow("seldom")
    scrapers.follow_targets()
    metrics = exporter.metrics()
    kept, lost = metrics("samples_total"), metrics("samples_lost_total")
    complete = metrics("samples_total", outcome="complete")
    print(f"{kept:.0f} samples, {complete:.0f} complete, {lost:.0f} lost")
    print(f"{metrics('debug_info_files_total'):.0f} binaries with DWARF")
    assert kept + lost == metrics("samples_taken_total") and kept > 100 * SECONDS
    assert scrapers.received == dict.fromkeys(scrapers.received, kept)
    if kind == "plain":
        assert lost == 0 and complete >= 0.98 * kept
        wait_for(lambda: exporter.metrics()("process_open_fds") <= idle_descriptors + 12, 60)
    if kind == "plain" and SECONDS >= 6 * RETENTION_SECONDS:
        expect_flat([resident for resident, _ in scrapers.gauges], MIB)
        expect_flat([descriptors for _, descriptors in scrapers.gauges], 100)


def test_the_memory_limit_is_a_ceiling(start_exporter, spawn, build):
    """The history grows by megabytes a second, and all of it is asked for again and again."""
    exporter = start_exporter("--memory.limit=32MiB", "--target.comm=maze")
    spawn(build("maze.c"), "900")

    def has_shed_enough():
        assert exporter.get("/debug/pprof/profile?last=1h").status == 200
        assert exporter.get("/debug/pprof/profile?last=1h&format=folded").status == 200
        time.sleep(0.3)
        return exporter.metrics()("history_shed_windows_total") >= 20

    wait_for(has_shed_enough, 60)
    profile = exporter.profile(last="1h")
    assert profile.samples.total > 100 and "The history starts at" in profile.comments[0]
    print(f"peak: {peak_bytes(exporter) / MIB:.1f} MiB")
    assert peak_bytes(exporter) <= exporter.metrics()("memory_limit_bytes") == 32 * MIB


def test_symbols_are_shed_before_history(start_exporter, spawn, build, tmp_path):
    """Each copy has 400,000 functions, whose index takes 4.6 MiB."""
    functions = "".join(f".type f{n},@function\nf{n}: ret\n.size f{n},1\n" for n in range(400_000))
    (tmp_path / "many.s").write_text(functions + '.section .note.GNU-stack,"",@progbits\n')
    program = build("spinner.c", tmp_path / "many.s")
    exporter = start_exporter("--memory.limit=48MiB")
    for number in range(8):
        process = spawn(shutil.copy(program, tmp_path / f"many{number}"))
        exporter.wait_for_samples(50, pid=process.pid).expect(lambda s: s.has("a", "b"), 0.5)
        process.send_signal(signal.SIGSTOP)
    wait_for(lambda: exporter.metrics()("cache_sheds_total"))
    assert exporter.metrics()("history_shed_windows_total") == 0
    assert peak_bytes(exporter) <= 48 * MIB
