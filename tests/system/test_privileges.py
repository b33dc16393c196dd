"""What the daemon needs, what it keeps, and what it leaves behind."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import installation
from harness.exporter import Exporter, refusal, wait_for
from harness.paths import ROOT
from harness.users import DAEMON_CAPABILITIES, DAEMON_UID, OTHER_UID, as_user, capabilities_in

AS_DAEMON = as_user(DAEMON_UID, DAEMON_CAPABILITIES)


@pytest.fixture
def program(cleanup):
    return cleanup.enter_context(installation.public_directory()) / "pprof_exporter"


def thread_statuses(pid):
    statuses = []
    for path in Path(f"/proc/{pid}/task").glob("*/status"):
        with contextlib.suppress(OSError):
            statuses.append(path.read_text())
    return statuses


def children_of(pid):
    found = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, check=False)
    return [int(child) for child in found.stdout.split()]


def test_an_ordinary_user_with_the_capabilities_sees_everything(
    start_exporter, spawn, spinner, program
):
    home = program.parent / "home"
    home.mkdir(0o700)
    for path in home, shutil.copy(spinner, home):
        os.chown(path, OTHER_UID, OTHER_UID)
    private = spawn(*as_user(OTHER_UID), home / "spinner").pid
    in_kernel = spawn(*as_user(OTHER_UID), "dd", "if=/dev/urandom", "of=/dev/null").pid
    wait_for(lambda: Path(f"/proc/{private}/comm").read_text() == "spinner\n")
    (home / "spinner").unlink()

    exporter = start_exporter(program=program, wrapper=AS_DAEMON)
    samples = exporter.wait_for_samples(100, pid=private)
    samples.expect(lambda sample: sample.complete and sample.has("main", "a", "b"), 0.95)
    exporter.wait_for_samples(100, pid=in_kernel).expect(lambda s: s.has("vfs_read"), 0.3)
    assert "warning" not in exporter.log


@pytest.mark.parametrize(
    ("wrapper", "flags", "kept"),
    [
        ([], [], DAEMON_CAPABILITIES | {"ipc_lock"}),
        ([], ["--sample.stacks=user"], DAEMON_CAPABILITIES - {"syslog"} | {"ipc_lock"}),
        (as_user(DAEMON_UID, {*DAEMON_CAPABILITIES, "sys_admin", "kill"}), [], DAEMON_CAPABILITIES),
        (
            as_user(
                DAEMON_UID, old_runtime := {"sys_admin", "sys_ptrace", "dac_override", "syslog"}
            ),
            [],
            old_runtime,
        ),
    ],
    ids=["root", "user_stacks", "too_many", "old_runtime"],
)
def test_every_thread_drops_what_it_does_not_need(start_exporter, program, wrapper, flags, kept):
    exporter = start_exporter(*flags, program=program, wrapper=wrapper)
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) > 2:
        kept = kept | {"sys_admin"}
    statuses = thread_statuses(exporter.pid)
    assert len(statuses) >= 3
    for status in statuses:
        assert capabilities_in(status, "Prm") == capabilities_in(status, "Eff") == kept
        assert capabilities_in(status, "Inh") == capabilities_in(status, "Amb") == set()
        assert wrapper or capabilities_in(status, "Bnd") == kept
        assert "NoNewPrivs:\t1" in status
    for child in children_of(exporter.pid):
        status = Path(f"/proc/{child}/status")
        wait_for(lambda status=status: not capabilities_in(status.read_text(), "Prm"))


@pytest.mark.parametrize("missing", sorted(DAEMON_CAPABILITIES))
def test_a_missing_capability_is_named(program, missing):
    wrapper = as_user(DAEMON_UID, DAEMON_CAPABILITIES - {missing})
    status, log = refusal("--web.listen-address=127.0.0.1:0", wrapper=wrapper, program=program)
    assert status == 1 and "AmbientCapabilities=" in log
    assert set(re.findall(r"CAP_\w+", log)) - {"CAP_SYS_ADMIN"} == {f"CAP_{missing.upper()}"}


def test_root_must_be_able_to_become_nobody():
    wrapper = ["setpriv", "--bounding-set=-setuid,-setgid"]
    status, log = refusal("--web.listen-address=127.0.0.1:0", wrapper=wrapper)
    assert status == 1 and re.findall(r"CAP_\w+", log) == ["CAP_SETUID", "CAP_SETGID"]


def test_the_manual_explains_every_capability():
    named = re.findall(r"PRIVILEGE\((CAP_\w+)", (ROOT / "exporter/privileges.c").read_text())
    manual = (ROOT / "docs/security.md").read_text()
    assert named and set(named) <= set(re.findall(r"^\| `(CAP_\w+)`", manual, re.M))


def test_a_crash_dumps_no_core(tmp_path):
    exporter = Exporter(wrapper=["prlimit", "--core=unlimited"], cwd=tmp_path)
    assert re.search(r"core file size +0 +0 ", Path(f"/proc/{exporter.pid}/limits").read_text())
    exporter.process.send_signal(signal.SIGABRT)
    status = os.waitpid(exporter.pid, 0)[1]
    assert os.WTERMSIG(status) == signal.SIGABRT and not os.WCOREDUMP(status)


@pytest.mark.parametrize("path", installation.programs(), ids=lambda path: path.name)
def test_the_executables_are_hardened(path):
    text = subprocess.check_output(["readelf", "-Wld", "--dyn-syms", path], text=True)
    assert re.search(r"Flags: NOW PIE", text) and "GNU_RELRO" in text
    assert re.search(r"GNU_STACK.* RW +0x", text) and not re.search(r"RWE|TEXTREL|R(UN)?PATH", text)
    assert "__stack_chk_fail" in text and re.search(r"__\w+_chk@", text)


def kernel_objects(pid):
    """The IDs of the BPF programs, maps and links that a process has open."""
    found = set()
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(OSError):
            found |= set(re.findall(r"^(prog|map|link)_id:\s+(\d+)", path.read_text(), re.M))
    return found


def exists_in_kernel(kind, number):
    show = ["/usr/sbin/bpftool", kind, "show", "id", number]
    return not subprocess.run(show, capture_output=True, check=False).returncode


def test_killed_it_leaves_nothing_and_restarts_at_once(start_exporter, spawn, spinner):
    pid = spawn(spinner).pid
    killed = Exporter(f"--target.pid={pid}")
    objects, children = kernel_objects(killed.pid), children_of(killed.pid)
    assert {kind for kind, _ in objects} == {"prog", "map", "link"}
    assert all(exists_in_kernel(*one) for one in objects if one[0] != "link")
    with killed.send("/debug/pprof/profile?seconds=100"):
        killed.process.kill()
        killed.process.wait()
        restarted = start_exporter(f"--web.listen-address={killed.address}")
    assert restarted.wait_for_samples(50, pid=pid).within("main", "a", "b")
    wait_for(lambda: not any(exists_in_kernel(*one) for one in objects))
    wait_for(lambda: not any(Path(f"/proc/{child}").exists() for child in children))


def test_stopped_for_ten_seconds_it_counts_its_loss_and_carries_on(
    start_exporter, spawn, build, spinner
):
    exporter = start_exporter("--target.comm=shapes", "--target.comm=spinner")
    waiting = exporter.send("/debug/pprof/profile?seconds=1")
    shapes = build("shapes.c")
    with exporter.paused(), subprocess.Popen([shapes, "depth_900", "5000"]):
        time.sleep(10)
    with waiting:
        assert waiting.recv(4096).startswith(b"HTTP/1.1 200")
    lost = exporter.metrics()("samples_lost_total")
    assert lost > 0

    subprocess.run([spinner, "300"], check=True)
    after = exporter.samples(comm="spinner")
    after.expect(lambda sample: sample.complete and sample.has("main", "a", "b"), 0.9, least=250)
    in_windows, metrics = exporter.samples().total, exporter.metrics()
    assert metrics("samples_taken_total") == in_windows + metrics("samples_lost_total")


DEBIAN = "#1 SMP PREEMPT_DYNAMIC Debian {} (2023-05-08)"


@pytest.mark.parametrize(
    ("release", "version", "is_safe"),
    [
        ("5.18.19", "#1 SMP", True),
        ("5.19.0-46-generic", "#47~22.04.1-Ubuntu SMP", False),
        ("6.0", "#1 SMP", False),
        ("6.1.25-37.47.amzn2023.x86_64", "#1 SMP", False),
        ("6.1.35+", "#1 SMP", False),
        ("6.1.36", "#1 SMP", True),
        ("6.1.0-9-amd64", DEBIAN.format("6.1.27-1"), False),
        ("6.1.0-10-amd64", DEBIAN.format("6.1.37-1"), True),
        ("6.1.0-0.deb11.21-amd64", DEBIAN.format("6.1.90-1~bpo11+1"), True),
        ("6.1.0-rpi7-rpi-v8", DEBIAN.format("1:6.1.63-1+rpt1"), True),
        ("6.2.16", "#1 SMP", False),
        ("6.3.9-arch1-1", "#1 SMP", False),
        ("6.3.10", "#1 SMP", True),
        ("6.4.0", "#1 SMP", True),
        ("6.12.9+deb12-amd64", DEBIAN.format("6.12.9-1"), True),
    ],
)
def test_kernels_that_can_deadlock_are_refused(build, release, version, is_safe):
    """Without capabilities, a kernel that passes ends in the next complaint."""
    preload = build("fake_uname.c", "-shared", "-fPIC")
    options = {
        "env": {"LD_PRELOAD": preload, "KERNEL_RELEASE": release, "KERNEL_VERSION": version},
        "wrapper": [shutil.which("setpriv"), "--bounding-set=-all"],
    }
    address, override = "--web.listen-address=127.0.0.1:0", "--kernel.assume-usercopy-fix"
    status, log = refusal(address, **options)
    assert status == 1 and ("CAP_BPF" in log) == is_safe
    assert is_safe or all(part in log for part in (release, "d319f344561d", override))
    assert "CAP_BPF" in refusal(address, override, **options)[1]
