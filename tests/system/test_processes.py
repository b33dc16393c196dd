"""Which processes are sampled, under which labels, and how their frames are named."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.cgroups import new_cgroup
from harness.exporter import wait_for


def is_spinning(sample):
    return sample.has("main", "a", "b") and sample.complete


def pids_in(samples):
    return {sample.labels["pid"] for sample in samples}


def test_a_process_from_before_the_start(start_exporter, spawn, spinner):
    pid = spawn(spinner).pid
    samples = start_exporter().wait_for_samples(100, pid=pid)
    samples.expect(is_spinning, share=0.98)
    assert samples[0].labels == {
        **samples[0].labels,
        "comm": "spinner",
        "exe": str(spinner),
        "uid": 0,
    }


def test_a_fork_that_does_not_exec(exporter, build):
    with subprocess.Popen([build("shapes.c"), "in_child", "50"]) as parent:
        pass
    samples = exporter.samples(comm="shapes").within("leaf")
    samples.expect(lambda s: s.has("main", "in_child", "leaf") and s.labels["pid"] != parent.pid)


def test_one_pid_through_two_programs(exporter, spinner):
    count = "i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done"
    with (
        exporter.paused(),
        subprocess.Popen(["sh", "-c", f"{count}; exec {spinner} 50"]) as process,
    ):
        pass
    shell = exporter.samples(pid=process.pid, comm="sh")
    shell.expect(lambda s: s.complete and s.frames[-1].module.endswith("/dash"), 0.9)
    exporter.samples(pid=process.pid, comm="spinner").expect(is_spinning, share=0.9)


def test_threads_that_outlive_the_main_thread(exporter, build):
    subprocess.run([build("shapes.c"), "after_main_exits", "200"], check=True)
    samples = exporter.samples(comm="shapes")
    samples.expect(lambda sample: sample.has("thread_main", "leaf") and sample.complete, share=0.9)


def test_files_are_closed_after_their_last_process(exporter, spinner):
    def is_open():
        return any(fd.resolve() == spinner for fd in Path(f"/proc/{exporter.pid}/fd").iterdir())

    subprocess.run([spinner, "100"], check=True)
    exporter.profile()
    assert is_open()
    wait_for(lambda: not is_open())
    exporter.samples(comm="spinner").expect(is_spinning, share=0.9)


def test_cxx_and_rust_names_are_demangled(exporter, spawn, build):
    pid = spawn(build("mangled.cpp", compiler="g++")).pid
    samples = exporter.wait_for_samples(100, pid=pid)
    chain = samples.within("main", "shape::ring::area", "shape::Ring<double>::spin")
    assert chain.total > 0.9 * samples.total
    assert "_ZN5shape4RingIdE4spinEd" in {frame.system_name for frame in chain[0].frames}


def test_addresses_and_build_ids_are_the_files(exporter, spawn, spinner):
    sample = exporter.wait_for_samples(100, pid=spawn(spinner).pid).within("a", "b")[0]
    frame = sample.frames[sample.names.index("b")]
    assert frame.module == str(spinner)
    assert f"Build ID: {frame.build_id}\n" in subprocess.getoutput(f"readelf -n {spinner}")
    assert subprocess.getoutput(f"addr2line -fe {spinner} {frame.address:x}").split()[0] == "b"


def test_a_hidden_function_is_one_box_and_no_neighbour(exporter, spawn, build):
    flags = "-Wl,--export-dynamic-symbol=a,--export-dynamic-symbol=main"
    start = re.search(r"0*(\w+) T b\n", subprocess.getoutput(f"nm {build('spinner.c', flags)}"))[1]
    samples = exporter.wait_for_samples(200, pid=spawn(build("spinner.c", flags, "-s")).pid)
    samples.expect(lambda sample: sample.has("main", "a", f"spinner+0x{start}"), share=0.95)


def test_vdso_functions_are_named(exporter, spawn):
    loop = "import time\nwhile True: time.time_ns(); time.clock_getres(1)"
    pid = spawn("/usr/bin/python3", "-c", loop).pid

    def vdso_names():
        return {f.name for s in exporter.samples(pid=pid) for f in s.frames if f.module == "[vdso]"}

    assert wait_for(lambda: "clock_getres" in vdso_names())


def test_any_bytes_in_a_name_stay_text(exporter, spawn, spinner, tmp_path):
    name = (
        '"<b>\n,\\é'.encode() + b"\xff" + "中中".encode()
    )  # the kernel cuts it inside a character
    program = os.fsencode(tmp_path) + b"/" + name
    shutil.copy(spinner, program)
    sample = exporter.wait_for_samples(50, pid=spawn(program).pid).within("main", "a", "b")[0]
    assert sample.labels["comm"].startswith('"<b>\n,\\é\ufffd中\ufffd')
    assert sample.labels["exe"] == program.decode(errors="replace")
    assert exporter.samples(comm=sample.labels["comm"].replace("\\", "\\\\").replace(",", "\\,"))


def test_nested_pid_namespaces(start_exporter, spawn, spinner, tmp_path):
    """The exporter is in the middle one."""
    inner = shutil.copy(spinner, tmp_path / "inner")
    script = f'unshare --pid --fork {inner} & exec "$@"'
    wrapper = [
        "unshare",
        "--pid",
        "--fork",
        "--kill-child",
        "--mount-proc",
        "sh",
        "-c",
        script,
        "sh",
    ]
    spawn(spinner)
    exporter = start_exporter(wrapper=wrapper)
    exporter.pid = int(Path(f"/proc/{exporter.pid}/task/{exporter.pid}/children").read_text())
    samples = exporter.wait_for_samples(200, comm="inner")
    samples.expect(is_spinning, share=0.95)
    pid = subprocess.getoutput("pgrep -x inner")
    ours, middle, its_own = re.search("NSpid:(.*)", Path(f"/proc/{pid}/status").read_text())[
        1
    ].split()
    assert (ours, its_own) == (pid, "1") and pids_in(samples) == {int(middle)}
    assert not exporter.samples(comm="spinner")


def test_target_pid_takes_descendants_even_orphaned(start_exporter, spawn, spinner, tmp_path):
    early, orphan = (shutil.copy(spinner, tmp_path / name) for name in ("early", "orphan"))
    shell = spawn("sh", "-c", f"{early} & read line; ({orphan} &); wait", stdin=subprocess.PIPE)
    spawn(spinner)
    exporter = start_exporter(f"--target.pid={shell.pid}")
    shell.stdin.close()
    exporter.wait_for_samples(100, comm="orphan")
    assert {sample.labels["comm"] for sample in exporter.samples()} - {"sh"} == {"early", "orphan"}


@pytest.fixture
def cgroup():
    with new_cgroup() as path:
        yield path


def test_target_cgroup_takes_descendants_and_survives_a_restart(
    cgroup, start_exporter, spawn, spinner
):
    exporter = start_exporter(f"--target.cgroup={cgroup}")
    cgroup.rmdir()
    (cgroup / "child").mkdir(parents=True)
    inside = spawn(spinner)
    spawn(spinner)
    (cgroup / "child/cgroup.procs").write_text(str(inside.pid))
    assert pids_in(exporter.wait_for_samples(100)) == {inside.pid}


def test_target_comm_is_cut_as_the_kernel_cuts_it(start_exporter, spawn, spinner, tmp_path):
    exporter = start_exporter("--target.comm=a-name-of-over-15-bytes", "--target.comm=other")
    spawn(spinner)
    wanted = spawn(shutil.copy(spinner, tmp_path / "a-name-of-over-15-bytes"))
    assert pids_in(exporter.wait_for_samples(100)) == {wanted.pid}


@pytest.mark.parametrize(
    ("half", "in_kernel", "in_user"),
    [("user", {"read"}, {"b"}), ("kernel", {"vfs_read"}, {"[user]"})],
)
def test_one_half_of_the_stack(start_exporter, spawn, build, spinner, half, in_kernel, in_user):
    exporter = start_exporter(f"--sample.stacks={half}")
    for command, expected in ([build("shapes.c"), "in_kernel"], in_kernel), ([spinner], in_user):
        samples = exporter.wait_for_samples(100, pid=spawn(*command).pid)
        names = {name for sample in samples.where(lambda s: s.count > 3) for name in sample.names}
        assert names & {"read", "vfs_read", "b", "[user]"} >= expected
        assert ("main" in names) == (half == "user") and (
            half == "kernel" or "vfs_read" not in names
        )


def test_thread_and_cpu_labels(start_exporter, spawn, build):
    exporter = start_exporter("--sample.labels=tid,thread,cpu")
    pid = spawn("taskset", "-c", "0", build("shapes.c"), "in_thread").pid
    samples = exporter.wait_for_samples(100, thread="helper", cpu=0)
    tid = max(int(task.name) for task in Path(f"/proc/{pid}/task").iterdir())
    expected = {"comm": "shapes", "pid": pid, "tid": tid, "cpu": 0}
    samples.expect(lambda sample: expected.items() <= sample.labels.items())


def test_a_bpf_program_loaded_later_is_named(exporter, spawn, build):
    samples = exporter.wait_for_samples(200, pid=spawn(build("runs_bpf.c")).pid)
    samples.expect(
        lambda s: (s.names[0], s.frames[0].module) == ("bpf_prog_counting", "[bpf]"), 0.5
    )


def test_60000_mappings_are_not_read_over_and_over(exporter, spawn, build):
    def bytes_read():
        return int(re.search(r"rchar: (\d+)", Path(f"/proc/{exporter.pid}/io").read_text())[1])

    pid = spawn(build("shapes.c"), "many_mappings").pid
    wait_for(lambda: exporter.samples(pid=pid).within("leaf").total > 1500)
    before = bytes_read()
    samples = exporter.profile(seconds=2, pid=pid).samples
    samples.expect(lambda sample: sample.complete and sample.has("many_mappings", "leaf"))
    assert bytes_read() - before < 2 << 20  # one reading of its maps is 3 MB
