"""A whole-host run on Debian's arm64 kernel, under emulation. One boot serves all the checks."""

import pytest

from harness import arm64
from harness.apt import output, unpacked
from harness.exporter import Metrics
from harness.guest import ARM64, COUNTED_TIME, run_in_guest
from harness.paths import ROOT
from harness.profile import Profile
from harness.python_programs import SOURCES

SHAPES = {
    "depth_300": ["recurse"] * 300 + ["leaf"],
    "wide_frame": ["leaf"],
    "with_alloca": ["leaf"],
    "on_signal_stack": ["in_signal", "interrupted"],
    "in_vdso": ["clock_gettime"],
    "in_kernel": ["read"],
    "in_libc": [],
}
SIGNED = "depth_300", "on_signal_stack"
GO_SCENES = "inline", "clock", "cgo", "allocate", "grow"

SCRIPT = f"""
scene() {{
    name=$1; shift
    "$@" >/dev/null & sleep ${{seconds:-0.8}}; kill $!; wait $! 2>/dev/null
    echo $name $! >>/tmp/pids
}}
grep -m1 Features /proc/cpuinfo | send features
start_exporter --sample.frequency=97
for shape in {" ".join(SHAPES)}; do scene $shape shapes $shape; done
for shape in in_thread in_plt starting_threads; do scene $shape shapes $shape; done
for shape in {" ".join(SIGNED)}; do scene signed_$shape signed $shape; done
for shape in in_libc in_signal in_thread; do scene musl_$shape musl $shape; done
scene jit jit
scene resolver env LD_BIND_NOT=1 shapes through_plt
for go in {" ".join(GO_SCENES)}; do seconds=1.5 scene go_$go scenes $go; done
seconds=3 scene python python3.11 -S /scenes.py methods_in_two_threads

spinner & spinner=$!
get /debug/pprof/profile?seconds=1 >/dev/null
get /metrics | send before
get /debug/pprof/profile?seconds=1 >/dev/null
get /metrics | send after
kill $spinner

echo 0 >/sys/devices/system/cpu/cpu1/online; echo 1 >/sys/devices/system/cpu/cpu1/online
sleep 11
scene replugged taskset 2 spinner
get /debug/pprof/profile?last=1h | send profile
send pids </tmp/pids
kill $exporter; wait $exporter; echo $? | send status
"""


@pytest.fixture(scope="module")
def sent(build, build_go, tmp_path_factory):
    def cross(source, *flags):
        return build(
            source, *arm64.flags(), "-fno-omit-frame-pointer", *flags, compiler=arm64.COMPILER
        )

    root = arm64.sysroot()
    musl = root / "usr/lib/aarch64-linux-musl"
    signed = cross("shapes.c", "-march=armv8.3-a", "-mbranch-protection=pac-ret+leaf+b-key")
    assert "negate_ra_state" in output("readelf", "-wf", signed)
    go = {"GOARCH": "arm64", "CC": f"{arm64.COMPILER} {arm64.flags()[0]}"}
    programs = {
        "pprof_exporter": arm64.cross_build("pprof_exporter")[0],
        "spinner": cross("spinner.c"),
        "shapes": cross("shapes.c", "-fomit-frame-pointer"),
        "signed": signed,
        "musl": cross(
            *("shapes.c", "-static", "-nostdlib", f"-isystem{root}/usr/include/aarch64-linux-musl"),
            *(musl / "crt1.o", f"-L{musl}", "-lc", "-lgcc", "-lc"),
        ),
        "jit": cross("jit.c"),
        "scenes": build_go("cgo", strip="-w", **go),
        "python3.11": root / "usr/bin/python3.11",
    }
    files = {f"/bin/{name}": program for name, program in programs.items()}
    files |= {
        "/usr/lib/python3.11": root / "usr/lib/python3.11",
        "/scenes.py": SOURCES / "scenes.py",
    }
    return run_in_guest(ARM64, files, SCRIPT, tmp_path_factory.mktemp("guest"), COUNTED_TIME)


@pytest.fixture(scope="module")
def everything(sent):
    return Profile(sent["profile"]).samples


@pytest.fixture
def scene(sent, everything):
    """The samples of one, from when its program was loaded."""

    def samples_of(name):
        pid = int(dict(map(str.split, sent["pids"].decode().splitlines()))[name])
        return everything.where(lambda s: s.labels["pid"] == pid and s.labels["comm"] != "init")

    return samples_of


def from_main(*chain):
    return lambda sample: sample.has("main", *chain) and sample.names[-1] == "_start"


def test_all_stacks(sent, everything):
    print(f"{everything.share(lambda s: s.complete):.2%} of {everything.total} are complete")
    everything.expect(lambda sample: sample.complete, share=0.98, least=1000)
    assert everything.where(lambda sample: "exe" not in sample.labels).within("kthread")
    assert everything.within("read", "el0t_64_sync").within("vfs_read")
    assert sent["status"] == b"0\n"


@pytest.mark.parametrize("shape", SHAPES)
def test_frame_shapes(scene, shape):
    scene(shape).within(shape).expect(from_main(shape, *SHAPES[shape]), share=0.8, least=10)
    scene(shape).expect(lambda sample: sample.complete, share=0.95, least=10)


@pytest.mark.parametrize("shape", SIGNED)
def test_signed_return_addresses(sent, scene, shape):
    assert b" paca " in sent["features"]
    scene(f"signed_{shape}").within("leaf").expect(from_main(shape, *SHAPES[shape]), least=10)


def test_threads_stubs_and_anonymous_code(scene):
    scene("in_thread").within("leaf").expect(
        lambda s: s.complete and s.has("thread_main"), least=10
    )
    scene("starting_threads").expect(lambda sample: sample.complete, share=0.9, least=10)
    scene("in_plt").expect(from_main("in_plt", "getppid@plt"), share=0.7, least=10)
    in_loader = scene("resolver").where(lambda s: "ld-linux" in s.frames[0].module)
    in_loader.expect(from_main("through_plt"), share=0.8, least=10)
    scene("jit").within("called_from_jit").expect(from_main("[jit]", "called_from_jit"), least=10)


def test_musl(scene):
    scene("musl_in_libc").within("in_libc").expect(lambda s: s.complete and s.has("main"), least=10)
    scene("musl_in_libc").expect(lambda sample: sample.complete, share=0.95, least=10)
    chain = "main", "in_signal", "interrupted", "__restore", "handler"
    scene("musl_in_signal").within("leaf").expect(lambda s: s.complete and s.has(*chain), least=10)
    scene("musl_in_thread").within("leaf").expect(lambda sample: sample.complete, least=10)


@pytest.mark.parametrize(
    ("name", "leaf", "callers"),
    [
        ("inline", "main.inlined", ["runtime.main", "main.main", "main.outer", "main.inlined"]),
        ("clock", "runtime.walltime", ["runtime.main", "main.main", "main.clock"]),
        ("cgo", "in_c", ["runtime.main", "main.main", "main.callC"]),
        ("allocate", "runtime.(*mheap).allocSpan", ["main.main", "main.allocate"]),
        ("grow", "runtime.copystack", ["main.climb", "main.climb", "runtime.morestack"]),
    ],
)
def test_go(scene, name, leaf, callers):
    samples = scene(f"go_{name}")
    samples.expect(lambda sample: sample.complete, share=0.95)
    samples.within(leaf).expect(lambda s: s.complete and s.has(*callers), share=0.7, least=2)


def test_python_threads_have_their_own_frames(scene):
    samples = scene("python").within("spin")
    samples.expect(lambda s: s.complete and s.has("methods", "Shop.__init__", "Shop.serve"), 0.95)
    in_main = samples.where(lambda sample: "Py_BytesMain" in sample.names)
    in_main.expect(lambda sample: sample.has("<module>", "methods_in_two_threads"), least=5)
    samples.where(lambda s: s not in in_main).expect(lambda s: "<module>" not in s.names, least=5)


def test_the_kernel_walks_what_it_has_learned(sent):
    before, after = (Metrics(sent[name].decode()) for name in ("before", "after"))
    handovers, taken = (after(n) - before(n) for n in ("handovers_total", "samples_total"))
    assert handovers < taken / 2


def test_a_cpu_that_returns(scene):
    scene("replugged").within("b").expect(from_main("a", "b"), least=10)


@pytest.mark.slow
def test_unit_tests(tmp_path):
    names = "rules_against_libdw", "rule_cache", "expressions", "damaged_files"
    programs = arm64.cross_build(*(f"tests/test_{name}" for name in names))
    files = {f"/bin/{program.name}": program for program in programs}
    for name in "libc.so.6", "libstdc++.so.6", "libcrypto.so.3", "libz.so.1":
        (found,) = (d / name for d in arm64.library_directories() if (d / name).exists())
        files[f"/usr/lib/{arm64.TRIPLET}/{name}"] = found
    script = "".join(f"test_{name}; echo $? | send {name}\n" for name in names)
    assert run_in_guest(ARM64, files, script, tmp_path, seconds=1800) == dict.fromkeys(
        names, b"0\n"
    )


NATIVE_BUILD = """
export PATH=/usr/bin:/usr/sbin:/bin
ln -s /bin/busybox /usr/bin/env
cd /source && meson setup build -Dwerror=true -Doptimization=0 -Ddebug=false >/tmp/log &&
    ninja -j1 -C build pprof_exporter >>/tmp/log || { tail -n 30 /tmp/log; poweroff -f; }
gcc -O2 -fno-optimize-sibling-calls tests/workloads/spinner.c -o /bin/spinner
PATH=$PATH:/source/build start_exporter --sample.frequency=97
spinner & await "main;a;b"
get /debug/pprof/profile?comm=spinner | send profile
"""


@pytest.mark.slow
def test_a_native_build(tmp_path):
    system = unpacked("arm64-build", *arm64.build_packages(), architecture="arm64")
    output("cp", "-a", system, tmp_path / "root")
    sources = output("git", "ls-files", cwd=ROOT).splitlines()
    files = {f"/source/{name}": ROOT / name for name in sources}
    sent = run_in_guest(
        ARM64, files, NATIVE_BUILD, tmp_path, ("-m", "4096", "-cpu", "cortex-a72"), seconds=7200
    )
    Profile(sent["profile"]).samples.within("b").expect(from_main("a", "b"), least=1)
