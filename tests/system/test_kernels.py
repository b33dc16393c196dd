"""Whole-host runs on Debian's kernels, under emulation."""

import pytest

from harness.exporter import Metrics
from harness.guest import KERNELS, run_in_guest
from harness.paths import EXPORTER
from harness.profile import Profile

SCRIPT = """
start_exporter --sample.frequency=97 --target.pid=1 --target.pid=2 --target.comm=x \\
    --target.cgroup=$(mount -t cgroup2 x /sys/fs/cgroup; mkdir /sys/fs/cgroup/x; echo /x)
shapes split 300
get /debug/pprof/profile | send filtered
kill $exporter; wait $exporter

start_exporter --sample.frequency=97
for shape in depth_900 in_signal in_kernel starting_threads; do shapes $shape 1000; done
spinner & spinner=$!
get /debug/pprof/profile?seconds=2 >/dev/null
get /metrics | send before
get /debug/pprof/profile?seconds=2 >/dev/null
get /metrics | send after
kill $spinner
get /debug/pprof/profile?last=1h | send profile

echo 0 >/sys/devices/system/cpu/cpu1/online; echo 1 >/sys/devices/system/cpu/cpu1/online
sleep 11
taskset 2 spinner 1000
get '/debug/pprof/profile?last=5s&comm=spinner' | send replugged
kill $exporter; wait $exporter; echo $? | send status
"""


@pytest.mark.parametrize("version", KERNELS)
def test_whole_host(version, build, spinner, tmp_path):
    programs = EXPORTER, spinner, build("shapes.c")
    sent = run_in_guest(version, {f"/bin/{p.name}": p for p in programs}, SCRIPT, tmp_path)
    assert Profile(sent["filtered"]).samples.within("main", "split", "seventy")
    samples = Profile(sent["profile"]).samples
    samples.expect(lambda sample: sample.complete, share=0.97)
    for leaf, chain in {
        "b": ["main", "a", "b"],
        "depth_900": ["main", "depth_900", *["recurse"] * 900],
        "handler": ["main", "in_signal", "interrupted"],
        "get_random_bytes_user": ["main", "in_kernel", "read"],
    }.items():
        found = samples.within(leaf)
        found.expect(lambda s, chain=chain: s.has(*chain) and s.names[-1] == "_start", share=0.95)
    kernel_threads = samples.where(lambda sample: "exe" not in sample.labels)
    assert kernel_threads.within("kthread") and all(s.complete for s in kernel_threads)

    before, after = (Metrics(sent[name].decode()) for name in ("before", "after"))
    handovers, taken = (after(n) - before(n) for n in ("handovers_total", "samples_total"))
    assert handovers < taken / 2

    Profile(sent["replugged"]).samples.expect(lambda sample: sample.has("main", "a", "b"), 0.9)
    assert sent["status"] == b"0\n"
