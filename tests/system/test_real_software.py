"""Servers under load, codecs, builds and virtual machines: nearly every stack is whole, and ends
where that program's stacks must. `-s` prints the figures; TEST_SAMPLES sets how many to take."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import servers
from harness.apt import output, unpacked
from harness.exporter import wait_for
from harness.paths import BUILD, ROOT, WORKLOADS
from harness.programs import OWN_TMP, forever

SAMPLES = int(os.environ.get("TEST_SAMPLES", "2000"))


@pytest.fixture
def profile(start_exporter, request):
    """Returns a function that waits for enough samples of what the test has started since."""
    # Each of rustc's hand-overs is 400 KiB, and the ring holds only a few.
    exporter = start_exporter(hz=199 if "cargo" in request.node.name else 499)
    ours = exporter.pid, os.getpid()

    def finish():
        def enough():
            exporter.get("/debug/pprof/profile?seconds=1&pid=0")
            found = exporter.samples().where(lambda sample: sample.labels["pid"] not in ours)
            return found.total >= SAMPLES and found

        samples = wait_for(enough, 200)
        complete = samples.share(lambda sample: sample.complete)
        print(f"{request.node.name}: {complete:.2%} of {samples.total} samples are complete")
        samples.expect(lambda sample: sample.complete, share=0.995)
        return samples.where(lambda sample: sample.complete and sample.user_names)

    return finish


def expect_roots(samples, *names):
    """Each stack passes through one of these, unless its process is still being loaded."""
    running = samples.where(lambda sample: "ld-linux" not in sample.frames[-1].module)
    running.expect(lambda sample: not set(names).isdisjoint(sample.names), share=0.99, least=300)


def starts_in_libc(sample):
    """`main` is called by libc, and a thread is started by it."""
    modules = [Path(frame.module).name for frame in sample.frames[-2:]]
    return "libc.so.6" in modules or "ld-linux-x86-64.so.2" in modules


@pytest.fixture
def profile_server(spawn, cleanup, request):
    """The exporter starts once the server is under load."""

    def run(command):
        directory = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        os.chown(directory, 65534, 65534)
        spawn(*command, cwd=directory)
        wait_for((directory / "loaded").exists, 60)
        return request.getfixturevalue("profile")()

    return run


def test_postgresql_under_pgbench(profile_server):
    samples = profile_server(servers.postgresql())
    expect_roots(samples.where(lambda s: s.labels["comm"] == "postgres"), "PostmasterMain")
    samples.within("standard_ExecutorRun").expect(
        lambda s: {"PortalRun", "PostgresMain"} <= {*s.names}
    )


def test_nginx_under_wrk(profile_server):
    samples = profile_server(servers.nginx()).where(lambda sample: sample.labels["comm"] == "nginx")
    expect_roots(samples, "main")
    samples.within("deflate").expect(lambda s: "ngx_process_events_and_timers" in s.names)


def test_redis_under_its_benchmark(profile_server):
    samples = profile_server(servers.redis()).where(
        lambda sample: sample.labels["comm"] == "redis-server"
    )
    expect_roots(samples, "main")
    samples.within("processCommand").expect(lambda sample: sample.has("main", "aeMain"))


@pytest.mark.slow
@pytest.mark.parametrize("codec", ["libx264", "mpeg4", "libvpx-vp9", "aac"])
def test_ffmpeg(spawn, request, codec):
    tree = unpacked("ffmpeg", "ffmpeg")
    finish = request.getfixturevalue("profile")
    source = "anoisesrc" if codec == "aac" else "testsrc2=size=1280x720"
    command = tree / "usr/bin/ffmpeg", "-nostdin", "-f", "lavfi", "-i", source, "-c", codec
    spawn(
        *command,
        "-f",
        "null",
        "-",
        env={**os.environ, "LD_LIBRARY_PATH": servers.libraries_of(tree)},
    )
    finish().expect(starts_in_libc)


def test_a_parallel_c_build(profile, spawn):
    includes = output("pkg-config", "--cflags", "glib-2.0").strip()
    compile_one = f"gcc -O2 -g -D_GNU_SOURCE -I. -I{BUILD} {includes} -c -o /dev/null"
    spawn(*forever(f"ls aggregate/*/*.c | xargs -P4 -n1 {compile_one}"), cwd=ROOT)
    samples = profile()
    samples.expect(starts_in_libc, share=0.999)
    expect_roots(samples.where(lambda s: s.labels["comm"] == "cc1"), "main", "__libc_start_main")


def test_cargo_build(profile, spawn, tmp_path):
    shutil.copytree(WORKLOADS / "rust", tmp_path, dirs_exist_ok=True)
    spawn(
        *forever("cargo build --offline --release; cargo build --offline; rm -r target"),
        cwd=tmp_path,
    )
    samples = profile()
    samples.expect(starts_in_libc, share=0.999)
    assert samples.where(lambda sample: any("LLVM" in frame.module for frame in sample.frames))


def test_go_build(profile, spawn, tmp_path):
    environment = {**os.environ, "GOCACHE": str(tmp_path), "CGO_ENABLED": "0"}
    spawn(*forever("go build -a -o /dev/null cmd/gofmt"), env=environment)
    samples = profile().where(lambda sample: sample.labels["comm"] == "compile")
    roots = "goexit", "mcall", "mstart", "rt0_go", "morestack"
    expect_roots(samples, *(f"runtime.{name}" for name in roots))
    samples.within("runtime.copystack").expect(
        lambda s: s.names[-1] == "runtime.goexit", 0.9, least=1
    )


def test_node(profile, spawn):
    flags = "--perf-basic-prof", "--interpreted-frames-native-stack"
    spawn(*OWN_TMP, "node", *flags, "-e", (WORKLOADS / "service.js").read_text())
    samples = profile().where(lambda sample: sample.labels["comm"] == "node")
    samples.expect(starts_in_libc, share=0.999)
    rendering = samples.where(lambda sample: any("render " in name for name in sample.names))
    rendering.expect(lambda sample: any("serve " in name for name in sample.names), share=0.98)


def test_java(profile, spawn):
    flags = "-XX:+PreserveFramePointer", "-XX:-UsePerfData"
    spawn("java", *flags, WORKLOADS / "Service.java")
    profile().expect(starts_in_libc, share=0.999)
