"""Measures the peers that record for a while and then end: perf and py-spy."""

import functools
import os
import re
import subprocess
import tempfile
from pathlib import Path

from bench.meters import Cost
from harness.cgroups import cgroup_mount
from harness.interpreters import conda_prefix

SHORT_SECONDS = 2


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
        "runtime.goexit.abi0",
        "runtime.mcall",
        "runtime.mstart.abi0",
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


def record_with_perf(workload, hz, seconds):
    """perf record on the workload's cgroup, then perf script. The kernel's copying of stacks for
    them is not counted."""
    with tempfile.TemporaryDirectory() as directory:
        data, text = Path(directory, "perf.data"), Path(directory, "stacks")
        cgroup = workload.cgroup.relative_to(cgroup_mount())
        record = ["perf", "record", "-q", "-N", "-B", "-o", data, "-e", "cpu-clock", "-F", str(hz)]
        record += ["--call-graph", "dwarf,65528", "-a", "-G", cgroup, "--", "sleep", str(seconds)]
        record_cpu, record_peak = finish(subprocess.Popen(record))
        script = ["perf", "script", "-i", data, "--no-inline", "--max-stack=999"]
        script += ["-F", "comm,ip,sym,dso"]
        with text.open("w") as output:
            process = subprocess.Popen(script, stdout=output, stderr=subprocess.DEVNULL)
            script_cpu, script_peak = finish(process)
        blocks = text.read_text(errors="replace").strip().split("\n\n")
    complete = sum(perf_stack_is_complete(block.splitlines()[1:]) for block in blocks)
    peak = max(record_peak, script_peak)
    return Cost(record_cpu + script_cpu, seconds, len(blocks), complete / len(blocks), peak)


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


def record_with_py_spy(mode, workload, hz, seconds):
    """A sample is an attempt, whether or not it gave a stack. Its pauses are not counted."""
    stacks, errors, (cpu, peak) = run_py_spy(workload.process.pid, mode, hz, seconds)
    read = sum(count for _, count in stacks)
    return Cost(cpu, seconds, read + errors, read / (read + errors), peak)


def without_start(record, workload, hz, seconds):
    """What a long recording costs beyond a short one."""
    short = record(workload, hz, SHORT_SECONDS)
    cost = record(workload, hz, SHORT_SECONDS + seconds)
    cost.cpu_seconds -= short.cpu_seconds
    cost.samples -= short.samples
    cost.seconds = seconds
    return cost
