"""Flags, start-up errors, and the manual's account of flags and metrics."""

import re
import subprocess

import pytest

from harness.exporter import refusal
from harness.paths import EXPORTER, ROOT


def output_of(flag):
    return subprocess.check_output([EXPORTER, flag], text=True)


@pytest.mark.parametrize(
    "flag",
    [
        "--no-such-flag",
        "--sample.frequency",
        "--sample.frequency=0",
        "--sample.frequency=1001",
        "--sample.frequency=fast",
        "--sample.stacks=",
        "--sample.stacks=user,both",
        "--sample.labels=pid",
        "--target.pid=-1",
        "--target.pid=4000000",
        "--target.cgroup=/tmp",
        "--target.comm=",
        "--history.retention=soon",
        "--memory.limit=1MiB",
        "--log.level=loud",
        "--symbols.debug-dir=/nonexistent",
        "--web.listen-address=6464",
        "--web.listen-address=127.0.0.1:65536",
        "--web.listen-address=:6464",
        "--web.listen-address=0.0.0.0:6464",
        "--web.listen-address=unix:",
        "--web.listen-address=unix:/" + "x" * 107,
        "--web.socket-group=no-such-group",
        "--web.systemd-socket",
        "--web.timeout=10ms",
        "--web.allow-unauthenticated=false",
        "stray",
    ],
)
def test_a_bad_flag_exits_2_and_is_named(flag):
    status, log = refusal(flag)
    assert status == 2 and flag.split("=")[0] in log and log.count("\n") == 1


def test_version():
    assert re.fullmatch(r"pprof_exporter \d+\.\d+\.\d+\n", output_of("--version"))


@pytest.mark.parametrize(
    ("wrapper", "remedy"),
    [
        (["setpriv", "--bounding-set=-all"], "Run as root"),
        (["unshare", "--pid", "--fork"], "--mount-proc"),
        (["unshare", "-m", "sh", "-c", 'mount -t tmpfs x /sys/kernel/btf; "$@"', "sh"], "BTF"),
    ],
)
def test_what_is_missing_exits_1_and_is_named(wrapper, remedy):
    status, log = refusal("--web.listen-address=127.0.0.1:0", wrapper=wrapper)
    assert status == 1 and remedy in log


def test_a_port_in_use(exporter):
    status, log = refusal(f"--web.listen-address={exporter.address}")
    assert status == 1 and f"{exporter.address}: Address already in use" in log


def test_the_defaults():
    """In a network namespace, so that the default port is free."""
    script = f"""
        ip link set lo up; {EXPORTER} &
        curl -s --retry 50 --retry-connrefused --retry-delay 1 127.0.0.1:6464/-/ready
        ss -Hltn; kill $!; wait $!"""
    output = subprocess.check_output(["unshare", "--net", "sh", "-ec", script], text=True)
    assert "sampling" in output and re.findall(r"\S+:6464", output) == ["127.0.0.1:6464"]


def documented(page, pattern):
    return set(re.findall(pattern, (ROOT / "docs" / page).read_text(), re.MULTILINE))


def test_the_manual_lists_every_flag():
    flags = set(re.findall(r"^ +(?:-h, )?(--[\w.-]+)", output_of("--help"), re.MULTILINE))
    assert flags == documented("flags.md", r"^\| `(--[\w.-]+)")


def test_the_manual_lists_every_metric_and_reason(exporter):
    text = exporter.get("/metrics").body.decode()
    exported = set(re.findall(r"^# TYPE pprof_exporter_(\w+)", text, re.MULTILINE))
    exported |= set(re.findall(r'reason="(\w+)"', text))
    assert exported == documented("metrics.md", r"^\| `(\w+)`")
