"""However a program was linked, stripped, stored or replaced, its frames get its own names."""

import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from harness.apt import output
from harness.exporter import wait_for
from harness.guest import install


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
