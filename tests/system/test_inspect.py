"""`pprof_exporter inspect`, under the sanitizers."""

import re
import subprocess
import time

import pytest

from harness.apt import output
from harness.interpreters import DEBIAN
from harness.paths import SANITIZED_BUILD

INSPECT = SANITIZED_BUILD / "pprof_exporter", "inspect"


def test_a_process(spawn):
    pid = spawn(DEBIAN, "-c", "import time; time.sleep(100)").pid
    time.sleep(0.2)
    modules = dict(re.findall(r"^(\S+)\n((?:  .*\n)+)", output(*INSPECT, str(pid)), re.MULTILINE))
    python, libc = modules[str(DEBIAN)], modules["/usr/lib/x86_64-linux-gnu/libc.so.6"]
    assert "dynamically linked program" in python and "CPython 3.11" in python
    assert re.search(r"build ID  (\w+)", python)[1] in output("readelf", "-n", DEBIAN)
    assert "shared library" in libc and float(re.search(r"unwinding ([\d.]+)%", libc)[1]) > 99
    assert "[vdso]" in modules and "[jit]" not in "".join(modules)


def test_it_says_what_to_change(build):
    sound = output(*INSPECT, build("shapes.c"))
    assert "symbol table" in sound and "to do" not in sound
    report = output(*INSPECT, build("shapes.c", "-s", "-fno-asynchronous-unwind-tables"))
    assert "do not strip it" in report and "-fasynchronous-unwind-tables" in report


@pytest.mark.parametrize("live", [False, True])
def test_symbols_both_ways(spawn, build, live):
    program = build("mangled.cpp", "-no-pie", compiler="g++")
    target = str(spawn(program).pid if live else program)
    time.sleep(0.1)
    address, name, _, path = output(*INSPECT, target, "--symbol", "Ring<.*>::spin").split()
    assert (name, path) == ("shape::Ring<double>::spin", str(program))
    linked = re.search(r"(\w+) W _ZN5shape4Ring", output("nm", program))[1]
    assert int(address, 16) == int(linked, 16) - (0 if live else 0x400000)
    report = output(*INSPECT, target, "--address", str(int(address, 16) + 1))
    assert f"function  {name}\n  caller    by rule\n" in report


def test_an_address_without_a_rule(build):
    program = build("bare.S", "-nostdlib", "-static")
    address = output(*INSPECT, program, "--symbol=^spin$").split()[0]
    assert "fails with chunk_not_found" in output(*INSPECT, program, f"--address={address}")


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        ([], 2, "give one PID or file"),
        (["/bin/ls", "--address=1f"], 2, "--address: '1f'"),
        (["/bin/ls", "--symbol=("], 2, "--symbol: "),
        (["/bin/ls", "--symbol=no such name"], 1, "no function matches"),
        (["/bin/ls", "--address=0xffffffff"], 1, "no code at"),
        (["/nonexistent"], 1, "No such file"),
        (["/dev/null"], 1, "not a regular file"),
        (["4000000"], 1, "process 4000000"),
    ],
)
def test_bad_requests(arguments, status, complaint):
    result = subprocess.run([*INSPECT, *arguments], capture_output=True, text=True, check=False)
    assert result.returncode == status and complaint in result.stderr
    assert result.stderr.count("\n") == 1
