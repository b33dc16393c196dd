"""Our BPF time for a program without frame pointers, against bpf_get_stackid's for it with them."""

import argparse
import contextlib
import tempfile
import time
from pathlib import Path
from statistics import median

from bench.meters import BpfMeter, bpf_run_times, cgroup_cpu_seconds
from harness import namespace
from harness.cgroups import inside, new_cgroup
from harness.exporter import Exporter
from harness.paths import BUILD
from harness.programs import compile_workload, running

WARM_UP_SECONDS, SECONDS = 2, 6


def ours(cleanup, _pid, hz):
    cleanup.callback(Exporter(hz=hz).stop)


def stackid(cleanup, pid, hz):
    cleanup.enter_context(running([BUILD / "tests/stackid_floor", str(pid), str(hz)]))


def microseconds_per_sample(program, start_profiler, hz):
    with contextlib.ExitStack() as cleanup:
        cleanup.enter_context(bpf_run_times())
        cgroup = cleanup.enter_context(new_cgroup())
        process = cleanup.enter_context(running(inside(cgroup, [program])))
        meter = BpfMeter()
        start_profiler(cleanup, process.pid, hz)
        time.sleep(WARM_UP_SECONDS)
        spent, busy = meter.cpu_seconds(), cgroup_cpu_seconds(cgroup)
        time.sleep(SECONDS)
        return (meter.cpu_seconds() - spent) * 1e6 / ((cgroup_cpu_seconds(cgroup) - busy) * hz)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hz", type=int, nargs="+", default=[19, 97])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if not namespace.is_inside():
        namespace.enter()

    print("| Hz | Ours, µs | bpf_get_stackid | Ratio |\n|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as directory:
        without = compile_workload(Path(directory, "without"), "sorter.c")
        framed = compile_workload(Path(directory, "framed"), "sorter.c", "-fno-omit-frame-pointer")
        for hz in options.hz:
            rounds = [
                [
                    microseconds_per_sample(*side, hz)
                    for side in ((without, ours), (framed, stackid))
                ]
                for _ in range(options.rounds)
            ]
            our_time, floor = map(median, zip(*rounds, strict=True))
            print(f"| {hz} | {our_time:.1f} | {floor:.1f} | {our_time / floor:.1f} |", flush=True)


if __name__ == "__main__":
    main()
