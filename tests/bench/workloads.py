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
from harness import servers
from harness.cgroups import inside, new_cgroup
from harness.paths import WORKLOADS
from harness.programs import PROGRAMS, forever, running
from harness.python_programs import PYTHON_PROGRAMS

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


def go_service():
    build = f'cd {WORKLOADS}/go_service && go build -buildvcs=false -o "$OLDPWD/service"'
    return servers.with_own_network(f"""({build})
        ./service & sleep 0.5
        exec wrk -t1 -c8 -d10h http://127.0.0.1:8000/""")


def cargo():
    return forever(
        f"cp -r {WORKLOADS}/rust/* . && cargo build --offline -r && rm -r target || exit"
    )


COMMANDS = {
    "postgresql": servers.postgresql,
    "nginx": servers.nginx,
    "redis": servers.redis,
    "go": go_service,
    "cargo": cargo,
    "sleepers": lambda: ["/usr/bin/python3", "-c", SLEEPERS],
    "idle": lambda: ["sleep", "infinity"],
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
