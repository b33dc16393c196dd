"""Who may ask: local users, tokens, TLS, Unix sockets and sockets that systemd passes."""

import base64
import os
import re
import socket
import subprocess
import sys

import pytest

from harness.certificates import make_certificate
from harness.exporter import Exporter, refusal, wait_for
from harness.installation import public_directory
from harness.paths import EXPORTER, SANITIZED_BUILD
from harness.users import OTHER_UID, THIRD_UID, as_user

PROFILE = "/debug/pprof/profile"
PRIVATE = PROFILE, "/debug/processes", "/debug/timeline", "/sd?cursor=a"
TOKEN = "s3cret:with+signs=="
STRANGER = as_user(OTHER_UID)
REFUSED = 0  # by curl's account, when it cannot connect


def status_for(user, url, *options):
    curl = ["curl", "-sgo/dev/null", "-w%{http_code}", "--noproxy", "*", *options, url]
    return int(subprocess.run([*user, *curl], stdout=subprocess.PIPE, check=False).stdout)


@pytest.fixture
def public(cleanup):
    return cleanup.enter_context(public_directory())


@pytest.fixture
def token_flag(tmp_path):
    (tmp_path / "token").write_text(TOKEN + "\n")
    return f"--web.bearer-token-file={tmp_path}/token"


@pytest.mark.parametrize("address", ["127.0.0.1:0", "[::1]:0"])
def test_other_users_see_metrics_but_no_stacks(start_exporter, address):
    url = start_exporter(f"--web.listen-address={address}").url
    assert status_for([], url + PROFILE) == 200
    assert [status_for(STRANGER, url + path) for path in PRIVATE] == [403] * len(PRIVATE)
    assert status_for(STRANGER, url + "/metrics") == 200


def test_the_user_behind_sudo_sees_stacks(start_exporter):
    url = start_exporter(env={"SUDO_UID": str(OTHER_UID)}).url + PROFILE
    assert [status_for(as_user(uid), url) for uid in (OTHER_UID, THIRD_UID)] == [200, 403]


def test_foreign_host_names_are_refused(exporter):
    reply = exporter.get(PROFILE, headers={"Host": "rebound.example:6464"})
    assert reply.status == 403 and b"--web.bearer-token-file" in reply.body
    assert exporter.get(PROFILE, headers={"Host": "localhost:6464"}).status == 200


def test_anyone_sees_stacks_when_that_is_asked_for(start_exporter):
    assert status_for(STRANGER, start_exporter("--web.allow-unauthenticated").url + PROFILE) == 200


def basic(pair):
    return "Basic " + base64.b64encode(pair.encode()).decode()


def test_a_token_guards_all_but_the_health_checks(start_exporter, token_flag):
    flags = token_flag, "--web.allow-unauthenticated", "--log.level=debug"
    exporter = start_exporter(*flags, program=SANITIZED_BUILD / "pprof_exporter")
    for path in *PRIVATE, "/", "/metrics", "/nowhere":
        reply = exporter.get(path, headers={})
        assert reply.status == 401 and b"--web.bearer-token-file" in reply.body
        assert {c.split()[0] for c in reply.headers.get_all("WWW-Authenticate")} == {
            "Basic",
            "Bearer",
        }
    for path in "/-/healthy", "/-/ready":
        assert exporter.get(path, headers={}).status == 200

    def status(authorization):
        return exporter.get(PROFILE, headers={"Authorization": authorization}).status

    right = [f"Bearer {TOKEN}", f"bearer  {TOKEN} ", basic(f":{TOKEN}"), basic(f"ann:{TOKEN}")]
    wrong = [
        *("", "Bearer", "Bearer ", "Basic", "Basic =", "Basic \xff*", TOKEN, f"Digest {TOKEN}"),
        *(f"Bearer {text}" for text in (TOKEN[:-1], TOKEN + "x", TOKEN.upper())),
        *map(basic, (":", TOKEN, f"{TOKEN}:", f":{TOKEN}\0", f":{TOKEN[:-1]}")),
    ]
    assert [status(one) for one in right] == [200] * len(right)
    assert [status(one) for one in wrong] == [401] * len(wrong)
    assert exporter.metrics()("http_requests_total", path=PROFILE, code="401") == len(wrong) + 1

    by_name = ["-HHost: node7.example", "--anyauth", f"-ux:{TOKEN}"]
    assert status_for(STRANGER, exporter.url + PROFILE, *by_name) == 200
    assert TOKEN not in exporter.log


@pytest.mark.parametrize(
    "saved",
    [
        TOKEN.encode(),
        f"{TOKEN}\r\n".encode(),
        f"\n  {TOKEN} \t\n\n".encode(),
        f"{TOKEN}\r\n".encode("utf-8-sig"),
        f"{TOKEN}\r\n".encode("utf-16"),
    ],
    ids=["bare", "crlf", "spaces", "bom", "powershell"],
)
def test_a_token_is_read_as_people_save_it(start_exporter, tmp_path, saved):
    (tmp_path / "token").write_bytes(saved)
    exporter = start_exporter("--web.bearer-token-file", str(tmp_path / "token"))
    assert exporter.get(PROFILE, headers={"Authorization": f"Bearer {TOKEN}"}).status == 200


@pytest.mark.parametrize(
    ("saved", "complaint"),
    [
        (b"", "is empty"),
        (b"\xef\xbb\xbf \r\n", "is empty"),
        (b"s3cret\nother\n", "has more than one line"),
        (b"s3cret\0x", "is not text"),
        (b"s3cret\x8f", "is not text"),
        (b"s3cret\x1bx", "holds a control character"),
        ("/dev/zero", "is larger than 8192 bytes"),
        ("/nonexistent", "No such file"),
        ("/", "Is a directory"),
    ],
)
def test_a_bad_token_file_is_named_and_not_quoted(tmp_path, saved, complaint):
    path = saved
    if isinstance(saved, bytes):
        (path := tmp_path / "token").write_bytes(saved)
    status, log = refusal(f"--web.bearer-token-file={path}")
    assert status == 2 and complaint in log and str(path) in log and "s3cret" not in log


def new_tls_flags(path):
    return f"--web.tls-cert-file={make_certificate(path)}", f"--web.tls-key-file={path}.key"


@pytest.fixture(scope="module")
def tls_flags(tmp_path_factory):
    return new_tls_flags(tmp_path_factory.mktemp("tls") / "server")


def test_tls_is_1_2_or_later(start_exporter, tls_flags, token_flag, tmp_path):
    exporter = start_exporter(*tls_flags, token_flag)
    assert exporter.url.startswith("https://") and exporter.profile(seconds=0.1).duration

    def shakes_hands(version, ciphers="ALL"):
        client = ["openssl", "s_client", "-connect", exporter.address, version]
        command = [*client, "-cipher", f"{ciphers}:@SECLEVEL=0"]
        return not subprocess.run(command, input=b"", capture_output=True, check=False).returncode

    versions = "-tls1", "-tls1_1", "-tls1_2", "-tls1_3"
    assert [shakes_hands(version) for version in versions] == [False, False, True, True]
    assert not shakes_hands("-tls1_2", "kRSA") and not shakes_hands("-tls1_2", "SHA1")
    assert status_for([], f"http://{exporter.address}/-/healthy") == REFUSED

    pprof = ["go", "tool", "pprof", "-raw", f"https+insecure://x:{TOKEN}@{exporter.address}"]
    environment = {**os.environ, "PPROF_TMPDIR": str(tmp_path)}
    assert b"PeriodType: cpu" in subprocess.check_output(pprof, env=environment)


def test_a_bad_certificate_is_refused_at_the_start(tls_flags, tmp_path):
    certificate, key = tls_flags
    other_key = new_tls_flags(tmp_path / "other")[1]
    for flags, complaint in {
        (certificate,): "give both",
        (key,): "give both",
        (certificate, other_key): "do not match",
        (certificate, "--web.tls-key-file=/dev/null"): "both PEM",
        (certificate, "--web.tls-key-file=/nonexistent"): "No such file",
    }.items():
        status, log = refusal(*flags)
        assert status == 2 and complaint in log and "--web.tls-key-file" in log


def test_a_token_opens_an_address_that_is_not_loopback(token_flag):
    script = f"""
        ip link set lo up; ip address add 192.0.2.1/32 dev lo
        {EXPORTER} --web.listen-address=:6464 {token_flag} &
        ask() {{ curl -so/dev/null -w'%{{http_code}} ' --noproxy '*' "$@"; }}
        for try in $(seq 200); do ask 192.0.2.1:6464/-/ready >/dev/null && break; sleep 0.1; done
        ask 192.0.2.1:6464{PROFILE}; ask --oauth2-bearer {TOKEN} 192.0.2.1:6464{PROFILE}
        kill $!; wait $!"""
    assert subprocess.check_output(["unshare", "--net", "sh", "-ec", script]) == b"401 200 "


def test_a_unix_socket_is_for_its_group(start_exporter, public):
    path = public / "socket"
    exporter = start_exporter(f"--web.listen-address=unix:{path}", "--web.socket-group=users")
    assert (path.stat().st_mode & 0o777, path.group()) == (0o660, "users")
    request = f"http://any.name{PROFILE}", "--unix-socket", path
    assert status_for(as_user(OTHER_UID, groups=[path.stat().st_gid]), *request) == 200
    assert status_for(STRANGER, *request) == REFUSED
    exporter.stop()
    assert not path.exists()


def test_only_a_stale_socket_is_replaced(start_exporter, public):
    path = public / "socket"
    flag = f"--web.listen-address=unix:{path}"
    path.write_text("precious")
    assert refusal(flag)[0] == 1 and path.read_text() == "precious"
    path.unlink()

    killed = Exporter(flag)
    killed.process.kill()
    killed.process.wait()
    assert path.is_socket()
    exporter = start_exporter(flag)
    status, log = refusal(flag)
    assert status == 1 and "Address already in use" in log
    assert exporter.get("/-/healthy").status == 200


def activate(*addresses):
    """A prefix that does what a socket unit does."""
    return ["systemd-socket-activate", *(f"--listen={address}" for address in addresses)]


def test_the_request_that_activates_it_is_answered(spawn, public):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    path = public / "socket"
    daemon = spawn(*activate(address, path), EXPORTER, "--web.systemd-socket")
    wait_for(path.exists)
    path.chmod(0o666)  # as a socket unit does by default
    assert status_for([], f"http://{address}{PROFILE}") == 200
    assert status_for(STRANGER, f"http://{address}{PROFILE}") == 403
    by_path = f"http://localhost{PROFILE}", "--unix-socket", path
    assert [status_for(user, *by_path) for user in ([], STRANGER)] == [200, 403]
    listening = subprocess.check_output(["ss", "-Hltnp"], text=True)
    assert len(re.findall(rf'"pprof_exporter",pid={daemon.pid},', listening)) == 1
    daemon.terminate()
    assert daemon.wait(20) == 0 and path.is_socket()


PASS_SOCKET = """
import os, socket, sys
passed = {}
os.set_inheritable(passed.fileno(), True)
os.execve(sys.argv[1], sys.argv[1:], {{"LISTEN_FDS": "1", "LISTEN_PID": str({})}})
"""


@pytest.mark.parametrize(
    ("passed", "pid", "complaint"),
    [
        ("socket.create_server(('', 6464))", "os.getpid()", "0.0.0.0:6464 would show"),
        ("socket.create_server(('', 6464))", "os.getppid()", "no socket was passed"),
        ("socket.socket(type=socket.SOCK_DGRAM)", "os.getpid()", "ListenStream="),
    ],
)
def test_an_unfit_activated_socket_is_refused(passed, pid, complaint):
    wrapper = ["unshare", "--net", sys.executable, "-c", PASS_SOCKET.format(passed, pid)]
    status, log = refusal("--web.systemd-socket", wrapper=wrapper)
    assert status == 2 and "--web.systemd-socket" in log and complaint in log
