"""What a profiler costs the host, read from the kernel in the same way for each."""

import contextlib
import ctypes
import json
import os
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

SYS_BPF, BPF_ENABLE_STATS = {"x86_64": 321, "aarch64": 280}[os.uname().machine], 32


@dataclass
class Cost:
    """Over the steady part of a run. Anything that a profiler cannot tell is None."""

    cpu_seconds: float
    seconds: float
    samples: float
    complete_share: float | None
    peak_bytes: int
    rest_bytes: int | None = None
    work_per_second: float | None = None
    parts: dict = field(default_factory=dict)  # of the CPU, in seconds


@contextlib.contextmanager
def bpf_run_times():
    """The kernel times BPF programs for as long as this descriptor is open."""
    fd = ctypes.CDLL(None).syscall(SYS_BPF, BPF_ENABLE_STATS, ctypes.create_string_buffer(4), 4)
    assert fd >= 0
    try:
        yield
    finally:
        os.close(fd)


def bpf_objects(kind):
    listed = subprocess.check_output(["/usr/sbin/bpftool", "--json", kind, "show"])
    return {one["id"]: one for one in json.loads(listed)}


class BpfMeter:
    """Counts the programs and maps made after it was, since not all of those keep a descriptor.
    Nothing else on the host may load any meanwhile."""

    def __init__(self):
        self.before = {kind: bpf_objects(kind).keys() for kind in ("prog", "map")}

    def new(self, kind):
        found = bpf_objects(kind)
        others = ("pid_iter.rodata", "libbpf_")  # bpftool's own
        return [
            found[number]
            for number in found.keys() - self.before[kind]
            if not found[number].get("name", "").startswith(others)
        ]

    def cpu_seconds(self):
        return sum(program.get("run_time_ns", 0) for program in self.new("prog")) / 1e9

    def map_bytes(self):
        return sum(one["bytes_memlock"] for one in self.new("map"))


def cgroup_cpu_seconds(cgroup):
    return int(re.search(r"usage_usec (\d+)", (cgroup / "cpu.stat").read_text())[1]) / 1e6


def thread_cpu_seconds(pid, name):
    """Of a process's threads of that name, which must not end."""
    nanoseconds = 0
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):  # some other thread has ended
            if (task / "comm").read_text().strip() == name:
                nanoseconds += int((task / "schedstat").read_text().split()[0])
    return nanoseconds / 1e9
