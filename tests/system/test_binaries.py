"""However a program was linked, stripped, stored or replaced, its frames get its own names."""

import os
import re
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.apt import output
from harness.exporter import wait_for
from harness.guest import install
from harness.paths import EXPORTER


def expect_chain(exporter, pid, *chain):
    samples = exporter.wait_for_samples(150, pid=pid)
    samples.expect(lambda s: s.complete and s.has(*(chain or ("main", "a", "b"))), share=0.9)
    samples.expect(lambda sample: sample.complete, share=0.98)


def shell(script, directory):
    output("sh", "-ec", script, cwd=directory)


def build_id(program):
    return re.search(r"Build ID: (\w+)", output("readelf", "-n", program))[1]


@pytest.fixture
def renamed(build):
    """The spinner with other names at the same addresses."""
    return build("spinner.c", "-Da=other_a", "-Db=other_b", "-Wl,--build-id=0x0123456789")


@pytest.mark.parametrize("kind", ["-pie", "-no-pie", "-static", "-static-pie"])
@pytest.mark.parametrize("linker", ["bfd", "gold", "lld"])
def test_each_linker(exporter, spawn, build, linker, kind):
    if (linker, kind) == ("gold", "-static-pie"):  # gold cannot make one; it can move the text
        kind = "-Wl,-Ttext-segment=0x10000000"
    program = build("spinner.c", "-B/usr/lib/llvm-19/bin", f"-fuse-ld={linker}", kind)
    expect_chain(exporter, spawn(program).pid)


@pytest.mark.parametrize("style", ["none", "0xab", "0x" + "cd" * 64, "0x" + "ef" * 100])
def test_odd_build_ids(exporter, spawn, build, style):
    expect_chain(exporter, spawn(build("spinner.c", f"-Wl,--build-id={style}")).pid)


@pytest.mark.parametrize("hash_style", ["gnu", "sysv"])
def test_no_section_headers(exporter, spawn, build, tmp_path, hash_style):
    program = build("spinner.c", "-rdynamic", f"-Wl,--hash-style={hash_style}")
    output("llvm-objcopy-19", "--strip-sections", program, tmp_path / "bare")
    expect_chain(exporter, spawn(tmp_path / "bare").pid)


def test_half_a_million_functions(exporter, spawn, build, tmp_path):
    body = ".cfi_startproc\n" + "push %rax\n.cfi_adjust_cfa_offset 8\n" * 5 + ".cfi_endproc\n"
    macro = f".macro F\n.type f\\@, @function\nf\\@:\n{body}.size f\\@, 5\n.endm\n"
    source = tmp_path / "many.s"
    source.write_text(f'{macro}.rept 500000\nF\n.endr\n.section .note.GNU-stack, "", @progbits\n')
    program = build("spinner.c", str(source))
    before = exporter.metrics()("process_resident_memory_bytes")
    expect_chain(exporter, spawn(program).pid)
    assert exporter.metrics()("process_resident_memory_bytes") - before < 16 << 20


def test_another_build_renamed_over_a_running_one(exporter, spawn, spinner, renamed, tmp_path):
    path = shutil.copy(spinner, tmp_path / "service")
    with exporter.paused():
        old = spawn(path)
        shutil.copy(renamed, tmp_path / "new").rename(path)
        new = spawn(path)
    expect_chain(exporter, old.pid)
    expect_chain(exporter, new.pid, "main", "other_a", "other_b")


def test_another_build_copied_into_the_same_inode(exporter, spawn, spinner, renamed, tmp_path):
    path = shutil.copy(spinner, tmp_path / "service")
    subprocess.run([path, "100"], check=True)
    assert exporter.samples(comm="service").within("a", "b")
    shutil.copy2(renamed, path)
    expect_chain(exporter, spawn(path).pid, "main", "other_a", "other_b")


@pytest.mark.parametrize("fate", ["deleted", "replaced", "in a memfd"])
def test_a_library_that_is_not_at_its_path(exporter, spawn, build, tmp_path, fate):
    one, other = (
        build("plugin.c", "-shared", "-fPIC", f"-DNAME={name}") for name in ("one", "other")
    )
    program, library = shutil.copy(build("loader.c"), tmp_path / "loader"), tmp_path / "plugin.so"
    shutil.copy(one, library)
    with exporter.paused(), open(os.memfd_create("plugin"), "wb", buffering=0) as memory:
        memory.write(one.read_bytes())
        path = f"/proc/self/fd/{memory.fileno()}" if fate == "in a memfd" else library
        pid = spawn(program, "1e9", path, path, pass_fds=[memory.fileno()]).pid
        wait_for(lambda: "plugin" in Path(f"/proc/{pid}/maps").read_text())
        program.unlink()
        library.unlink()
        if fate == "replaced":
            shutil.copy(other, library)
    expect_chain(exporter, pid, "main", "uses_first", "run", "one")


def test_files_cut_short_and_overwritten_while_they_are_read(exporter, spawn, build, tmp_path):
    """Their processes die of it; the exporter does not."""
    plugin, library = build("plugin.c", "-shared", "-fPIC"), tmp_path / "plugin.so"
    for number in range(40):
        shutil.copy(plugin, library)
        process = spawn(build("loader.c"), "1e9", library, library, cwd=tmp_path)
        time.sleep(0.02)
        with ThreadPoolExecutor() as pool, library.open("r+b") as file:
            reading = pool.submit(exporter.samples)
            file.truncate(number * 400) if number % 2 else file.write(b"\xff" * number * 400)
        process.kill()
        assert reading.result() is not None
    expect_chain(exporter, spawn(build("spinner.c")).pid)


@pytest.mark.parametrize(
    ("kind", "count"), [("libraries", 1000), ("touching", 300), ("apart", 300)]
)
def test_many_hot_mappings_are_walked_in_the_kernel(
    start_exporter, spawn, build, tmp_path, kind, count
):
    plugin = build("plugin.c", "-shared", "-fPIC", "-Wl,-Bsymbolic")
    for number in range(count * (kind == "libraries")):
        shutil.copy(plugin, tmp_path / f"{number}.so")
    exporter = start_exporter("--target.comm=many_places")
    spawn(build("many_places.c", "-fno-omit-frame-pointer"), kind, str(count), cwd=tmp_path)
    exporter.wait_for_samples(4 * count)
    exporter.profile(seconds=0.1)
    before = exporter.metrics()
    samples = exporter.wait_for_samples(4 * count + 1000)
    after = exporter.metrics()
    handovers, taken = (after(n) - before(n) for n in ("handovers_total", "samples_total"))
    assert handovers < 0.3 * taken
    samples.expect(lambda sample: sample.complete, share=0.995)
    if kind == "libraries":
        hot = samples.within("main", "run", "inner")
        assert len({frame.module for sample in hot for frame in sample.frames}) > 0.8 * count
    else:
        samples.within("called_from_jit").expect(lambda sample: sample.has("main", "[jit]"))


def test_a_stub_is_named_after_its_function(build):
    program = build("shapes.c", "-fcf-protection", "-Wl,-z,ibtplt")
    libraries = Path("/usr/lib/x86_64-linux-gnu")
    for file in program, "/usr/bin/ls", libraries / "libstdc++.so.6":
        listing = output("objdump", "-dFC", "-j.plt", "-j.plt.got", "-j.plt.sec", file)
        stubs = re.findall(
            r"^\w+ <(\w[^(<+\n]*).*@plt> \(File Offset: (\w+)\):", listing, re.MULTILINE
        )
        for name, offset in stubs[:3] + stubs[-3:]:
            report = output(EXPORTER, "inspect", file, f"--address={int(offset, 16) + 1}")
            assert re.search(rf"function  .*{re.escape(name.split()[-1])}.*@plt\n", report)
        assert stubs


def test_a_program_in_a_memfd(exporter, spawn, spinner):
    fd = os.memfd_create("spinner")
    os.write(fd, spinner.read_bytes())
    pid = spawn(f"/proc/self/fd/{fd}", pass_fds=[fd]).pid
    os.close(fd)
    expect_chain(exporter, pid)


@pytest.mark.parametrize("ms", ["3", "700"])
def test_two_libraries_take_turns_at_one_address(exporter, spawn, build, ms):
    flags = "-shared", "-fPIC", "-Wl,-Bsymbolic", "-Wl,-Ttext-segment=0x200000"
    first, second = (build("plugin.c", *flags, f"-DNAME=in_{name}") for name in ("one", "two"))
    samples = exporter.wait_for_samples(2500, pid=spawn(build("loader.c"), ms, first, second).pid)
    samples.expect(lambda sample: sample.complete, share=0.995)
    samples.within("run").expect(
        lambda s: s.has("uses_first", "run", "in_one") or s.has("uses_second", "run", "in_two"),
        least=1500,
    )


def test_two_programs_at_one_path_on_overlays_in_their_own_roots(
    exporter, spawn, spinner, renamed, tmp_path
):
    pids = []
    for number, program in enumerate([spinner, renamed]):
        base = tmp_path / str(number)
        install(base / "lower", program, "/bin/service")
        script = """mkdir top root; mount -t tmpfs top top; mkdir top/upper top/work
            mount -t overlay overlay -o lowerdir=lower,upperdir=top/upper,workdir=top/work root
            exec chroot root /bin/service"""
        pids.append(spawn("unshare", "--mount", "sh", "-ec", script, cwd=base).pid)
    expect_chain(exporter, pids[0])
    expect_chain(exporter, pids[1], "main", "other_a", "other_b")


def test_thousands_of_binaries_run_and_deleted(exporter, spinner, tmp_path):
    def descriptors():
        return len(list(Path(f"/proc/{exporter.pid}/fd").iterdir()))

    time.sleep(2.5)
    before = descriptors()
    shell(f"for i in $(seq 2000); do cp {spinner} job$i; ./job$i 1; rm job$i; done", tmp_path)
    wait_for(lambda: descriptors() < before + 30)
    jobs = exporter.samples().where(lambda sample: sample.labels["comm"].startswith("job"))
    jobs.expect(lambda sample: sample.complete, share=0.95, least=1000)


SPLIT = "objcopy --only-keep-debug --compress-debug-sections service symbols; strip service"


@pytest.mark.parametrize("flags", ["-g", "-Wl,--build-id=none"])
def test_debug_link(exporter, spawn, build, tmp_path, flags):
    shutil.copy(build("spinner.c", flags), tmp_path / "service")
    link = "objcopy --add-gnu-debuglink=symbols service; mkdir .debug; mv symbols .debug"
    shell(f"{SPLIT}; {link}", tmp_path)
    expect_chain(exporter, spawn(tmp_path / "service").pid)


@pytest.mark.parametrize("flags", ["-g", "-Wl,--build-id=none"])
def test_the_debug_file_of_another_build_is_refused(
    exporter, spawn, build, renamed, tmp_path, flags
):
    shutil.copy(build("spinner.c", flags), tmp_path / "service")
    shell(f"{SPLIT}; objcopy --add-gnu-debuglink=symbols service; cp {renamed} symbols", tmp_path)
    samples = exporter.wait_for_samples(100, pid=spawn(tmp_path / "service").pid)
    samples.expect(lambda s: "".join(s.user_names).startswith("service+0x"), share=0.9)


@pytest.mark.parametrize("where", ["host", "target"])
def test_build_id_directory(start_exporter, spawn, spinner, tmp_path, where):
    install(tmp_path, spinner, "/service")
    identity = build_id(spinner)
    directory = f"usr/lib/debug/.build-id/{identity[:2]}"
    shell(
        f"{SPLIT}; mkdir -p {directory}; ln -s /symbols {directory}/{identity[2:]}.debug", tmp_path
    )
    if where == "target":  # the link resolves only inside its root
        expect_chain(start_exporter(), spawn("chroot", tmp_path, "/service").pid)
    else:
        shell(f"mv symbols {directory}/{identity[2:]}.debug", tmp_path)
        exporter = start_exporter(f"--symbols.debug-dir={tmp_path}/usr/lib/debug")
        expect_chain(exporter, spawn(tmp_path / "service").pid)


def test_mini_debug_info(exporter, spawn, build, tmp_path):
    shutil.copy(build("spinner.c", "-Wl,--export-dynamic-symbol=a"), tmp_path / "service")
    pack = (
        "objcopy -N a symbols; xz symbols; objcopy --add-section .gnu_debugdata=symbols.xz service"
    )
    shell(f"{SPLIT}; {pack}", tmp_path)
    expect_chain(exporter, spawn(tmp_path / "service").pid)
