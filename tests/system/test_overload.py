"""Many, slow and vanishing clients: what they cost, and that the others are still served."""

import contextlib
import functools
import http.client
import operator
import os
import random
import resource
import select
import shutil
import socket
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.exporter import wait_for
from harness.memory import status_bytes
from harness.paths import SANITIZED_BUILD
from harness.profile import Profile

PROFILE = "/debug/pprof/profile"
LARGE = "/debug/processes"
MAX_CONNECTIONS = 2048
MAX_PROFILES = 1024
CONNECTION_KIB = 64


@pytest.fixture(autouse=True)
def many_descriptors():
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


@pytest.fixture
def hold(cleanup):
    """Opens connections, which stay open until the test ends."""
    return lambda count, opener: [cleanup.enter_context(opener()) for _ in range(count)]


@pytest.fixture
def enlarge_replies(spinner, tmp_path):
    """Makes LARGE about a megabyte, with many processes whose paths are long."""
    directory = tmp_path.joinpath(*["d" * 200] * 9)
    directory.mkdir(parents=True)
    program = shutil.copy(spinner, directory)

    def enlarge(exporter):
        while len(exporter.get(LARGE).body) < 1_000_000:
            subprocess.run(["sh", "-c", f"for i in $(seq 150); do {program} 1; done"], check=True)

    return enlarge


def connection_threads(exporter):
    count = 0
    for name in Path(f"/proc/{exporter.pid}/task").glob("*/comm"):
        with contextlib.suppress(OSError):
            count += name.read_text() == "MHD-connection\n"
    return count


def shows(connection, event):
    watch = select.poll()
    watch.register(connection, event)
    return bool(watch.poll(0))


is_cut = functools.partial(shows, event=select.POLLRDHUP)
has_answer = functools.partial(shows, event=select.POLLIN)


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def read_reply(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, response.read()


def test_500_bad_connections_lose_no_sample_and_stop_no_scrape(
    start_exporter, spawn, spinner, hold
):
    exporter = start_exporter("--target.comm=spinner")
    workload = spawn(spinner)
    hold(150, exporter.connect)
    for slow in hold(150, exporter.connect):
        slow.sendall(b"GET /metrics HTTP/1.1\r\nHost: loc")
    hold(100, lambda: exporter.send("/metrics", receive_buffer=1))
    for vanishing in hold(100, lambda: exporter.send(f"{PROFILE}?seconds=100")):
        reset(vanishing)
    exporter.profile(seconds=1).samples.expect(lambda sample: sample.has("main", "a", "b"), 0.9)

    workload.kill()
    usage = os.wait4(workload.pid, 0)[2]
    assert exporter.profile().cpu_seconds == pytest.approx(
        usage.ru_utime + usage.ru_stime, rel=0.05
    )
    metrics = exporter.metrics()
    assert metrics("samples_lost_total") == 0
    assert metrics("samples_taken_total") == metrics("samples_total")


@pytest.mark.parametrize("kind", ["silent", "kept_alive", "waiting"])
def test_a_connection_costs_little_memory(start_exporter, hold, kind):
    exporter = start_exporter("--target.comm=nothing")

    def opener():
        if kind == "silent":
            return exporter.connect()
        connection = exporter.send(f"{PROFILE}?{'seconds=100' if kind == 'waiting' else ''}")
        assert kind == "waiting" or read_reply(connection)[0] == 200
        return connection

    before = status_bytes(exporter.pid, "VmRSS")
    connections = []
    for count in 500, 1000:
        connections += hold(500, opener)
        wait_for(lambda count=count: connection_threads(exporter) == count)
        assert exporter.get("/metrics").status == 200
        added = status_bytes(exporter.pid, "VmRSS") - before
        print(f"{count} {kind} connections add {added / 2**20:.1f} MiB")
        assert added / count < CONNECTION_KIB * 1024
    for connection in connections:
        connection.close()
    wait_for(lambda: status_bytes(exporter.pid, "VmRSS") - before < added * 0.6)


@pytest.mark.parametrize(
    ("flags", "wrapper", "limit"),
    [
        (["--memory.limit=1GiB"], [], MAX_CONNECTIONS),
        (["--memory.limit=32MiB"], [], 8 * 1024 // CONNECTION_KIB),
        ([], ["prlimit", "--nofile=600"], 300),
    ],
    ids=["count", "memory", "descriptors"],
)
def test_a_newcomer_displaces_the_oldest_idle_client(start_exporter, hold, flags, wrapper, limit):
    exporter = start_exporter(*flags, wrapper=wrapper)
    waiting = hold(1, lambda: exporter.send(f"{PROFILE}?seconds=100"))[0]
    wait_for(lambda: connection_threads(exporter) == 1)
    idle = hold(limit + 50, exporter.connect)
    assert [exporter.get(path).status for path in ("/metrics", "/-/ready", PROFILE)] == [200] * 3
    assert all(map(is_cut, idle[:50])) and not any(map(is_cut, [*idle[60:], waiting]))


def test_too_many_waiting_profiles_get_503(start_exporter, hold):
    exporter = start_exporter("--memory.limit=512MiB")  # so that all can arrive at once
    clients = hold(MAX_PROFILES + 76, lambda: exporter.send(f"{PROFILE}?seconds=100"))
    wait_for(lambda: sum(map(has_answer, clients)) >= len(clients) - MAX_PROFILES)
    assert [read_reply(one)[0] for one in filter(has_answer, clients)] == [503] * 76
    reply = exporter.get(PROFILE)
    assert reply.status == 503
    assert reply.headers["Retry-After"] and reply.headers["X-Go-Pprof"] == "1"
    assert [exporter.get(path).status for path in ("/metrics", "/-/healthy")] == [200, 200]
    assert not any(map(is_cut, clients))


def test_trickling_does_not_extend_the_timeout(start_exporter, hold, enlarge_replies):
    exporter = start_exporter("--web.timeout=1s", program=SANITIZED_BUILD / "pprof_exporter")
    enlarge_replies(exporter)
    silent, in_headers, in_body = hold(3, exporter.connect)
    in_headers.sendall(b"GET /metrics HTTP/1.1\r\nX: ")
    in_body.sendall(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999\r\n\r\n")
    reader = hold(1, lambda: exporter.send(LARGE, receive_buffer=1))[0]
    patient = hold(1, lambda: exporter.send(f"{PROFILE}?seconds=2"))[0]

    def all_are_cut():
        for trickle in lambda: in_headers.send(b"x"), lambda: in_body.send(b"x"):
            with contextlib.suppress(ConnectionError):
                trickle()
        with contextlib.suppress(ConnectionError):
            reader.recv(100)
        return all(map(is_cut, (silent, in_headers, in_body, reader)))

    wait_for(all_are_cut)
    assert read_reply(patient)[0] == 200  # the time that we take does not count
    wait_for(lambda: is_cut(patient))


def test_replies_that_nobody_reads_are_bounded(start_exporter, hold, enlarge_replies):
    exporter = start_exporter("--memory.limit=64MiB")
    enlarge_replies(exporter)
    idle = hold(1, exporter.connect)[0]
    before = status_bytes(exporter.pid, "VmRSS")
    stalled = []
    for _ in range(60):
        stalled += hold(1, lambda: exporter.send(LARGE, receive_buffer=1))
        stalled[-1].recv(1)
    assert len(exporter.get(LARGE).body) > 1_000_000
    wait_for(lambda: all(map(is_cut, stalled[:50])))
    assert not is_cut(idle) and not is_cut(stalled[-1])
    assert status_bytes(exporter.pid, "VmRSS") - before < 20 << 20


def test_any_mix_of_clients_leaves_nothing_behind(start_exporter, hold):
    exporter = start_exporter(
        wrapper=["prlimit", "--nofile=200"], program=SANITIZED_BUILD / "pprof_exporter", hz=19
    )
    generator = random.Random(int(os.environ.get("TEST_SEED", "1")))
    targets = "/metrics", PROFILE, f"{PROFILE}?cursor=a", f"{PROFILE}?seconds=0.05", "/%"
    pieces = [f"GET {target} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode() for target in targets]
    pieces += [b"GET /metrics HTTP/1.0\r\n\r\n", b"GET /metr", b"x" * 20000, b"\0\r\n\r\n"]
    actions = [operator.methodcaller("send", piece) for piece in pieces]
    actions += [reset, socket.socket.close, operator.methodcaller("shutdown", socket.SHUT_WR)]
    clients = []
    for _ in range(600):
        clients += hold(1, exporter.connect)
        with contextlib.suppress(OSError):
            generator.choice(actions)(generator.choice(clients[-150:]))
    for client in clients:
        client.close()
    wait_for(lambda: not connection_threads(exporter))

    idle = hold(90, exporter.connect)  # of the 100 that there is room for, if none was miscounted
    assert exporter.get("/metrics").status == 200 and not any(map(is_cut, idle))


def test_the_size_of_a_request_is_limited(exporter):
    assert exporter.get(f"{PROFILE}?comm={'x' * 8192}", headers={"X": "y" * 4096}).status == 200
    for target, headers, status in [
        (f"{PROFILE}?comm={'x' * 16384}", {}, 414),
        (PROFILE, {"X": "y" * 16384}, 431),
        (f"{PROFILE}?" + "&".join(f"k{n}=" for n in range(65)), {}, 400),
    ]:
        assert exporter.get(target, headers=headers).status == status


def test_overlapping_scrapes_are_whole_beside_a_vanishing_and_a_slow_one(
    exporter, spawn, spinner, hold, enlarge_replies
):
    enlarge_replies(exporter)
    pid = spawn(spinner).pid
    slow, stalled = (
        hold(1, lambda target=target: exporter.send(target, receive_buffer=4096))[0]
        for target in (f"{PROFILE}?last=1h", LARGE)
    )
    with exporter.send(f"{PROFILE}?seconds=100"):
        time.sleep(0.2)
    with ThreadPoolExecutor(40) as pool:
        profiles = pool.map(lambda n: exporter.profile(seconds=1 + n / 40, pid=pid), range(40))
        reset(exporter.send(f"{PROFILE}?last=1h"))
    for n, profile in enumerate(profiles):
        assert profile.duration == pytest.approx(1 + n / 40, abs=0.1)
        assert 0 < profile.cpu_seconds <= profile.duration + 0.01
    assert exporter.metrics()("http_requests_total", code="499") >= 1
    assert Profile(read_reply(slow)[1]).samples.total > 100
    assert len(read_reply(stalled)[1]) > 1_000_000


def test_sigterm_answers_those_who_wait(exporter):
    with exporter.send(f"{PROFILE}?seconds=100") as waiting:
        time.sleep(0.2)
        exporter.stop()
        assert read_reply(waiting)[0] == 503
