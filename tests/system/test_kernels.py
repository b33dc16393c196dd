"""Whole-host runs on Debian's kernels, under emulation."""

import pytest

from harness.exporter import Metrics
from harness.guest import KERNELS, module, run_in_guest
from harness.interpreters import DEBIAN
from harness.paths import EXPORTER
from harness.profile import Profile
from harness.python_programs import SOURCES

STDLIB = "encodings", "os.py"

SCRIPT = """
start_exporter --sample.frequency=97 --target.pid=1 --target.pid=2 --target.comm=x \\
    --target.cgroup=$(mount -t cgroup2 x /sys/fs/cgroup; mkdir /sys/fs/cgroup/x; echo /x)
shapes split & await seventy; kill $!
get /debug/pprof/profile?last=1h | send filtered
kill $exporter; wait $exporter

start_exporter --sample.frequency=97
await "^wget;.*do_syscall_64"
for shape in depth_900 on_signal_stack in_kernel starting_threads; do shapes $shape 1000; done
python3.11 -S /scenes.py methods
insmod /brd.ko
timeout 3 sh -c 'while dd if=/dev/zero of=/dev/ram0 bs=64k count=60; do :; done' 2>/dev/null
await brd_submit_bio
kill -STOP $exporter
spinner 400 & wait $!
echo $(($! - 1)) >/proc/sys/kernel/ns_last_pid; shapes with_alloca 400 & wait $!
kill -CONT $exporter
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
    programs = EXPORTER, spinner, build("shapes.c"), DEBIAN
    files = {f"/bin/{program.name}": program for program in programs}
    files |= {f"/usr/lib/python3.11/{name}": f"/usr/lib/python3.11/{name}" for name in STDLIB}
    files |= {"/scenes.py": SOURCES / "scenes.py", "/brd.ko": module(version, "brd", tmp_path)}
    sent = run_in_guest(version, files, SCRIPT, tmp_path)
    assert Profile(sent["filtered"]).samples.within("main", "split", "seventy")
    samples = Profile(sent["profile"]).samples
    # Emulated, the exporter reads kallsyms for so long that its own stacks fill the queue.
    left_out = "/bin/busybox", "/bin/pprof_exporter"
    with_rules = samples.where(lambda sample: sample.labels.get("exe") not in left_out)
    with_rules.expect(lambda sample: sample.complete, share=0.97)
    for leaf, chain in {
        "b": ["main", "a", "b"],
        "depth_900": ["main", "depth_900", *["recurse"] * 900],
        "handler": ["main", "on_signal_stack", "in_signal", "interrupted"],
        "get_random_bytes_user": ["main", "in_kernel", "read"],
    }.items():
        found = samples.within(leaf)
        found.expect(lambda s, chain=chain: s.has(*chain) and s.names[-1] == "_start", share=0.95)
    in_python = samples.within("spin")
    in_python.expect(lambda s: s.has("<module>", "methods", "Shop.__init__"), share=0.9, least=10)
    assert "brd_submit_bio" in {f.name for s in samples for f in s.frames if f.module == "[brd]"}
    (reused,) = {sample.labels["pid"] for sample in samples.within("with_alloca", "leaf")}
    assert samples.where(lambda sample: sample.labels["pid"] == reused).within("main", "a", "b")
    kernel_threads = samples.where(lambda sample: "exe" not in sample.labels)
    assert kernel_threads.within("kthread") and all(s.complete for s in kernel_threads)

    before, after = (Metrics(sent[name].decode()) for name in ("before", "after"))
    handovers, taken = (after(n) - before(n) for n in ("handovers_total", "samples_total"))
    assert handovers < taken / 2

    Profile(sent["replugged"]).samples.within("b").expect(
        lambda sample: sample.has("main", "a", "b")
    )
    assert sent["status"] == b"0\n"


DAY = 86400

CHANGES = f"""
grep -c tracefs /proc/mounts | send tracefs
cursor() {{ get '/debug/pprof/profile?cursor=c&seconds=3600' | send $1; }}
step() {{ date -s @$(($(date +%s) + $1)) >/dev/null; }}
run() {{ $1 & await "^$1;.*;main;a;b"; kill $!; }}
runs_bpf earlier & earlier=$!
sleep 1
start_exporter --sample.frequency=97
runs_bpf later & await bpf_prog_later; await bpf_prog_earlier; kill $! $earlier
spinner & spinner=$!
await "main;a;b"; cursor first
step {DAY}; run forwards; cursor second
step -{2 * DAY}; run backwards; kill $spinner; wait $spinner; cursor third
get /debug/pprof/profile?last=1h | send whole
kill $exporter; wait $exporter

echo 2 >/proc/sys/kernel/kptr_restrict
start_exporter --sample.frequency=97
shapes in_kernel & await "in_kernel;read"; sleep 1; kill $!
get '/debug/pprof/profile?last=1h&comm=shapes' | send restricted
"""


def test_a_host_that_changes_and_hides_things(build, spinner, tmp_path):
    programs = EXPORTER, spinner, build("shapes.c"), build("runs_bpf.c")
    files = {f"/bin/{program.name}": program for program in programs}
    files |= {"/bin/forwards": spinner, "/bin/backwards": spinner}
    sent = run_in_guest("6.1", files, CHANGES, tmp_path)
    assert sent.pop("tracefs") == b"0\n"
    first, second, third, whole, restricted = map(Profile, sent.values())

    programs = {f.name for sample in whole.samples for f in sample.frames if f.module == "[bpf]"}
    assert programs >= {"bpf_prog_earlier", "bpf_prog_later"}

    def of(profile, comm):
        return profile.samples.where(lambda sample: sample.labels["comm"] == comm)

    for before, after, step in (first, second, DAY), (second, third, -2 * DAY):
        assert after.start - before.start - before.duration == pytest.approx(step, abs=3)
    parts = [of(part, "spinner").total for part in (first, second, third)]
    assert all(parts) and sum(parts) == of(whole, "spinner").total
    for comm in "forwards", "backwards":
        of(whole, comm).within("main", "a", "b").expect(lambda s: s.complete, least=1)

    reading = restricted.samples.within("read", "[kernel]")
    reading.expect(lambda s: s.complete and s.has("main", "in_kernel", "read"), 0.9, least=10)
    assert not any(frame.address for s in reading for frame in s.frames if frame.name == "[kernel]")
