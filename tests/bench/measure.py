"""Runs one profiler over one workload, and counts what that cost."""

import contextlib
import ctypes
import functools
import os
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from harness.cgroups import cgroup_mount, inside, new_cgroup
from harness.exporter import Exporter
from harness.interpreters import conda_prefix
from harness.programs import running
from harness.python_programs import has_whole_python_stack, runs_python

SCRAPE_SECONDS = 15
SYS_BPF, BPF_ENABLE_STATS = 321, 32


@dataclass
class Cost:
    samples: int
    complete_share: float
    cpu_seconds: float
    peak_bytes: int
    detail: str = ""

    @property
    def microseconds_per_sample(self):
        return self.cpu_seconds / self.samples * 1e6


@contextlib.contextmanager
def bpf_run_times():
    """The kernel times BPF programs for as long as this descriptor is open."""
    fd = ctypes.CDLL(None).syscall(SYS_BPF, BPF_ENABLE_STATS, ctypes.create_string_buffer(4), 4)
    assert fd >= 0
    try:
        yield
    finally:
        os.close(fd)


def descriptor_sum(pid, kind, field):
    texts = []
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):  # it has closed a file meanwhile
            texts.append(path.read_text())
    found = (re.search(rf"^{field}:\s*(\d+)", t, re.MULTILINE) for t in texts if t.count(kind))
    return sum(int(match[1]) for match in found if match)


def peak_resident_bytes(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def shared_with_kernel_bytes(pid):
    """Resident pages of BPF maps. They are counted with the maps, and only there."""
    smaps = Path(f"/proc/{pid}/smaps").read_text()
    return sum(int(size) * 1024 for size in re.findall(r"bpf-map\n(?:.*\n)*?Rss:\s*(\d+)", smaps))


def measure_exporter(command, hz, seconds):
    """Everything from its start: loading, every thread, the scrapes and the BPF programs."""
    with bpf_run_times():
        exporter = Exporter(hz=hz)
        start_cpu = exporter.metrics()("process_cpu_seconds_total")
        peak_at_start = peak_resident_bytes(exporter.pid)
        with running(command):
            began = time.monotonic()
            for scrape in range(1, seconds // SCRAPE_SECONDS + 1):
                time.sleep(began + scrape * SCRAPE_SECONDS - time.monotonic())
                assert exporter.get(f"/debug/pprof/profile?last={SCRAPE_SECONDS}").status == 200
                metrics = exporter.metrics()
        bpf = descriptor_sum(exporter.pid, "prog_type", "run_time_ns") / 1e9
    maps = descriptor_sum(exporter.pid, "map_type", "memlock")
    resident = peak_resident_bytes(exporter.pid) - shared_with_kernel_bytes(exporter.pid)
    ours = exporter.pid, os.getpid()
    samples = exporter.samples(interpreter="show").where(
        lambda sample: sample.labels["pid"] not in ours
    )
    exporter.stop()

    daemon = metrics("process_cpu_seconds_total")
    parts = {"BPF": bpf, "start": start_cpu, "daemon": daemon - start_cpu}
    detail = ", ".join(f"{name} {cpu / samples.total * 1e6:.1f}" for name, cpu in parts.items())
    return Cost(
        samples.total,
        samples.share(lambda s: has_whole_python_stack(s) if runs_python(s) else s.complete),
        bpf + daemon,
        max(resident + maps, peak_at_start),
        f"{detail}; {metrics('handovers_total') / metrics('samples_total'):.0%} handed over",
    )


def finish(process):
    """The CPU seconds and the peak resident bytes of a child."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = status
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def perf_stack_is_complete(frames):
    """By our own rule: it reaches an entry, or is in an exec or exit and so has no user part."""
    if any(re.search(r" (do_exit|bprm_execve|exit_mm) ", frame) for frame in frames):
        return True
    user = [frame for frame in frames if not frame.lstrip().startswith("ffffffff")]
    if not user:
        return False
    address, symbol, module = re.fullmatch(r"\s*(\w+) (.*) \((.*)\)", user[-1]).groups()
    return symbol in (
        "_start",
        "_dl_start_user",
        "clone",
        "clone3",
        "__clone3",
        "__GI___clone3",
    ) or (0 <= int(address, 16) - entry_offset(module) < 128)


@functools.cache
def entry_offset(module):
    entry = re.search(r"Entry point.*0x(\w+)", subprocess.getoutput(f"readelf -h '{module}'"))
    return int(entry[1], 16) if entry and entry[1] != "0" else -1 << 62


def record_with_perf(command, hz, seconds, data):
    """Samples every CPU, as we do, confined to the workload's cgroup. The workload starts first:
    after an exec that it has watched, perf 6.1 often takes the old program's libc for the new."""
    with new_cgroup() as cgroup, running(inside(cgroup, command)):
        time.sleep(0.2)
        record = ["perf", "record", "-q", "-N", "-B", "-o", data, "-e", "cpu-clock", "-F", str(hz)]
        record += ["--call-graph", "dwarf,65528", "-a", "-G", cgroup.relative_to(cgroup_mount())]
        return finish(subprocess.Popen([*record, "--", "sleep", str(seconds)]))


def measure_perf(command, hz, seconds):
    """perf record and perf script. The kernel's copying of stacks for them is not counted."""
    with tempfile.TemporaryDirectory() as directory:
        data, text = Path(directory, "perf.data"), Path(directory, "stacks")
        record_cpu, record_peak = record_with_perf(command, hz, seconds, data)
        script = ["perf", "script", "-i", data, "--no-inline", "--max-stack=999"]
        script += ["-F", "comm,ip,sym,dso"]
        with text.open("w") as output:
            process = subprocess.Popen(script, stdout=output, stderr=subprocess.DEVNULL)
            script_cpu, script_peak = finish(process)
        blocks = text.read_text(errors="replace").strip().split("\n\n")
    complete = sum(perf_stack_is_complete(block.splitlines()[1:]) for block in blocks)
    return Cost(
        len(blocks),
        complete / len(blocks),
        record_cpu + script_cpu,
        max(record_peak, script_peak),
        f"record {record_cpu / len(blocks) * 1e6:.0f}, script {script_cpu / len(blocks) * 1e6:.0f}",
    )


def run_py_spy(pid, mode, hz, seconds):
    """Returns its stacks, root first, with their counts; its failed attempts; and what it used."""
    py_spy = conda_prefix("py-spy", "py-spy") / "bin/py-spy"
    with (
        tempfile.NamedTemporaryFile("r", errors="replace") as stacks,
        tempfile.TemporaryFile("w+") as log,
    ):
        record = [py_spy, "record", "-p", str(pid), "-r", str(hz), "-d", str(seconds), *mode]
        record += ["--subprocesses", "--format=raw", "-o", stacks.name]
        usage = finish(subprocess.Popen(record, stdout=log, stderr=subprocess.DEVNULL))
        log.seek(0)
        errors = int(re.search(r"Errors: (\d+)", log.read())[1])
        lines = re.findall(r"^(.*[)\";]) (\d+)$", stacks.read(), re.MULTILINE)
        return [(stack.split(";"), int(count)) for stack, count in lines], errors, usage


def measure_py_spy(mode, command, hz, seconds):
    """A sample is an attempt, whether or not it gave a stack. Its pauses are not counted."""
    with running(command) as workload:
        time.sleep(0.2)
        stacks, errors, (cpu, peak) = run_py_spy(workload.pid, [mode], hz, seconds)
    read = sum(count for _, count in stacks)
    return Cost(read + errors, read / (read + errors), cpu, peak, mode)
