"""Flags, start-up errors, and the manual's account of flags and metrics."""

import re
import subprocess

import pytest

from harness.paths import EXPORTER, ROOT


def run(*flags, wrapper=()):
    command = [*wrapper, EXPORTER, *flags]
    return subprocess.run(command, capture_output=True, text=True, timeout=20, check=False)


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
        "--web.allow-unauthenticated=false",
        "stray",
    ],
)
def test_a_bad_flag_exits_2_and_is_named(flag):
    result = run(flag)
    assert result.returncode == 2
    assert flag.split("=")[0] in result.stderr and result.stderr.count("\n") == 1


def test_version():
    assert re.fullmatch(r"pprof_exporter \d+\.\d+\.\d+\n", run("--version").stdout)


@pytest.mark.parametrize(
    ("wrapper", "remedy"),
    [
        (["setpriv", "--bounding-set=-all"], "CAP_BPF and CAP_PERFMON"),
        (["unshare", "--pid", "--fork"], "--mount-proc"),
        (["unshare", "-m", "sh", "-c", 'mount -t tmpfs x /sys/kernel/btf; "$@"', "sh"], "BTF"),
    ],
)
def test_what_is_missing_exits_1_and_is_named(wrapper, remedy):
    result = run("--web.listen-address=127.0.0.1:0", wrapper=wrapper)
    assert result.returncode == 1 and remedy in result.stderr


def test_a_port_in_use(exporter):
    result = run(f"--web.listen-address={exporter.address}")
    assert result.returncode == 1 and f"{exporter.address}: Address already in use" in result.stderr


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
    flags = set(re.findall(r"^ +(?:-h, )?(--[\w.-]+)", run("--help").stdout, re.MULTILINE))
    assert flags == documented("flags.md", r"^\| `(--[\w.-]+)")


def test_the_manual_lists_every_metric_and_reason(exporter):
    text = exporter.get("/metrics").body.decode()
    exported = set(re.findall(r"^# TYPE pprof_exporter_(\w+)", text, re.MULTILINE))
    exported |= set(re.findall(r'reason="(\w+)"', text))
    assert exported == documented("metrics.md", r"^\| `(\w+)`")
