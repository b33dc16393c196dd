"""What the benchmark profiles. Each runs in a cgroup of its own until it is stopped."""

import contextlib
import os
import re
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from bench.meters import cgroup_cpu_seconds
from harness.apt import unpacked
from harness.cgroups import inside, new_cgroup
from harness.paths import WORKLOADS
from harness.programs import PROGRAMS, running
from harness.python_programs import PYTHON_PROGRAMS

NOBODY = "setpriv --reuid=65534 --regid=65534 --clear-groups"
SETTLE_SECONDS = 5

SLEEPERS = """
import os, random, time
for _ in range(499):
    if not os.fork():
        break
random.seed()
while True:
    time.sleep(random.uniform(2, 8))
    sum(range(5000))
"""


def with_own_network(script):
    return ["unshare", "--net", "sh", "-c", f"ip link set lo up\n{script}"]


def libraries_of(tree):
    return f"export LD_LIBRARY_PATH={tree}/usr/lib/x86_64-linux-gnu"


def postgresql():
    tree = unpacked("postgresql", "postgresql-15", "postgresql-client-15")
    programs = f"{NOBODY} {tree}/usr/lib/postgresql/15/bin"
    return with_own_network(f"""{libraries_of(tree)}
        {programs}/initdb -NA trust --no-locale data
        {programs}/postgres -FD data -k '' -h 127.0.0.1 &
        until {programs}/pgbench -iq -h 127.0.0.1 postgres; do sleep 0.2; done
        exec {programs}/pgbench -c4 -T100000 -h 127.0.0.1 postgres""")


def go_service():
    source = WORKLOADS / "go_service"
    return with_own_network(f"""(cd {source} && go build -buildvcs=false -o "$OLDPWD/service")
        ./service & sleep 0.5
        exec wrk -t1 -c8 -d10h http://127.0.0.1:8000/""")


def redis():
    tree = unpacked("redis", "redis-server", "redis-tools")
    return with_own_network(f"""{libraries_of(tree)}
        {tree}/usr/bin/redis-server --bind 127.0.0.1 --save '' & sleep 0.5
        exec {tree}/usr/bin/redis-benchmark -l -n 5000""")


COMMANDS = {
    "clang": lambda: PROGRAMS["clang"],
    "postgresql": postgresql,
    "django": lambda: PYTHON_PROGRAMS["django"],
    "go": go_service,
    "pipelines": lambda: PROGRAMS["pipelines"],
    "sleepers": lambda: ["/usr/bin/python3", "-c", SLEEPERS],
    "idle": lambda: ["sleep", "infinity"],
    "redis": redis,
    **{name: lambda c=command: c for name, command in (PROGRAMS | PYTHON_PROGRAMS).items()},
}
IDLE = "sleepers", "idle"


@dataclass
class Workload:
    name: str
    process: subprocess.Popen
    cgroup: Path

    def cpu_seconds(self):
        return cgroup_cpu_seconds(self.cgroup)

    def progress(self):
        """A count that grows with the work done, or None: a server's packets, a loop's jobs."""
        if os.readlink(f"/proc/{self.process.pid}/ns/net") != os.readlink("/proc/self/ns/net"):
            return int(
                re.search(
                    r"lo: *\d+ +(\d+)", Path(f"/proc/{self.process.pid}/net/dev").read_text()
                )[1]
            )
        if self.name in ("pipelines", "scripts"):
            return int(Path("/proc/sys/kernel/ns_last_pid").read_text())
        return None


@contextlib.contextmanager
def started(name):
    with tempfile.TemporaryDirectory() as directory, new_cgroup() as cgroup:
        os.chown(directory, 65534, 65534)
        with running(inside(cgroup, COMMANDS[name]()), cwd=directory) as process:
            try:
                time.sleep(SETTLE_SECONDS)
                yield Workload(name, process, cgroup)
                assert process.poll() is None, f"{name} has ended"
            finally:
                (cgroup / "cgroup.kill").write_text("1")
