"""The Debian package in a clean system and under systemd, and the container image."""

import os
import re
import shutil
from pathlib import Path

import pytest

from harness import manifests
from harness.apt import output
from harness.cgroups import inside, new_cgroup
from harness.debian_root import boot, minimal_debian, unpack_debian, within
from harness.exporter import wait_for
from harness.installation import public_directory
from harness.paths import ROOT
from harness.profile import Profile, Samples
from harness.users import DAEMON_CAPABILITIES, OTHER_UID, as_user, capabilities_in

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3600)]

TOKEN = "/etc/pprof_exporter/token"
PROGRAMS = "pprof_exporter", "pprof_debuginfo", "pprof_forward"


def expect_whole_stacks(samples):
    samples.expect(lambda sample: sample.complete and sample.has("main", "a", "b"), share=0.9)
    assert {sample.labels["uid"] for sample in samples} == {OTHER_UID}
    assert any(frame.file.endswith("spinner.c") for one in samples for frame in one.frames)


@pytest.fixture(scope="module", autouse=True)
def tools():
    """Only these tests need them."""
    wanted = "buildah", "e2fsprogs", "man-db", "mmdebstrap"
    output("apt-get", "install", "-qq", "--no-install-recommends", "--no-upgrade", *wanted)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A clean Debian with systemd, in which the package has been installed."""
    root, built = tmp_path_factory.mktemp("debian"), tmp_path_factory.mktemp("package")
    output(ROOT / "contrib/debian/build", built)
    unpack_debian(root)
    shutil.copy(next(built.glob("pprof-exporter_*.deb")), root / "package.deb")
    install = "apt-get update -qq; apt-get install -qq --no-install-recommends"
    output(*within(root), "sh", "-ec", f"{install} dbus systemd-sysv /package.deb")
    yield root
    shutil.rmtree(root)


def test_the_package_installs_and_profiles(root, start_exporter, spawn, build):
    token = root / TOKEN.lstrip("/")
    assert re.fullmatch(r"[0-9a-f]{64}\n", token.read_text())
    assert (token.stat().st_mode & 0o777, token.stat().st_uid) == (0o600, 0)
    assert all(os.access(root / "usr/bin" / name, os.X_OK) for name in PROGRAMS)
    for name in "pprof_exporter", "pprof_forward":
        page = output("man", "-l", root / f"usr/share/man/man1/{name}.1.gz")
        flags = re.findall(r"--[\w.-]*\w", output(*within(root), name, "--help"))
        assert len(flags) > 10 and all(flag in page for flag in flags)

    shutil.copy(build("spinner.c", "-g"), root / "usr/bin")
    exporter = start_exporter(
        "--web.bearer-token-file", TOKEN, program="pprof_exporter", wrapper=within(root)
    )
    exporter.headers = {"Authorization": f"Bearer {token.read_text().strip()}"}
    pid = spawn(*within(root), *as_user(OTHER_UID), "spinner").pid
    expect_whole_stacks(exporter.wait_for_samples(200, pid=pid, comm="spinner"))


BY_HAND = " ".join(
    [*as_user(OTHER_UID, DAEMON_CAPABILITIES), "pprof_exporter", "--web.listen-address=127.0.0.1:0"]
)
UNDER_SYSTEMD = f"""
get() {{ busybox wget -qO- "http://x:$(cat {TOKEN})@127.0.0.1:6464$1"; }}
spin() {{ systemd-run --wait --uid=other -p PrivateTmp=yes --unit=$1 $2 /home/other/spinner 3000; }}
look() {{
    get /-/ready
    cat /proc/$(systemctl show -P MainPID pprof_exporter)/status >$1.status
    echo 0 >/sys/devices/system/cpu/cpu1/online; echo 1 >/sys/devices/system/cpu/cpu1/online
    sleep 11
    spin $1 -pCPUAffinity=1
    get "/debug/pprof/profile?last=1h&service=$1&comm=spinner" >$1.pprof
}}
useradd -m -u {OTHER_UID} other; chmod 700 /home/other; install -o other -m 700 /spinner /home/other

systemctl is-active pprof_exporter >states
systemctl is-active pprof_forward >>states || :
busybox wget -qO- http://127.0.0.1:6464/metrics 2>refusal || :
timeout 60 {BY_HAND} 2>restricted || :
look default
get '/debug/pprof/profile?last=1h' >host.pprof

sed -i 's|""|"--to-dir=/var/lib/pprof_forward --interval=1s"|' /etc/default/pprof_forward
systemctl start pprof_forward
echo 2 >/proc/sys/kernel/perf_event_paranoid
cp {TOKEN} before.token; dpkg -i /package.deb; cp {TOKEN} upgraded.token
prlimit --memlock=65536 timeout 15 {BY_HAND} 2>locked || :
look relaxed
ls /var/lib/pprof_forward/ >forwarded
systemctl stop pprof_forward pprof_exporter.socket pprof_exporter
systemctl show -P Result -P NRestarts pprof_exporter >>states
systemd-analyze security pprof_exporter | tail -n 1

systemctl start pprof_exporter
edits=/run/systemd/system/pprof_exporter.socket.d; mkdir $edits
printf '[Socket]\\nListenStream=\\nListenStream=6464\\n' >$edits/override.conf
systemctl daemon-reload; systemctl restart pprof_exporter.socket
get /-/ready; busybox netstat -ltn >listening
systemctl kill --signal=KILL pprof_exporter; sleep 1; get /-/ready

dpkg --purge pprof-exporter; test ! -e /etc/pprof_exporter
dpkg -i /package.deb; get /metrics >/dev/null; cp {TOKEN} fresh.token
"""


@pytest.mark.parametrize("version", ["5.10", "6.1", "6.12"])
def test_the_unit_under_systemd(root, version, build, tmp_path):
    shutil.copy(build("spinner.c", "-g"), root / "spinner")
    shutil.copy(shutil.which("busybox"), root / "usr/bin")
    results = boot(root, version, UNDER_SYSTEMD, tmp_path)

    def text(name):
        return (results / name).read_text(errors="replace")

    daemons_log = re.findall(r"pprof_\w+\[\d+\]: .*", text("journal"))
    print(text("script.log"), *daemons_log, sep="\n")
    assert text("before.token") == text("upgraded.token") != text("fresh.token")
    assert text("states").split() == ["active", "inactive", "success", "0"]
    assert re.search("missing CAP_SYS_ADMIN .*perf_event_paranoid", text("restricted"))
    assert ("CAP_SYS_RESOURCE" in text("locked")) == (version == "5.10")
    assert ":::6464" in text("listening")
    assert "401" in text("refusal") and ".pb.gz" in text("forwarded")
    assert not [line for line in daemons_log if re.search("pprof_exporter: (warning|error)", line)]

    for name, extra in {"default": {"sys_admin"}, "relaxed": set()}.items():
        status = text(f"{name}.status")
        assert capabilities_in(status, "Prm") == DAEMON_CAPABILITIES | extra
        assert "Uid:\t0" not in status and "Seccomp:\t2" in status
        samples = Profile((results / f"{name}.pprof").read_bytes()).samples
        expect_whole_stacks(samples)
    assert Profile((results / "host.pprof").read_bytes()).samples.within("do_syscall_64")


@pytest.fixture
def image(tmp_path):
    """The root directory of contrib/Containerfile's image, built on a base of our own."""
    storage = [f"--root={tmp_path}/images", f"--runroot={tmp_path}/run", "--storage-driver=vfs"]

    def buildah(*arguments):
        return output("buildah", *storage, *arguments).strip()

    base = buildah("from", "scratch")
    buildah("add", base, minimal_debian(), "/")
    buildah("commit", "--rm", base, "localhost/base")
    buildah(
        *("build", "--isolation=chroot", "--pull-never", "--build-arg=BASE=localhost/base"),
        *("--tag=localhost/image", f"--file={ROOT}/contrib/Containerfile", ROOT),
    )
    yield Path(buildah("mount", buildah("from", "--pull-never", "localhost/image")))
    shutil.rmtree(tmp_path / "images")


def test_the_image_runs_as_the_forwarding_pod_would(image, cleanup, spawn, build, tmp_path):
    """With the manifest's commands, users and capabilities, but a directory in place of Parca."""
    token = image / TOKEN.lstrip("/")
    assert not token.exists()
    pod = manifests.pod_of(manifests.render("forward", tmp_path))
    (secret,) = (volume["secret"] for volume in pod["volumes"] if "secret" in volume)
    token.write_text(manifests.TOKEN)
    token.chmod(secret["defaultMode"])
    os.chown(token, 0, pod["securityContext"]["fsGroup"])
    (image / "state").mkdir()

    network = spawn("unshare", "--net", "sh", "-c", "ip link set lo up; exec sleep 3600").pid
    wait_for(lambda: Path(f"/proc/{network}/comm").read_text() == "sleep\n")
    cgroups = cleanup.enter_context(new_cgroup())
    for name in "pod", "shop.service":
        (cgroups / name).mkdir()
    mounts = 'mount -t tmpfs state /state; mount -o remount,bind,ro /; exec "$@"'
    sandbox = ["nsenter", f"--net=/proc/{network}/ns/net", "unshare", "--cgroup", *within(image)]
    started = {}
    for container in pod["containers"]:
        command = " ".join([*container.get("command", ["pprof_exporter"]), *container["args"]])
        command = re.sub(r"--to-parca=\S+ --state-dir", "--interval=2s --to-dir", command)
        command = [
            *manifests.confined_like(container, pod),
            *command.replace("$(NODE_NAME)", "node7").split(),
        ]
        command = inside(cgroups / "pod", [*sandbox, "sh", "-ec", mounts, "sh", *command])
        started[container["name"]] = spawn(*command, stderr=None).pid

    program = shutil.copy(build("spinner.c", "-g"), cleanup.enter_context(public_directory()))
    spawn(*inside(cgroups / "shop.service", [*as_user(OTHER_UID), program]))

    def forwarded():
        files = Path(f"/proc/{started['forward']}/root/state").rglob("*.pb.gz")
        samples = Samples(one for file in files for one in Profile(file.read_bytes()).samples)
        samples = samples.where(lambda sample: sample.labels.get("comm") == "spinner")
        return samples.total >= 60 and samples

    samples = wait_for(forwarded, seconds=120)
    expect_whole_stacks(samples)
    assert {(one.labels["service"], one.labels["node"]) for one in samples} == {("shop", "node7")}
