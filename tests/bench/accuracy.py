"""Compares the shares of the top ten Python functions with py-spy's, both watching one run."""

import re
import time
from collections import Counter
from pathlib import Path

from bench.recorders import run_py_spy
from harness import namespace
from harness.exporter import Exporter
from harness.programs import running
from harness.python_programs import (
    PYTHON_PROGRAMS,
    has_whole_python_stack,
    python_frames,
    runs_python,
)

SECONDS = 30


def our_leaves(samples):
    leaves = Counter()
    for sample in samples.where(python_frames):
        leaf = python_frames(sample)[0]
        leaves[Path(leaf.file).name, leaf.name.rsplit(".", 1)[-1]] += sample.count
    return leaves


def their_leaves(stacks):
    leaves = Counter()
    for stack, count in stacks:
        if leaf := re.fullmatch(r"(\S+) \((.*?)(:\d+)?\)", stack[-1]):
            leaves[Path(leaf[2]).name, leaf[1]] += count
    return leaves


def compare(name):
    """py-spy pauses the target here: without that it fails often, and not evenly."""
    exporter = Exporter(hz=499)
    with running(PYTHON_PROGRAMS[name], cwd="/") as workload:
        time.sleep(3)
        stacks, _, _ = run_py_spy(workload.pid, [], 211, SECONDS)
        profile = exporter.profile(last=SECONDS, comm="python3.11", interpreter="show")
    exporter.stop()
    whole = profile.samples.where(runs_python).share(has_whole_python_stack)
    ours, theirs = our_leaves(profile.samples), their_leaves(stacks)
    print(f"{name}: {whole:.2%} whole; {ours.total()} and {theirs.total()} samples")
    for leaf in dict(ours.most_common(10) + theirs.most_common(10)):
        mine, other = (100 * leaves[leaf] / leaves.total() for leaves in (ours, theirs))
        print(f"  {mine:5.1f} {other:5.1f} {mine - other:+5.1f}  {leaf[1]} ({leaf[0]})", flush=True)


if __name__ == "__main__":
    if not namespace.is_inside():
        namespace.enter()
    for workload in "django", "numpy", "regrtest":
        compare(workload)
