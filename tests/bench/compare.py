"""Profiles real programs with the exporter and with its peers, in turn, and prints what each costs:
the medians of several rounds, with ours as a ratio of each peer's."""

import argparse
import time
from collections import defaultdict
from functools import partial
from statistics import median

from bench import continuous, workloads
from bench.continuous import SCRAPE_SECONDS, Ours, Peer, measure_start, measure_steady
from bench.recorders import record_with_perf, record_with_py_spy, without_start
from harness import namespace
from harness.python_programs import PYTHON_PROGRAMS

USUAL = "clang", "postgresql", "django", "go", "pipelines", "sleepers", "idle"
UNWATCHED_SECONDS = 3
HEAD = """\
| Workload | Hz | Profiler | µs/sample, or µs/s if idle | Ratio | Complete | MiB at rest | Peak | Ratio | Work | Of which |
|---|--:|---|--:|--:|--:|--:|--:|--:|--:|---|"""  # noqa: E501


def recorders_for(name):
    if name in PYTHON_PROGRAMS:
        modes = [], ["--nonblocking"], ["--native"]
        return {" ".join(["py-spy", *mode]): partial(record_with_py_spy, mode) for mode in modes}
    return {} if name in workloads.IDLE else {"perf": record_with_perf}


def middle(values):
    known = [value for value in values if value is not None]
    return median(known) if known else None


def cell(value, form, unit=1):
    return "" if value is None else format(value / unit, form)


def show(workload, hz, costs, unwatched):
    def per_unit(cost, seconds):
        return seconds * 1e6 / (cost.seconds if workload in workloads.IDLE else cost.samples)

    ours = None
    for profiler, runs in costs.items():
        cpu = median(per_unit(run, run.cpu_seconds) for run in runs)
        peak = median(run.peak_bytes for run in runs)
        parts = {
            part: median(per_unit(run, run.parts[part]) for run in runs) for part in runs[0].parts
        }
        cells = [
            f"{workload} | {hz} | {profiler} | {cpu:.1f}",
            cell(ours and ours[0], ".3f", cpu),
            cell(middle(run.complete_share for run in runs), ".2%"),
            cell(middle(run.rest_bytes for run in runs), ".1f", 2**20),
            cell(peak, ".1f", 2**20),
            cell(ours and ours[1], ".3f", peak),
            cell(middle(run.work_per_second for run in runs), ".1%", unwatched),
            ", ".join(f"{part} {value:.1f}" for part, value in parts.items()),
        ]
        print("|", " | ".join(cells), "|", flush=True)
        ours = ours or (cpu, peak)


def compare_steady(workload, hz, profilers, options):
    costs, unwatched = defaultdict(list), []
    for _ in range(options.rounds):
        if workload.progress() is not None:
            wait = partial(time.sleep, UNWATCHED_SECONDS)
            unwatched.append(continuous.work_per_second(workload, wait))
        for profiler in profilers:
            costs[profiler.name].append(measure_steady(profiler, workload, hz, options.scrapes))
        for name, record in recorders_for(workload.name).items() if options.recorders else ():
            costs[name].append(
                without_start(record, workload, hz, options.scrapes * SCRAPE_SECONDS)
            )
    show(workload.name, hz, costs, middle(unwatched))


def compare_start(workload, hz, profilers, options):
    rounds = [
        [measure_start(profiler, hz) for profiler in profilers] for _ in range(options.rounds)
    ]
    times = [median(column) for column in zip(*rounds, strict=True)]
    cells = [f"{seconds * 1000:.0f}" for seconds in times] + [
        f"{times[0] / t:.3f}" for t in times[1:]
    ]
    print(f"| {workload.name} | {hz} |", " | ".join(cells), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog=continuous.__doc__)
    parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(workloads.COMMANDS)}")
    parser.add_argument("--hz", type=int, nargs="+", default=[19, 97])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--scrapes", type=int, default=1, help=f"of {SCRAPE_SECONDS} s, each round")
    parser.add_argument("--peer", nargs=2, metavar=("COMMAND", "SINK"), help="see below")
    parser.add_argument("--recorders", action="store_true", help="add perf or py-spy")
    parser.add_argument("--start", action="store_true", help="measure up to the first profile")
    options = parser.parse_args()
    if not namespace.is_inside():
        namespace.enter()

    profilers = [Ours(), Peer(*options.peer)] if options.peer else [Ours()]
    print(
        "| Workload | Hz | Our ms | Peer's | Ratio |\n|---|--:|--:|--:|--:|"
        if options.start
        else HEAD
    )
    for name in options.workloads or USUAL:
        if options.start and name in workloads.IDLE:
            continue
        with workloads.started(name) as workload:
            for hz in options.hz:
                (compare_start if options.start else compare_steady)(
                    workload, hz, profilers, options
                )


if __name__ == "__main__":
    main()
