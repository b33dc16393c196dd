"""Times each way in, as its user would, on this small host and on two simulated ones.

The small host has run Django and a C++ build for half a minute. The others have an hour of history,
from 13 and from 128 busy CPUs. Times are of the wall clock, and medians."""

import contextlib
import itertools
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median
from urllib.parse import urlencode

from bench import workloads
from harness import namespace
from harness.browser import Browser
from harness.exporter import Exporter, wait_for
from harness.forwarding import Forwarder
from harness.memory import bytes_beside_maps
from harness.paths import BUILD, EXPORTER
from harness.services import discover, target_query

RUNS = 5
PROFILE = "/debug/pprof/profile"
LARGE_FILE = "/usr/lib/x86_64-linux-gnu/libLLVM.so.19.1"

# A request under a new {cursor} reads what a scraper's next one would.
REQUESTS = [
    PROFILE,
    f"{PROFILE}?cursor={{cursor}}&seconds=15",
    f"{PROFILE}?last=15s&service={{service}}",
    f"{PROFILE}?last=15s&root=service",
    f"{PROFILE}?last=15s&timeline=1",
    f"{PROFILE}?last=15s&format=folded",
    f"{PROFILE}?from=-5m&until=now",
    f"{PROFILE}?last=1h",
    f"{PROFILE}?last=1h&service={{service}}",
    "/sd?cursor={cursor}",
    "/sd?cursor=known",
    "/debug/timeline?last=1h&by=service&step=10s&top=10",
    "/debug/processes",
    "/metrics",
]


def milliseconds(action, runs=RUNS):
    def once():
        began = time.perf_counter()
        action()
        return (time.perf_counter() - began) * 1000

    return median(once() for _ in range(runs))


def time_requests(exporter):
    cursors = map("c{}".format, itertools.count())
    service = json.loads(exporter.get("/debug/timeline?by=service").body)["series"][0]["labels"]

    def get(template):
        reply = exporter.get(template.format(cursor=next(cursors), **service))
        assert reply.status == 200, reply.body

    def each_service():
        for target in discover(exporter, cursor=next(cursors)):
            get(f"{PROFILE}?seconds=15&{urlencode(target_query(target))}")

    times = {request: milliseconds(lambda r=request: get(r)) for request in REQUESTS}
    times["?seconds=1, beyond the second"] = (
        milliseconds(lambda: get(f"{PROFILE}?seconds=1")) - 1000
    )
    return times | {"/sd, then 15 s of each target": milliseconds(each_service)}


def time_page(exporter, scratch):
    with contextlib.closing(Browser(scratch)) as browser:
        return {"The page, until drawn": milliseconds(lambda: browser.open(exporter.url))}


def time_forwarder(exporter, scratch):
    """A new forwarder starts at the oldest history, and catches up as fast as it can."""
    directories = (scratch / str(number) for number in itertools.count())

    def first_profile():
        forwarder = Forwarder(f"--from={exporter.url}", f"--to-dir={next(directories)}")
        wait_for(lambda: forwarder.has_logged("stored"))
        forwarder.kill()

    return {"pprof_forward, until its first file": milliseconds(first_profile)}


def time_host(exporter):
    with tempfile.TemporaryDirectory() as directory:
        times = time_requests(exporter)
        times |= time_page(exporter, Path(directory)) | time_forwarder(exporter, Path(directory))
    times["Peak MiB, without BPF maps"] = bytes_beside_maps(exporter.pid, "VmHWM") / 2**20
    return times | {"Stop": milliseconds(exporter.stop, runs=1)}


def time_inspect(*arguments):
    command = [EXPORTER, "inspect", *arguments]
    return milliseconds(lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True))


def time_small_host():
    started = []
    times = {"Start, until it answers": milliseconds(lambda: started.append(Exporter(hz=19)), 1)}
    with workloads.started("django") as django, workloads.started("clang"):
        time.sleep(20)
        times["inspect PID, of gunicorn"] = time_inspect(str(django.process.pid))
    times["inspect FILE, of libLLVM"] = time_inspect(LARGE_FILE)
    times["The same with --symbol"] = time_inspect(LARGE_FILE, "--symbol", "DominatorTree")
    return time_host(*started) | times


class SimulatedExporter(Exporter):
    start_seconds = 300  # it makes up its history first


def time_simulated_host(services):
    environment = {**os.environ, "SIMULATED_SERVICES": str(services)}
    program = BUILD / "tests/simulated_exporter"
    return time_host(
        SimulatedExporter("--target.comm=none", hz=19, program=program, env=environment)
    )


def main():
    if not namespace.is_inside():
        namespace.enter()
    hosts = time_small_host(), time_simulated_host(20), time_simulated_host(200)
    print("| Milliseconds | 2 CPUs | 13 CPUs | 128 CPUs |\n|---|--:|--:|--:|")
    for name in hosts[0]:
        cells = (f"{host[name]:.1f}" if name in host else "" for host in hosts)
        print("|", " | ".join([name.replace(PROFILE + "?", "?"), *cells]), "|")


if __name__ == "__main__":
    main()
