"""Source lines and inlined calls from DWARF, and the child that reads them."""

import json
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import time
import zlib
from pathlib import Path

import pytest

from harness.apt import output
from harness.exporter import wait_for
from harness.memory import status_bytes, status_of
from harness.network import private_network
from harness.paths import BUILD, EXPORTER, SANITIZED_BUILD, WORKLOADS
from harness.programs import PROGRAMS

SOURCE = WORKLOADS / "inlined.c"
READER_CAP_BYTES = 512 << 20


def line_of(comment):
    lines = SOURCE.read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if f"/* {comment} */" in line)


def has_its_lines(sample):
    found = [(frame.name, Path(frame.file).resolve(), frame.line) for frame in sample.frames[:4]]
    return found[1:] == [
        ("middle", SOURCE, line_of("the inner call")),
        ("outer", SOURCE, line_of("the outer call")),
        ("main", SOURCE, line_of("the real call")),
    ] and found[0] in [("innermost", SOURCE, line_of("the loop") + n) for n in (0, 1)]


def expect_lines(exporter, pid):
    exporter.wait_for_samples(100, pid=pid)
    wait_for(lambda: exporter.samples(pid=pid).share(has_its_lines) > 0.7)


def expect_symbols_only(exporter, pid):
    exporter.wait_for_samples(100, pid=pid).expect(lambda s: s.names[:2] == ["outer", "main"], 0.7)


def children_of(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    return [int(child) for task in tasks for child in task.read_text().split()]


def build_id(program):
    return re.search(r"Build ID: (\w+)", output("readelf", "-n", program))[1]


def split_off_debug_file(program, directory, *options):
    """Returns a stripped copy of the program, and its debug file under a build-ID directory."""
    number = build_id(program)
    debug = directory / f"debug/.build-id/{number[:2]}/{number[2:]}.debug"
    debug.parent.mkdir(parents=True, exist_ok=True)
    output("objcopy", "--only-keep-debug", *options, program, debug)
    output("strip", "-o", directory / number, program)
    return directory / number, debug


@pytest.mark.parametrize("version", [4, 5])
@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_lines_and_inlined_calls(start_exporter, spawn, build, compiler, version):
    exporter = start_exporter(program=SANITIZED_BUILD / "pprof_exporter")
    expect_lines(exporter, spawn(build("inlined.c", f"-gdwarf-{version}", compiler=compiler)).pid)
    wait_for(lambda: exporter.metrics()("frames_total", source="dwarf"))
    assert exporter.metrics()("debug_info_files_total", outcome="read")


def test_a_job_that_has_ended_and_been_deleted_gets_its_lines(exporter, build, tmp_path):
    program = shutil.copy(build("inlined.c", "-g", "-flto"), tmp_path)
    subprocess.run([program, "300"], check=True)
    os.unlink(program)
    wait_for(lambda: exporter.samples(comm="inlined").share(has_its_lines) > 0.7)
    (supervisor,) = children_of(exporter.pid)

    def holders():
        return [
            pid
            for pid in [exporter.pid, *children_of(supervisor)]
            if str(program) in subprocess.getoutput(f"ls -l /proc/{pid}/fd")
        ]

    wait_for(lambda: not holders(), seconds=130)


def test_rust_has_demangled_inlined_calls(exporter, spawn, tmp_path):
    output("rustc", "-O", "-g", WORKLOADS / "containers.rs", "-o", tmp_path / "containers")
    pid = spawn(tmp_path / "containers").pid
    exporter.wait_for_samples(300, pid=pid)

    def is_inlined_into_churn(sample):
        return any(
            (caller.name, Path(caller.file).name) == ("containers::churn", "containers.rs")
            and callee.address == caller.address
            for callee, caller in zip(sample.frames[:-1], sample.frames[1:], strict=True)
        )

    wait_for(lambda: exporter.samples(pid=pid).share(is_inlined_into_churn) > 0.7)


@pytest.mark.parametrize("where", ["host", "target"])
def test_compressed_debug_files_that_dwz_has_shared(start_exporter, spawn, build, tmp_path, where):
    programs = [build("inlined.c", "-g", f"-Wl,--build-id=0x{n}234abcd") for n in (1, 2)]
    pairs = [split_off_debug_file(program, tmp_path) for program in programs]
    shared = tmp_path / "debug/.dwz/common"
    shared.parent.mkdir()
    output("dwz", "-m", shared, "-M", "/usr/lib/debug/.dwz/common", *(debug for _, debug in pairs))
    stripped, debug = pairs[0]
    output("objcopy", "--compress-debug-sections=zlib", debug)
    assert b"innermost" in shared.read_bytes()
    if where == "host":
        expect_lines(start_exporter(f"--symbols.debug-dir={tmp_path}/debug"), spawn(stripped).pid)
    else:
        script = f"mount -t tmpfs none /mnt && cp -a {tmp_path}/debug /mnt && mount -t overlay none"
        script += f" -o lowerdir=/mnt:/usr/lib /usr/lib && exec {stripped}"
        expect_lines(start_exporter(), spawn("unshare", "--mount", "sh", "-c", script).pid)


def test_readers_have_no_privileges(exporter, spawn, build):
    expect_lines(exporter, spawn(build("inlined.c", "-g")).pid)
    (supervisor,) = children_of(exporter.pid)
    readers = children_of(supervisor)
    for pid in supervisor, *readers:
        status = status_of(pid)
        assert status["Uid"].split() == status["Gid"].split() == ["65534"] * 4
        assert int(status["CapPrm"], 16) == 0 and status["NoNewPrivs"] == "1"
    assert readers and all(status_of(pid)["Seccomp"] == "2" for pid in readers)
    exporter.process.kill()
    wait_for(lambda: not any(Path(f"/proc/{pid}").exists() for pid in (supervisor, *readers)))
    exporter.process.wait()
    exporter.process.returncode = 0


def test_a_late_reader_delays_no_profile_for_long(exporter, spawn, build):
    (supervisor,) = children_of(exporter.pid)
    os.kill(supervisor, signal.SIGSTOP)
    pid = spawn(build("inlined.c", "-g")).pid
    expect_symbols_only(exporter, pid)
    os.kill(supervisor, signal.SIGCONT)
    expect_lines(exporter, pid)


def test_dwarf_that_outgrows_the_cap_leaves_the_symbols(exporter, spawn, build, tmp_path):
    size = READER_CAP_BYTES + (64 << 20)
    packer = zlib.compressobj(1)
    packed = b"".join(packer.compress(bytes(1 << 20)) for _ in range(size >> 20)) + packer.flush()
    (tmp_path / "section").write_bytes(b"ZLIB" + size.to_bytes(8, "big") + packed)
    program = tmp_path / "inlined"
    output("objcopy", f"--add-section=.zdebug_info={tmp_path}/section", build("inlined.c"), program)
    expect_symbols_only(exporter, spawn(program).pid)
    wait_for(lambda: exporter.metrics()("debug_info_files_total", outcome="failed") == 1)
    expect_lines(exporter, spawn(build("inlined.c", "-g")).pid)


def test_damaged_dwarf_costs_no_sample_or_name(exporter, build, tmp_path):
    program = build("inlined.c", "-g")
    sections = re.findall(
        r"\.debug_\w+ +PROGBITS +\w+ (\w+) (\w+)", output("readelf", "-SW", program)
    )
    generator = random.Random(1)
    for number in range(20):
        image = bytearray(program.read_bytes())
        for offset, size in sections:
            for _ in range(3):
                image[int(offset, 16) + generator.randrange(int(size, 16))] = generator.randrange(
                    256
                )
        damaged = tmp_path / f"damaged{number}"
        damaged.write_bytes(image)
        damaged.chmod(0o755)
        subprocess.run([damaged, "30"], check=True)
    samples = exporter.samples(comm=",".join(f"damaged{number}" for number in range(20)))
    samples.expect(lambda sample: {"outer", "main"} <= set(sample.names), share=0.8, least=400)


def test_without_the_child_frames_keep_their_symbols(start_exporter, spawn, build, tmp_path):
    exporter = start_exporter(program=shutil.copy(EXPORTER, tmp_path))
    assert re.search("no source lines: .*pprof_debuginfo: No such file", exporter.log)
    expect_symbols_only(exporter, spawn(build("inlined.c", "-g")).pid)


@pytest.fixture
def cache(cleanup):
    """pytest's own directories are closed to the user who fetches."""
    directory = Path(output("mktemp", "-d").strip())
    cleanup.callback(shutil.rmtree, directory)
    directory.chmod(0o755)
    return f"--symbols.debuginfod-cache={directory}"


def test_debuginfod_is_used_only_when_asked_for(start_exporter, spawn, build, tmp_path, cache):
    """The server listens on every address, so all of this has a network of its own."""
    stripped, _ = split_off_debug_file(build("inlined.c", "-g"), tmp_path)
    with private_network():
        spawn(
            "debuginfod",
            "-d",
            ":memory:",
            "-p",
            "8002",
            "-F",
            tmp_path / "debug",
            env={"PATH": os.environ["PATH"]},
        )
        url = "http://127.0.0.1:8002"
        probe = ["curl", "-sfo/dev/null", f"{url}/buildid/{stripped.name}/debuginfo"]
        wait_for(lambda: not subprocess.run(probe, check=False).returncode)
        unasked = start_exporter(cache, env={**os.environ, "DEBUGINFOD_URLS": url})
        exporter = start_exporter(cache, f"--symbols.debuginfod={url}")
        pid = spawn(stripped).pid
        expect_lines(exporter, pid)
        assert not unasked.wait_for_samples(100, pid=pid).within("outer")
        spawn(build("spinner.c"))
        wait_for(lambda: exporter.metrics()("debug_info_files_total", outcome="missing"))


def test_a_silent_debuginfod_server_is_in_no_ones_way(start_exporter, spawn, build, cache):
    with socket.create_server(("127.0.0.1", 0)) as server:
        exporter = start_exporter(
            cache, f"--symbols.debuginfod=http://127.0.0.1:{server.getsockname()[1]}"
        )
        pid = spawn(build("inlined.c")).pid
        expect_symbols_only(exporter, pid)
        with server.accept()[0]:
            expect_lines(exporter, spawn(build("inlined.c", "-g")).pid)
            exporter.stop()


def random_code_addresses(program, count):
    symbols = re.findall(r"^(\w+) (\w+) [tTW] ", output("nm", "-S", program), re.MULTILINE)
    spans = sorted({(int(start, 16), int(size, 16)) for start, size in symbols})
    generator = random.Random(1)
    chosen = generator.choices(spans, [size for _, size in spans], k=count)
    return [start + generator.randrange(size) for start, size in chosen]


def agreement_with_llvm(program):
    """The outermost name is the symbol's, for us and for LLVM; either may take an alias."""
    addresses = random_code_addresses(program, 10_000)
    text = "".join(f"{address:#x}\n" for address in addresses)
    ours = output(BUILD / "tests/dwarf_probe", program, input=text)
    blocks = [block.splitlines() for block in ours.split("\n\n")[:-1]]
    symbols = [block[0] for block in blocks]
    chains = [[line.split("\t") for line in block[1:]] for block in blocks]
    llvm = [
        "llvm-symbolizer-19",
        "--no-demangle",
        "--no-debuginfod",
        "--output-style=JSON",
        f"--obj={program}",
    ]
    theirs = [json.loads(line)["Symbol"] for line in output(*llvm, input=text).splitlines()]
    aliases = {
        name: start
        for start, name in re.findall(r"^(\w+) . (\S+)", output("nm", program), re.MULTILINE)
    }

    def comparable(chain, outermost):
        places = [
            (os.path.normpath(file) if int(line) else "", int(line)) for _, file, line in chain
        ]
        return [name for name, _, _ in chain[:-1]], places or [("", 0)], aliases.get(outermost)

    differences = []
    for address, chain, symbol, frames in zip(addresses, chains, symbols, theirs, strict=True):
        expected = [(one["FunctionName"], one["FileName"], one["Line"]) for one in frames]
        if comparable(chain, symbol) != comparable(expected, expected[-1][0]):
            differences.append(f"{address:#x}: {symbol} {chain}\n  LLVM: {expected}")
    assert sum(len(chain) > 1 for chain in chains) > 2000, "hardly anything was inlined"
    print(f"{len(differences)} of {len(addresses)} differ")
    return differences


@pytest.mark.parametrize(
    "command",
    [
        "g++ -O2 -gdwarf-5 -std=c++17 templates.cpp",
        "clang++-19 -w -O2 -gdwarf-4 -ffunction-sections -Wl,--gc-sections templates.cpp",
        "rustc -O -g containers.rs",
    ],
    ids=["gcc", "clang", "rustc"],
)
def test_10000_addresses_agree_with_llvm(command, tmp_path):
    output(*command.split(), "-o", tmp_path / "program", cwd=WORKLOADS)
    differences = agreement_with_llvm(tmp_path / "program")
    assert len(differences) <= 10, "\n".join(differences[:5])


def resident_peak_bytes(pid):
    return status_bytes(pid, "VmHWM")


@pytest.mark.parametrize("program", ["clang", "node"])
def test_the_first_profile_of_a_large_binary_is_on_time_and_small(start_exporter, spawn, program):
    command = PROGRAMS["clang"] if program == "clang" else ["node", WORKLOADS / "compiling.js"]
    exporter = start_exporter(hz=97)
    Path(f"/proc/{exporter.pid}/clear_refs").write_text("5")  # forgets the peak of its start
    before = resident_peak_bytes(exporter.pid)
    spawn(*command)
    began = time.monotonic()
    profile = exporter.profile(seconds=3)
    late, grown = time.monotonic() - began - 3, resident_peak_bytes(exporter.pid) - before
    print(f"{late:.3f} s after its end, {grown / (1 << 20):.1f} MiB more")
    large = ("libLLVM", "libclang", "node")
    assert any(
        frame.system_name and any(name in frame.module for name in large)
        for sample in profile.samples
        for frame in sample.frames
    )
    assert grown <= 16 << 20


@pytest.mark.slow
def test_a_gigabyte_of_dwarf_keeps_the_reader_within_its_cap(exporter, spawn, build):
    padding = build("templates.cpp", "-c", "-g", "-Dmain=unused", compiler="g++")
    copies = [padding] * ((1 << 30) // padding.stat().st_size * 4)
    program = build(
        "inlined.c",
        "-g",
        "-B/usr/lib/llvm-19/bin",
        "-fuse-ld=lld",
        "-Wl,-z,muldefs",
        *copies,
        "-lstdc++",
    )
    assert program.stat().st_size > 1 << 30
    expect_lines(exporter, spawn(program).pid)
    peaks = [resident_peak_bytes(pid) for pid in children_of(children_of(exporter.pid)[0])]
    print(f"{program.stat().st_size >> 20} MiB of file, {max(peaks) >> 20} MiB resident at most")
    assert max(peaks) < READER_CAP_BYTES
    program.unlink()
