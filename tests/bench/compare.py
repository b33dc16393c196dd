"""Profiles real programs with the exporter and with a peer, in turn, and prints what each costs."""

import argparse
from functools import partial

from bench.measure import SCRAPE_SECONDS, measure_exporter, measure_perf, measure_py_spy
from harness import namespace
from harness.programs import PROGRAMS
from harness.python_programs import PYTHON_PROGRAMS

WORKLOADS = {**PROGRAMS, **PYTHON_PROGRAMS}
PY_SPY = {
    "py-spy": partial(measure_py_spy, "--nonblocking"),
    "py-spy native": partial(measure_py_spy, "--native"),
}


def show(workload, profiler, cost):
    print(
        f"| {workload:10} | {profiler:14} | {cost.samples:7} | {cost.complete_share:8.2%} "
        f"| {cost.microseconds_per_sample:9.1f} | {cost.peak_bytes / 2**20:8.1f} | {cost.detail} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)}; default: all")
    parser.add_argument("--hz", type=int, default=97)
    parser.add_argument("--scrapes", type=int, default=4, help=f"of {SCRAPE_SECONDS} s each")
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    options = parser.parse_args()
    if not namespace.is_inside():
        namespace.enter()

    print("| Workload   | Profiler       | Samples | Complete | µs/sample | Peak MiB | Of which |")
    print("|---|---|--:|--:|--:|--:|---|")
    for name in options.workloads or WORKLOADS:
        run = WORKLOADS[name], options.hz, options.scrapes * SCRAPE_SECONDS
        ours = measure_exporter(*run)
        show(name, "pprof_exporter", ours)
        peers = {} if options.alone else {"perf": measure_perf} if name in PROGRAMS else PY_SPY
        for peer, measure in peers.items():
            theirs = measure(*run)
            show(name, peer, theirs)
            cpu = ours.microseconds_per_sample / theirs.microseconds_per_sample
            print(f"| | ratio | | | {cpu:.3f} | {ours.peak_bytes / theirs.peak_bytes:.3f} | |")


if __name__ == "__main__":
    main()
