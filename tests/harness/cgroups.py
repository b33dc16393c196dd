"""Cgroups of the unified hierarchy, made under our own."""

import contextlib
import os
import re
import subprocess
import time
from pathlib import Path

from harness.exporter import wait_for


def cgroup_mount():
    return subprocess.getoutput("findmnt -nt cgroup2 -o TARGET").split()[0]


@contextlib.contextmanager
def new_cgroup():
    own = re.search("^0::(.*)", Path("/proc/self/cgroup").read_text(), re.MULTILINE)[1]
    path = Path(cgroup_mount() + own) / f"pprof-test-{time.time_ns()}"
    path.mkdir()
    try:
        yield path
    finally:
        wait_for(lambda: "populated 0" in (path / "cgroup.events").read_text())
        for directory, _, _ in os.walk(path, topdown=False):
            os.rmdir(directory)


def inside(cgroup, command):
    return ["sh", "-c", 'echo $$ >"$0/cgroup.procs"; exec "$@"', cgroup, *command]
