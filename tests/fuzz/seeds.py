"""The first inputs of each fuzzer. A function is named after its target, and yields bytes."""

import argparse
import inspect
import struct
import subprocess
import tempfile
from pathlib import Path

from harness.paths import ROOT, WORKLOADS

LIBC = "/usr/lib/x86_64-linux-gnu/libc.so.6"


def made_by(*command):
    """The command ends in the option that names its output."""
    with tempfile.TemporaryDirectory() as directory:
        subprocess.run([*command, f"{directory}/seed"], check=True)
        return Path(directory, "seed").read_bytes()


def small_elf(*arguments):
    packed = "-Wl,-z,noseparate-code,-z,norelro,-z,max-page-size=16,-z,common-page-size=16"
    return made_by("gcc", "-nostdlib", packed, *arguments, "-o")


def call_frames():
    """Pairs from the C library: the longest functions of each CIE, signal frames among them."""
    section = made_by("objcopy", "-O", "binary", "-j", ".eh_frame", LIBC)
    functions, at = {}, 0
    while length := struct.unpack_from("<I", section, at)[0]:
        entry = section[at : at + 4 + length]
        if distance := struct.unpack_from("<I", entry, 4)[0]:
            functions[at + 4 - distance].append(entry)
        else:
            functions[at] = [entry]
        at += len(entry)
    for common, *entries in functions.values():
        yield from (common + entry for entry in sorted(entries, key=len)[-20:])


def expression():
    yield bytes.fromhex("77 08 76 00 3f 1a 3b 2a 33 24 22")  # a PLT's frame address
    yield bytes.fromhex("77 a8 01 06")  # a signal frame's
    yield bytes.fromhex("92 07 00 06 23 08")  # a realigned stack's
    yield bytes.fromhex("35 31 28 01 00 39 12 1e 11 79 1b")  # a branch and arithmetic


def elf_file():
    sources = WORKLOADS / "plugin.c", WORKLOADS / "odd_frames.S"
    for flags in "-Wl,--hash-style=gnu,-s", "-Wl,--hash-style=sysv,-s", "-Wl,--no-eh-frame-hdr":
        yield small_elf("-shared", "-fPIC", "-O2", "-D_GNU_SOURCE", flags, *sources)


def go_table():
    for minor in 18, 20:
        yield small_elf("-static", "-s", f"-DMINOR={minor}", ROOT / "tests/fuzz/go_seed.S")


def perf_map():
    yield b"\x80" + b"7f00 40 JS:*spin /srv/a.js:1:14\n7f20 80 Builtin:Add\n7f00 10 stub\n"
    yield b"\x30" + b"0x00007f10 0x00000090 long Spinner.spin(long)\r\n10 0 empty\n20 8 half"


def jitdump():
    def record(kind, time, body):
        return struct.pack("<IIQ", kind, 16 + len(body), time) + body

    def load(time, address, name):
        return record(0, time, struct.pack("<II4Q", 1, 1, address, address, 8, 1) + name + bytes(9))

    move = record(1, 30, struct.pack("<II5Q", 1, 1, 0x9000, 0x7000, 0x9000, 8, 1))
    for flags in 0, 1:
        header = struct.pack("<6I2Q", 0x4A695444, 1, 40, 62, 0, 1, 5, flags)
        records = load(10, 0x7000, b"spin"), record(2, 20, bytes(24)), move, load(1500, 4, b"late")
        yield b"\x80" + header + b"".join(records)


def line_table():
    for _, function in inspect.getmembers(argparse.HelpFormatter, inspect.isfunction):
        code = function.__code__
        for table in code.co_linetable, code.co_lnotab:
            if len(table) >= 16:
                yield struct.pack("<ih", code.co_firstlineno, 2) + table


def cgroup_list():
    container, pod = b"3f2a" * 16, b"0b5c2f1e_77aa_4c1d_9e0f_5d6c7b8a9f00"
    yield b"0::/user.slice/user-1000.slice/user@1000.service/app.slice/_cpu@a.service\n"
    yield b"0::/kubepods.slice/kubepods-pod%s.slice/crio-%s.scope\n" % (pod, container)
    yield b"4:cpu,cpuacct:/docker/%s\n1:name=systemd:/a.service\n0::/\n" % container
    yield b"0::/\n\0/kubepods/pod%s/a.slice:cri-containerd:%s" % (pod, container)


def query():
    for text in [
        "seconds=1m30s&cursor=a&root=service&budget=off&unlisted=pod",
        "last=1.5h&format=folded&interpreter=show&unresolved=address",
        "from=-20m&until=now&timeline=1&service=a\\,b,,c\\\\&pid=1,2",
        "from=1000.123456789&until=2001-01-02T14:30:00.5 01:00&team=",
        "by=service, uid&step=10s&top=5&keep=on",
    ]:
        yield text.replace("&", "\0").replace("=", "\0").encode()
