"""Interpreters are found however they are packaged and started, and real work comes out whole."""

import json
import os
import shutil
import struct
import subprocess
import time

import pytest

from harness.exporter import wait_for
from harness.interpreters import DEBIAN, interpreter, layout_of
from harness.paths import SANITIZED_BUILD
from harness.python_programs import (
    PYTHON_PROGRAMS,
    SOURCES,
    has_whole_python_stack,
    python_frames,
    runs_python,
)

SCENES = SOURCES / "scenes.py"
LIBPYTHON = "/usr/lib/x86_64-linux-gnu/libpython3.11.so.1.0"
EMBEDDED = f"import sys; sys.path.append('{SOURCES}'); import scenes; scenes."


def errors(exporter, reason):
    return exporter.metrics()("python_errors_total", reason=reason)


def test_a_renamed_interpreter_from_before_the_start(start_exporter, spawn, tmp_path):
    pid = spawn(shutil.copy(DEBIAN, tmp_path / "service"), SCENES, "forever").pid
    time.sleep(0.2)
    exporter = start_exporter()
    # Until the daemon's first look at each process, which a busy host delays, stacks are native.
    exporter.profile(seconds=1, pid=pid).samples.expect(lambda s: s.has("forever", "spin"), 0.99)
    wait_for(lambda: exporter.metrics()("processes", runtime="cpython") == 2)  # with pytest's
    assert exporter.metrics()("frames_total", source="cpython") > 600


def test_a_library_loaded_ten_seconds_after_the_start(exporter, spawn, build):
    pid = spawn(build("python/embedder.c"), LIBPYTHON, "10", EMBEDDED + "forever()").pid
    time.sleep(11.5)
    samples = exporter.profile(seconds=0.3, pid=pid).samples
    samples.expect(lambda s: s.has("<module>", "forever", "spin") and s.has("main", "run_python"))


def test_uwsgi_workers(exporter, spawn):
    server = "uwsgi_python311 --master --processes 2 --http-socket 127.0.0.1:8000 --wsgi-file"
    load = "(sleep 1; exec wrk -t1 -c4 -d1h http://127.0.0.1:8000/)"
    spawn("unshare", "--net", "sh", "-c", f"ip link set lo up; {load} & exec {server} {SCENES}")
    samples = exporter.wait_for_samples(1500, comm="uwsgi_python311", interpreter="show")
    serving = samples.within("uwsgi_request_wsgi").where(runs_python)
    serving.expect(lambda s: s.complete and s.has("application", "spin"), share=0.98, least=1000)
    assert len({sample.labels["pid"] for sample in serving}) == 2


def test_multiprocessing(exporter):
    subprocess.run([DEBIAN, SCENES, "forks"], check=True)
    samples = exporter.samples().within("BaseProcess.run", "worker", "spin")
    assert samples.total > 270 and len({sample.labels["pid"] for sample in samples}) == 2


def test_a_daemon_whose_parent_is_long_gone(exporter):
    subprocess.run([DEBIAN, SCENES, "daemon"], check=True, stdout=subprocess.PIPE)
    assert exporter.samples().within("<module>", "daemon", "spin").total > 225


@pytest.mark.parametrize("kind", ["static", "shared"])
def test_scripts_that_live_200_ms(start_exporter, build, kind):
    """Nothing is asked of the exporter while they run, so nothing but BPF wakes it."""
    exporter = start_exporter(hz=97)
    command = [DEBIAN, SCENES, "script"]
    if kind == "shared":
        command = [build("python/embedder.c"), LIBPYTHON, "0", EMBEDDED + "script()"]
    pids = []
    for _ in range(15):
        with subprocess.Popen(command) as process:
            pids.append(str(process.pid))
    samples = exporter.samples(pid=",".join(pids), interpreter="show").where(runs_python)
    samples.expect(has_whole_python_stack, share=0.9, least=200)


@pytest.mark.parametrize("name", ["django", "numpy", "regrtest"])
def test_real_work(start_exporter, spawn, name):
    exporter = start_exporter(hz=499, program=SANITIZED_BUILD / "pprof_exporter")
    spawn(*PYTHON_PROGRAMS[name], cwd="/")
    time.sleep(6)
    samples = exporter.wait_for_samples(1000, runs_python, interpreter="show", comm="python3.11")
    samples.expect(has_whole_python_stack, share=0.99)


def test_dead_processes_are_forgotten(start_exporter):
    exporter = start_exporter("--target.comm=python3.11")
    subprocess.run([DEBIAN, SCENES, "methods"], check=True)
    wait_for(lambda: exporter.metrics()("memory_bytes", part="runtimes") > 0)
    wait_for(lambda: exporter.metrics()("memory_bytes", part="runtimes") == 0)
    assert exporter.metrics()("processes", runtime="cpython") == 1  # pytest's
    assert exporter.samples().within("Shop.in_cell", "free", "spin")


def test_the_symbol_cache_is_bounded(exporter, spawn):
    """Five hundred new functions on the stack at once, with long names, over and over."""
    script = """if True:
        for round in range(10**6):
            text = "def f(n): return sum(range(40000)) if n == 0 else next_one[n - 1](n - 1)"
            make = lambda: exec(compile(text, f"/{round:01000}", "exec"), globals()) or f
            next_one = [make() for _ in range(500)]
            f(499)"""
    spawn(DEBIAN, "-c", script)
    wait_for(lambda: exporter.metrics()("memory_bytes", part="runtimes") > 7 << 20)
    time.sleep(2)
    assert exporter.metrics()("memory_bytes", part="runtimes") <= 8 << 20
    assert exporter.profile(seconds=0.5).samples.within(*["f"] * 500)


BY_DAMAGE = ["generic", "tlsbase", "thread_state", "thread_state_null", "top_frame", "frame_code"]
BY_DAMAGE += ["frame_prev", "first_arg", "class_name", "file_name", "name"]


def test_every_exported_error_has_a_test(exporter):
    tested = {name.removeprefix("test_") for name in globals()} | set(BY_DAMAGE)
    assert exporter.metrics().values_of("python_errors_total", "reason") <= tested


@pytest.mark.parametrize("reason", BY_DAMAGE)
def test_a_failed_walk_leaves_the_native_stack(exporter, build, reason):
    python = interpreter("3.14t" if reason == "generic" else "3.10")
    arguments = build("python/damage.c", "-shared", "-fPIC"), json.dumps(layout_of(python)), reason
    command = [python, SOURCES / "damage.py", *arguments]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        exporter.samples()  # waits for the look at the new process
    assert job.returncode == 0
    samples = exporter.samples().where(lambda sample: sample.frames[0].module.endswith("/damage"))
    names = ["method"] if reason in ("first_arg", "class_name") else []
    samples.expect(lambda s: s.complete and [f.name for f in python_frames(s)][:1] == names)
    assert errors(exporter, reason) >= samples.total


def test_symbol(exporter, spawn):
    """The ring has no room for a large line table, but still some for the sample."""
    script = """if True:
        import time
        text = "def f():\\n" + " x = 1 + x if 0 else 1\\n" * 2000 + " sum(range(300000))"
        code = compile(text, "/large.py", "exec").co_consts[0]
        while True:
            type(lambda: 0)(code.replace(co_firstlineno=time.time_ns() % 10**6), {})()"""
    pid = spawn(DEBIAN, "-c", script).pid
    exporter.wait_for_samples(500, pid=pid)
    with exporter.paused():
        time.sleep(2)
    wait_for(lambda: errors(exporter, "symbol"))
    assert exporter.samples(pid=pid).where(lambda s: s.complete and not python_frames(s))


def test_not_attached(start_exporter):
    exporter = start_exporter("--target.comm=python3.11", hz=251)  # the ring must hold every stack
    with exporter.paused():
        os.waitid(os.P_PID, exporter.pid, os.WSTOPPED)  # a thread could still attach it
        with subprocess.Popen([DEBIAN, SCENES, "script"]) as process:
            pass
    exporter.samples(pid=process.pid).expect(lambda s: s.complete and not python_frames(s), 0.98)
    assert errors(exporter, "not_attached") > 20


def test_unsupported_version(exporter, spawn, tmp_path):
    """A real interpreter, made to call itself 3.99 wherever it states its version as a word."""
    python = interpreter("3.13")
    version = int(subprocess.check_output([python, "-c", "import sys; print(sys.hexversion)"]))
    future = tmp_path / "python3"
    words = (struct.pack("Q", number) for number in (version, version & ~0xFF0000 | 99 << 16))
    future.write_bytes(python.read_bytes().replace(*words))
    future.chmod(0o755)
    pid = spawn(future, SCENES, "forever", env={"PYTHONHOME": python.parents[1]}).pid
    samples = exporter.wait_for_samples(200, pid=pid)
    samples.expect(lambda sample: sample.complete and not python_frames(sample), share=0.99)
    assert errors(exporter, "unsupported_version") > 150


def test_an_idle_interpreter_is_found_again_after_lost_records(start_exporter, spawn):
    exporter = start_exporter("--target.comm=python3.11")
    process = spawn(DEBIAN, "-c", f"input(); {EMBEDDED}spin()", stdin=subprocess.PIPE)
    with exporter.paused():
        subprocess.run("for i in $(seq 2000); do /bin/true; done", shell=True, check=True)
    time.sleep(2.5)
    assert exporter.metrics()("sideband_losses_total")
    process.communicate(b"\n")
    assert exporter.samples(pid=process.pid).within("<module>", "spin").total > 225
