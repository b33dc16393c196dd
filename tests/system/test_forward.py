"""pprof_forward, between the real exporter and a directory or a stand-in for a store."""

import base64
import itertools
import os
import random
import shutil
import socket
import ssl
import stat
import subprocess
import threading
import time
from collections import Counter

import pytest

from harness.apt import output
from harness.certificates import make_certificate
from harness.exporter import wait_for
from harness.forwarding import FORWARDER, Forwarder, MockStore
from harness.paths import SANITIZED_BUILD
from harness.profile import Profile
from harness.services import run_as

ONLY_SPINNERS = "--target.comm=spinner"
INTERVAL = 0.2


@pytest.fixture
def exporter(start_exporter):
    return start_exporter(ONLY_SPINNERS)


@pytest.fixture
def store(cleanup):
    store = MockStore()
    cleanup.callback(store.stop)
    return store


@pytest.fixture
def forward(cleanup, tmp_path):
    """Each runs under the sanitizers, and must stop cleanly."""

    def start(exporter, *flags, env=()):
        forwarder = Forwarder(
            f"--from={exporter.url}",
            f"--interval={INTERVAL}",
            f"--state-dir={tmp_path}/state",
            *flags,
            program=SANITIZED_BUILD / "pprof_forward",
            env={**os.environ, **dict(env)},
        )
        cleanup.callback(forwarder.stop)
        return forwarder

    return start


@pytest.fixture
def work(spinner):
    def run(exporter, *services, ms=30):
        for service in services:
            run_as(exporter, service, spinner, str(ms))

    return run


def counts(*profiles):
    found = Counter()
    for sample in itertools.chain.from_iterable(profile.samples for profile in profiles):
        found[sample.labels.get("service"), sample.labels["pid"]] += sample.count
    return found


def held_by(exporter, **filters):
    return counts(exporter.profile(last="1h", **filters))


def pushed(store):
    return [push.profile for push in store.pushes]


def files_in(directory):
    return sorted(directory.glob("*.pb.gz"))


def written(directory):
    return [Profile(path.read_bytes()) for path in files_in(directory)]


def expect_exactly(expected, read, forwarder):
    """Every sample arrives, and by the time that the forwarder has stopped, none has come twice."""
    assert expected
    try:
        wait_for(lambda: counts(*read()).total() >= expected.total(), 60)
    except AssertionError:
        pytest.fail(f"{expected - counts(*read())} never came:\n{forwarder.log}")
    forwarder.stop()
    assert counts(*read()) == expected, forwarder.log


def test_it_links_nothing_of_the_daemon():
    libraries = output("ldd", FORWARDER)
    assert "libcurl" in libraries and "libbpf" not in libraries and "microhttpd" not in libraries


@pytest.mark.parametrize(
    ("flag", "path"),
    [("--to-parca", "/api/profiles/writeraw"), ("--to-pyroscope", "/push.v1.PusherService/Push")],
)
def test_each_service_is_pushed_under_its_labels(flag, path, start_exporter, store, forward, work):
    exporter = start_exporter(ONLY_SPINNERS, "--label=node=n1", "--label=zone=a")
    odd = 'a,b\\ &c=é"%41\n'
    work(exporter, "shop", odd)
    forwarder = forward(exporter, f"{flag}={store.url}/prefix/", "--label=zone=b", "--label=k=v=w")
    work(exporter, "shop", odd)
    expect_exactly(held_by(exporter), lambda: pushed(store), forwarder)
    assert {"shop", odd} <= {push.labels["service_name"] for push in store.pushes}
    for push in store.pushes:
        (service,) = {sample.labels["service"] for sample in push.profile.samples}
        assert push.path == "/prefix" + path
        assert push.labels == {
            **{"__name__": "process_cpu", "service_name": service, "service": service},
            **{"instance": "n1", "node": "n1", "zone": "b", "k": "v=w"},
        }


def test_the_whole_host_is_one_series(exporter, store, forward, work):
    work(exporter, "one", "two")
    forwarder = forward(exporter, f"--to-pyroscope={store.url}", "--by=")
    expect_exactly(held_by(exporter), lambda: pushed(store), forwarder)
    labels = {"__name__": "process_cpu", "service_name": "host", "instance": socket.gethostname()}
    assert all(push.labels == labels for push in store.pushes)


def test_a_store_that_fails_at_random_gets_every_sample_once(exporter, store, forward, work):
    choose = random.Random(os.environ.get("TEST_SEED", "1")).choice
    failures = [None, (200, "text/html"), 302, (400, "text/plain"), 401, 404, 429, 500, 503]
    verdicts = itertools.chain(failures, iter(lambda: choose([200] * 20 + failures), 0))
    store.judge = lambda push: next(verdicts)
    forwarder = forward(exporter, f"--to-parca={store.url}")
    work(exporter, *"abc" * 8)
    expect_exactly(held_by(exporter), lambda: pushed(store), forwarder)
    assert {push.path for push in store.pushes} == {"/api/profiles/writeraw"}
    assert "HTTP 401" in forwarder.log and "web page" in forwarder.log


def test_an_outage_is_made_up_in_pieces_of_an_interval(exporter, store, forward, work):
    store.judge = lambda push: 503
    forwarder = forward(exporter, f"--to-pyroscope={store.url}", "--interval=1s")
    started = time.monotonic()
    work(exporter, "shop", ms=3000)
    assert 0 < store.requests < 7 + (time.monotonic() - started)
    store.judge = lambda push: 200
    expect_exactly(held_by(exporter), lambda: pushed(store), forwarder)
    assert max(profile.duration for profile in pushed(store)) <= 2.2  # and at most a window more


def test_a_store_that_hangs_finds_no_copies_when_it_wakes(exporter, store, forward, work):
    forwarder = forward(exporter, f"--to-parca={store.url}", "--timeout=1s")
    work(exporter, "early")
    wait_for(lambda: counts(*pushed(store)) == held_by(exporter))
    store.awake.clear()
    work(exporter, "late")
    wait_for(lambda: forwarder.has_logged("timed out"))
    store.awake.set()
    expect_exactly(held_by(exporter), lambda: pushed(store), forwarder)


def test_a_profile_that_is_always_refused_delays_no_other(exporter, store, forward, work):
    store.judge = lambda push: 500 if push.labels["service"] == "poison" else 200
    forwarder = forward(exporter, f"--to-parca={store.url}")
    work(exporter, *["poison", "shop"] * 8)
    expected = held_by(exporter) - held_by(exporter, service="poison")
    expect_exactly(expected, lambda: pushed(store), forwarder)

    store.judge = lambda push: 200
    forwarder = forward(exporter, f"--to-parca={store.url}")
    expect_exactly(held_by(exporter), lambda: pushed(store), forwarder)


def test_the_stores_own_refusal_is_final(exporter, store, forward, work):
    """As when a backlog starts further back than Pyroscope allows."""
    work(exporter, *(f"old-{number}" for number in range(12)), ms=10)
    work(exporter, "new", ms=5)
    store.judge = lambda push: 200 if push.labels["service"] == "new" else 400
    forwarder = forward(exporter, f"--to-pyroscope={store.url}", "--interval=1h")
    forwarder.stop()
    assert counts(*pushed(store)) == held_by(exporter, service="new")
    assert forwarder.log.count("gave up") == store.requests - len(store.pushes) >= 12
    assert "try again" not in forwarder.log


def test_a_slow_store_gets_many_series_at_once(exporter, store, forward, work):
    work(exporter, *(f"job-{number}" for number in range(15)), ms=10)
    together = threading.Barrier(8, timeout=30)  # batches of 1, 2 and 4 come first

    def judge(push):
        if 7 <= len(store.pushes) < 15:
            together.wait()
        return 200

    store.judge = judge
    forwarder = forward(exporter, f"--to-pyroscope={store.url}", "--interval=1h")
    forwarder.stop()
    assert counts(*pushed(store)) == held_by(exporter)
    assert not together.broken


def test_what_the_exporter_no_longer_has_is_given_up(start_exporter, store, forward, work):
    exporter = start_exporter(ONLY_SPINNERS, "--history.retention=1s")
    store.judge = lambda push: 500
    forwarder = forward(exporter, f"--to-parca={store.url}")
    wait_for(lambda: work(exporter, "poison") or store.requests)
    wait_for(lambda: forwarder.has_logged("gave up"))


def test_stopping_waits_for_the_reply_and_sends_the_rest(exporter, store, forward, work):
    work(exporter, "first")
    release = threading.Event()
    store.judge = lambda push: release.wait() and 200
    forwarder = forward(exporter, f"--to-parca={store.url}")
    wait_for(lambda: store.requests)
    forwarder.process.terminate()
    threading.Timer(1.2, release.set).start()
    assert forwarder.process.wait(60) == 0 and "could not" not in forwarder.log

    forwarder = forward(exporter, f"--to-parca={store.url}", "--interval=1h")
    work(exporter, "last")
    forwarder.stop()
    assert counts(*pushed(store)) == held_by(exporter)


def test_a_kill_between_two_series_repeats_neither(exporter, store, forward, work):
    work(exporter, *"abcd", ms=10)
    store.judge = lambda push: 503 if store.pushes else 200
    forwarder = forward(exporter, f"--to-parca={store.url}")
    wait_for(lambda: forwarder.has_logged("503"))
    forwarder.kill()
    store.judge = lambda push: 200
    forwarder = forward(exporter, f"--to-parca={store.url}")
    expect_exactly(held_by(exporter), lambda: pushed(store), forwarder)


def test_it_outlives_a_restart_of_the_exporter(start_exporter, exporter, store, forward, work):
    forwarder = forward(exporter, f"--to-parca={store.url}")
    work(exporter, "before")
    before = held_by(exporter)
    wait_for(lambda: counts(*pushed(store)) == before)
    exporter.stop()
    wait_for(lambda: forwarder.has_logged("will try again"))
    exporter = start_exporter(ONLY_SPINNERS, f"--web.listen-address={exporter.address}")
    work(exporter, "after")
    expect_exactly(before + held_by(exporter), lambda: pushed(store), forwarder)
    assert forwarder.log.count("it restarted") == 1


def test_files_go_on_from_the_last_after_a_kill(exporter, forward, work, tmp_path):
    directory = tmp_path / "new/profiles"
    for _ in range(3):
        count = len(files_in(directory))
        forwarder = forward(exporter, f"--to-dir={directory}")
        work(exporter, "one", "two")
        wait_for(lambda: len(files_in(directory)) > count)  # noqa: B023
        forwarder.kill()
    forwarder = forward(exporter, f"--to-dir={directory}")
    expect_exactly(held_by(exporter), lambda: written(directory), forwarder)
    for earlier, later in itertools.pairwise(profile.raw for profile in written(directory)):
        assert earlier.time_nanos + earlier.duration_nanos <= later.time_nanos
    assert {path.name for path in directory.glob(".*")} == {".progress"}
    assert not any(path.stat().st_mode & stat.S_IRWXO for path in (directory, *directory.iterdir()))


def test_a_clock_that_went_back_does_not_stall_it(exporter, forward, work, tmp_path):
    (tmp_path / ".progress").write_text(f"{time.time_ns() + 86400 * 10**9}\n")
    forwarder = forward(exporter, f"--to-dir={tmp_path}")
    wait_for(lambda: forwarder.has_logged("clock went back"))
    work(exporter, "shop")
    expect_exactly(held_by(exporter), lambda: written(tmp_path), forwarder)


def test_a_service_cannot_choose_where_its_file_goes(exporter, forward, work, tmp_path):
    work(exporter, "../x", ".._x", "é" * 400)
    forwarder = forward(exporter, f"--to-dir={tmp_path}/out", "--by=service")
    expect_exactly(held_by(exporter), lambda: written(tmp_path / "out"), forwarder)
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_the_cap_removes_the_oldest_of_its_own_files(exporter, forward, work, tmp_path):
    foreign, old = tmp_path / "mine.pb.gz", tmp_path / "20010101T000000.000000000Z.pb.gz"
    for path in foreign, old:
        path.write_bytes(bytes(8000))
    forwarder = forward(exporter, f"--to-dir={tmp_path}", "--to.max-size=16KiB", "--by=service")
    work(exporter, *"abcdef", ms=10)
    wait_for(lambda: forwarder.has_logged("stored") >= 6)
    work(exporter, "z")
    wait_for(lambda: forwarder.has_logged("service=z"))
    forwarder.stop()
    foreign.unlink()
    assert not old.exists()
    assert 8192 < sum(path.stat().st_blocks * 512 for path in files_in(tmp_path)) <= 16384
    assert any("service_z" in path.name for path in files_in(tmp_path))


def test_a_full_disk_loses_nothing_and_needs_no_privilege(
    start_exporter, cleanup, work, tmp_path_factory
):
    exporter = start_exporter(ONLY_SPINNERS, "--web.allow-unauthenticated")
    disk = tmp_path_factory.mktemp("disk")
    output("mount", "-t", "tmpfs", "-o", "size=4M,mode=777", "tmpfs", disk)
    cleanup.callback(output, "umount", disk)
    shutil.copy(FORWARDER, disk)
    flags = f"--from={exporter.url}", f"--interval={INTERVAL}", "--to-dir=."
    forwarder = Forwarder(*flags, program="./pprof_forward", cwd=disk, user=65534, group=65534)
    cleanup.callback(forwarder.stop)
    subprocess.run(["cp", "/dev/zero", disk / "filler"], capture_output=True, check=False)
    wait_for(lambda: work(exporter, "shop") or forwarder.has_logged("No space left"))
    (disk / "filler").unlink()
    expect_exactly(held_by(exporter), lambda: written(disk), forwarder)


def test_each_side_has_its_own_credentials(start_exporter, cleanup, forward, work, tmp_path):
    ours, theirs, client = (make_certificate(tmp_path / name) for name in ("a", "b", "c"))
    (tmp_path / "source").write_text("source-secret-0123456789\n")
    (tmp_path / "store").write_bytes(b"\xef\xbb\xbfexpired-secret\r\n")
    exporter = start_exporter(
        ONLY_SPINNERS,
        f"--web.bearer-token-file={tmp_path}/source",
        f"--web.tls-cert-file={ours}",
        f"--web.tls-key-file={ours}.key",
    )
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client)
    tls.verify_mode = ssl.CERT_REQUIRED
    tls.load_cert_chain(theirs, f"{theirs}.key")
    store = MockStore(tls)
    cleanup.callback(store.stop)
    seen = set()
    store.judge = lambda push: seen.add(token := push.headers["Authorization"]) or (
        401 if "expired" in token else 200
    )
    flags = [f"--from.bearer-token-file={tmp_path}/source", f"--from.tls-ca-file={ours}"]
    flags += [f"--to-parca={store.url}", f"--to.bearer-token-file={tmp_path}/store"]
    flags += [f"--to.tls-cert-file={client}", f"--to.tls-key-file={client}.key"]
    work(exporter, "shop")

    distrustful = forward(exporter, *flags, f"--to.tls-ca-file={ours}")
    wait_for(lambda: distrustful.has_logged("certificate"))
    distrustful.stop()
    assert not seen

    proxy = {"https_proxy": "http://127.0.0.1:1", "no_proxy": "", "NO_PROXY": ""}
    forwarder = forward(exporter, *flags, f"--to.tls-ca-file={theirs}", env=proxy)
    wait_for(lambda: seen)
    (tmp_path / "store").write_text("renewed-secret")
    expect_exactly(held_by(exporter), lambda: pushed(store), forwarder)
    assert seen == {"Bearer expired-secret", "Bearer renewed-secret"}
    assert "-secret" not in forwarder.log


def test_a_socket_a_password_and_a_tenant(start_exporter, store, forward, work, tmp_path):
    exporter = start_exporter(ONLY_SPINNERS, f"--web.listen-address=unix:{tmp_path}/socket")
    (tmp_path / "password").write_text("p:w\n")
    work(exporter, "shop")
    flags = "--to.username=me", f"--to.password-file={tmp_path}/password"
    for tenant in "one", "two":  # each has progress of its own
        header = f"--to.header=X-Scope-OrgID: {tenant}"
        store.pushes.clear()
        forwarder = forward(exporter, f"--to-pyroscope={store.url}", *flags, header)
        expect_exactly(held_by(exporter), lambda: pushed(store), forwarder)
        headers = store.pushes[0].headers
        assert headers["Authorization"] == "Basic " + base64.b64encode(b"me:p:w").decode()
        assert headers["X-Scope-OrgID"] == tenant


def fails(*flags, **options):
    result = subprocess.run(
        [FORWARDER, *flags], capture_output=True, text=True, timeout=60, check=False, **options
    )
    return result.returncode, result.stderr


def test_progress_that_is_taken_or_damaged_stops_the_start(exporter, forward, tmp_path):
    first = forward(exporter, f"--to-dir={tmp_path}")
    flags = f"--from={exporter.url}", f"--to-dir={tmp_path}"
    status, message = fails(*flags)
    assert status == 1 and "another pprof_forward" in message
    first.stop()
    for text in "", "soon\n", "1\n-[1,2]\n":
        (tmp_path / ".progress").write_text(text)
        status, message = fails(*flags)
        assert status == 1 and ".progress is damaged" in message


def test_a_label_that_the_exporter_lacks_exits_2(exporter, tmp_path):
    status, message = fails(f"--from={exporter.url}", f"--to-dir={tmp_path}", "--by=servise")
    assert status == 2 and "--by: " in message and "'servise' is not a label" in message


PARCA = "--to-parca=127.0.0.1:1"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ([], "give one of --to-dir"),
        (["--to-dir=x", PARCA], "--to-parca: give one destination"),
        (["--to-dir="], "--to-dir"),
        (["--to-parca=grpc://localhost:1"], "--to-parca: 'grpc://localhost:1' is not"),
        (["--to-parca=http://me:hunter2@localhost:1"], "keep the secret in a file"),
        ([PARCA, "--from=http://localhost:1/?x"], "--from"),
        ([PARCA, "--interval=1ms"], "--interval"),
        ([PARCA, "--by=a&b"], "--by"),
        ([PARCA, "--label=__name__=x"], "--label"),
        ([PARCA, "--to.header=A: b\r\nC: d"], "--to.header"),
        ([PARCA, "--to.username=me"], "--to.password-file"),
        ([PARCA, "--to.bearer-token-file=missing"], "--to.bearer-token-file: cannot read"),
        ([PARCA, "--to.tls-ca-file=/dev/null"], "https://"),
        (["--to-dir=x", "--label=a=b"], "--label"),
    ],
)
def test_a_bad_flag_exits_2_naming_it(flags, words, tmp_path):
    status, message = fails(*flags, cwd=tmp_path)
    assert status == 2 and words in message and "hunter2" not in message
    assert not list(tmp_path.iterdir())
