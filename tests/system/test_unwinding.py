"""Stacks of every shape come out whole, from the first sample and in the steady state."""

import os
import subprocess
import time

import pytest

from harness.programs import PROGRAMS, forever


def from_main(sample, *chain):
    return sample.has("main", *chain) and sample.names[-1] == "_start"


SHAPES = {
    "depth_300": ["recurse"] * 300,
    "depth_900": ["recurse"] * 900,
    "wide_frame": [],
    "huge_frame": [],
    "with_alloca": [],
    "realigned": [],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_frame_shapes(exporter, spawn, build, shape):
    program = build("shapes.c")
    pid = spawn(program, shape).pid
    samples = exporter.wait_for_samples(300, pid=pid).within("leaf")
    samples.expect(lambda sample: from_main(sample, shape, *SHAPES[shape], "leaf"), least=200)


def test_a_deeper_stack_keeps_its_leaf_end(exporter, spawn, build):
    pid = spawn(build("shapes.c"), "depth_5000").pid
    samples = exporter.wait_for_samples(300, pid=pid).within("leaf")
    samples.expect(lambda s: s.names[-2:] == ["recurse", "[truncated]"] and len(s.names) == 999)
    assert exporter.metrics()("samples_total", outcome="truncated") >= samples.total


@pytest.mark.parametrize("shape", ["in_signal", "on_signal_stack"])
@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_signal_handler(exporter, spawn, build, compiler, shape):
    pid = spawn(build("shapes.c", compiler=compiler), shape).pid
    samples = exporter.wait_for_samples(300, pid=pid).within("handler", "leaf")
    chain = "main", shape, "in_signal", "interrupted"
    samples.expect(lambda sample: sample.has(*dict.fromkeys(chain)))
    samples.expect(lambda sample: sample.complete)


@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_threads_reach_their_entry(exporter, spawn, build, compiler):
    pid = spawn(build("shapes.c", compiler=compiler), "in_thread").pid
    samples = exporter.wait_for_samples(300, pid=pid).within("thread_main", "leaf")
    samples.expect(lambda sample: sample.complete and "/libc.so" in sample.frames[-1].module)


@pytest.mark.parametrize("flag", ["-pie", "-static"])
def test_musl_is_walked_by_its_instructions(start_exporter, spawn, build, flag):
    """It has neither rules nor frame pointers. What is learned serves the kernel too."""
    exporter = start_exporter("--target.comm=shapes")
    spawn(build("shapes.c", flag, compiler="musl-gcc"), "in_libc")
    samples = exporter.wait_for_samples(2000)
    samples.expect(lambda sample: from_main(sample, "in_libc"), share=0.995)
    samples.within("compare").expect(lambda sample: sample.has("in_libc", "qsort_r"), least=5)
    assert exporter.metrics()("handovers_total") < 0.6 * samples.total


def test_vdso(exporter, spawn, build):
    pid = spawn(build("shapes.c"), "in_vdso").pid
    samples = exporter.wait_for_samples(500, pid=pid).where(
        lambda s: s.frames[0].module == "[vdso]"
    )
    samples.expect(lambda sample: from_main(sample, "in_vdso", "clock_gettime"), share=0.99)
    assert all(sample.complete for sample in samples)


@pytest.mark.parametrize(
    "flags",
    [
        "-Wl,-z,lazy",
        "-Wl,-z,now",
        "-fcf-protection -Wl,-z,ibtplt",
        "-B/usr/lib/llvm-19/bin -fuse-ld=lld",
    ],
)
def test_plt_stubs(exporter, spawn, build, flags):
    pid = spawn(build("shapes.c", *flags.split()), "in_plt").pid
    samples = exporter.wait_for_samples(300, pid=pid)
    samples.expect(lambda s: s.complete and s.user_names[1:3] == ["in_plt", "main"], share=0.98)
    samples.expect(lambda sample: sample.user_names[:1] == ["getppid@plt"], share=0.98)
    assert not samples.within("_fini") and not samples.within("_init")


def test_kernel_frames_stand_above_user_frames(exporter, spawn, build):
    pid = spawn(build("shapes.c"), "in_kernel").pid
    samples = exporter.wait_for_samples(300, pid=pid).within("vfs_read")
    samples.expect(
        lambda s: from_main(s, "in_kernel", "read")
        and s.names.index("vfs_read") < s.names.index("read")
    )


@pytest.mark.parametrize("shape", ["starting_processes", "starting_threads"])
@pytest.mark.parametrize("compiler", ["gcc", "musl-gcc"])
def test_vfork_and_clone(exporter, spawn, build, compiler, shape):
    spawn(build("shapes.c", compiler=compiler), shape)
    samples = exporter.wait_for_samples(1000, comm="shapes")
    if compiler == "musl-gcc":  # code with no frame that never returns leaves nothing to go by
        samples = samples.where(lambda s: s.user_names[:1] != ["_Exit"])
    samples.expect(lambda s: s.complete, share=0.99)


def test_the_dynamic_loader_and_its_resolver(exporter, spawn, build):
    spawn(build("shapes.c"), "through_plt", env={**os.environ, "LD_BIND_NOT": "1"})
    samples = exporter.wait_for_samples(300, comm="shapes")
    in_loader = samples.where(lambda sample: "ld-linux" in sample.frames[0].module)
    in_loader.expect(lambda sample: sample.complete, least=100)
    in_loader.expect(lambda sample: from_main(sample, "through_plt"), share=0.95)


def test_a_coroutine_gets_no_invented_callers(exporter, spawn, build):
    pid = spawn(build("shapes.c"), "in_coroutine").pid
    samples = exporter.wait_for_samples(300, pid=pid).within("leaf")
    samples.expect(lambda sample: "recurse" not in sample.names and "main" not in sample.names)


@pytest.mark.parametrize(
    ("caller", "function", "chain"),
    [
        ("frame_by_rbx", "saves_rbx", []),
        ("frame_by_fp", "fp_in_register", []),
        ("frame_by_rbx", "cfa_in_register", []),
        ("frame_by_rbx", "cfa_by_expression", []),
        ("frame_by_fp", "jumps_by_register", []),
        ("frame_by_fp", "keeps_frame_pointer", []),
        ("frame_by_fp", "runs_jit", ["[jit]", "called_from_jit"]),
    ],
)
def test_unusual_rules(exporter, spawn, build, caller, function, chain):
    pid = spawn(build("odd_frames.c", "odd_frames.S", "-rdynamic"), caller, function).pid
    samples = exporter.wait_for_samples(300, pid=pid).within([function, *chain][-1])
    samples.expect(lambda s: s.complete and s.has("thread_main", caller, function, *chain))


@pytest.mark.parametrize("flag", ["-fno-omit-frame-pointer", "-fomit-frame-pointer"])
def test_code_without_tables(exporter, spawn, build, flag):
    program = build("spinner.c", flag, "-fno-asynchronous-unwind-tables")
    assert "FDE" in subprocess.check_output(["readelf", "-wf", program], text=True)  # of _start
    samples = exporter.wait_for_samples(300, pid=spawn(program).pid).within("b")
    samples.expect(lambda sample: from_main(sample, "a", "b"))


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_debug_frame_alone(exporter, spawn, build, compiler):
    """Nothing else explains a function that never returns, and has not called another."""
    program = build("endless.c", "-g", "-fno-asynchronous-unwind-tables", compiler=compiler)
    assert ".debug_frame" in subprocess.check_output(["readelf", "-SW", program], text=True)
    samples = exporter.wait_for_samples(300, pid=spawn(program).pid).within("endless")
    samples.expect(lambda sample: from_main(sample, "endless"))


def test_a_fault_has_kernel_frames_and_an_exit_needs_no_user_stack(start_exporter, spawn):
    exporter = start_exporter("--target.comm=dd")
    spawn(*forever("dd if=/dev/zero of=/dev/null bs=64M count=1 conv=swab"))
    samples = exporter.wait_for_samples(1500)
    samples.within("handle_mm_fault").expect(lambda s: s.complete and s.user_names, share=0.99)
    samples.within("exit_mmap").within("do_exit").expect(lambda s: s.complete, least=1)


@pytest.mark.parametrize("name", PROGRAMS)
def test_real_programs_are_complete_from_their_first_sample(start_exporter, spawn, name):
    exporter = start_exporter(hz=499)
    others = exporter.pid, os.getpid()
    spawn(*PROGRAMS[name])
    time.sleep(8 if name == "openssl" else 4)
    samples = exporter.wait_for_samples(1000, lambda s: s.labels["pid"] not in others)
    samples.expect(lambda sample: sample.complete, share=0.99)


@pytest.mark.parametrize("name", ["xz", "sqlite3"])
def test_a_long_running_program_is_walked_in_the_kernel(start_exporter, spawn, name):
    exporter = start_exporter(f"--target.comm={name}")
    spawn(*PROGRAMS[name])
    exporter.wait_for_samples(3000)
    before = exporter.metrics()
    exporter.wait_for_samples(5000)
    after = exporter.metrics()
    handovers, samples = (after(n) - before(n) for n in ("handovers_total", "samples_total"))
    assert before("handovers_total") > 0
    assert handovers < 0.05 * samples
