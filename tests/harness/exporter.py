"""Runs the real daemon on a free loopback port, and talks to it."""

import contextlib
import http.client
import os
import re
import signal
import socket
import ssl
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlencode

from harness import namespace
from harness.paths import EXPORTER
from harness.profile import Profile


def wait_for(condition, seconds=20):
    """Returns the first true result of `condition`."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.02)
    return result


def refusal(*flags, program=EXPORTER, wrapper=(), env=None):
    """The exit status and the log of a daemon that does not start."""
    command = [*wrapper, program, *flags]
    result = subprocess.run(command, capture_output=True, timeout=20, check=False, env=env)
    return result.returncode, result.stderr.decode()


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes


class Metrics:
    def __init__(self, text):
        self.series = [
            (name.removeprefix("pprof_exporter_"), dict(re.findall(r'(\w+)="(.*?)"', keys)), value)
            for name, keys, value in re.findall(r"^(\w+)(\{.*\})? (\S+)$", text, re.MULTILINE)
        ]

    def __call__(self, name, **labels):
        """The sum of the series that have these labels; there must be one."""
        values = [
            float(v) for n, ls, v in self.series if n == name and labels.items() <= ls.items()
        ]
        assert values, f"no {name} with {labels}"
        return sum(values)

    def values_of(self, name, label):
        return {labels[label] for n, labels, _ in self.series if n == name}


class Exporter:
    """It is asked with the token, and trusted for the certificate, that its flags name."""

    start_seconds = 20

    def __init__(self, *flags, hz=997, program=EXPORTER, wrapper=(), env=None, **popen_options):
        assert namespace.is_inside()
        self.log_file = tempfile.NamedTemporaryFile()  # noqa: SIM115
        given = dict(flag.partition("=")[::2] for flag in flags)
        if not given.keys() & {"--web.listen-address", "--web.systemd-socket"}:
            flags = ("--web.listen-address=127.0.0.1:0", *flags)
        command = [*wrapper, program, f"--sample.frequency={hz}", *flags]
        self.process = subprocess.Popen(command, stderr=self.log_file, env=env, **popen_options)
        self.pid = self.process.pid
        wait_for(
            lambda: "listening on" in self.log or self.process.poll() is not None,
            self.start_seconds,
        )
        assert self.process.poll() is None, self.log
        self.url, self.address = re.search(r"listening on ((?:\w+://)?(.+))", self.log).groups()
        self.headers, self.tls = {}, None
        if path := given.get("--web.bearer-token-file"):
            self.headers = {"Authorization": b"Bearer " + Path(path).read_bytes().strip()}
        if path := given.get("--web.tls-cert-file"):
            self.tls = ssl.create_default_context(cafile=path)
        self.get("/debug/pprof/profile?last=1ms")  # waits for the first look at each process

    @property
    def log(self):
        return Path(self.log_file.name).read_text()

    def stop(self):
        if self.process.poll() is None:
            os.kill(self.pid, signal.SIGTERM)
        assert self.process.wait(20) == 0, self.log

    @contextlib.contextmanager
    def paused(self):
        self.process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self.process.send_signal(signal.SIGCONT)

    def connect(self, receive_buffer=None):
        """A socket on which nothing has been sent, not even a TLS handshake."""
        if self.address.startswith("unix:"):
            family, target = socket.AF_UNIX, self.address.removeprefix("unix:")
        else:
            host, port = self.address.rsplit(":", 1)
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            target = host.strip("[]"), int(port)
        connection = socket.socket(family)
        if receive_buffer:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        connection.settimeout(60)
        connection.connect(target)
        return connection

    def send(self, target, **options):
        """A socket on which a request has been sent, and nothing read."""
        connection = self.connect(**options)
        connection.sendall(f"GET {target} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        return connection

    def get(self, target, method="GET", headers=None):
        """`headers` take the place of the token."""
        host = "localhost" if self.address.startswith("unix:") else self.address
        with contextlib.closing(http.client.HTTPConnection(host)) as connection:
            connection.sock = self.connect()
            if self.tls:
                connection.sock = self.tls.wrap_socket(
                    connection.sock, server_hostname=connection.host
                )
            connection.request(method, target, headers=self.headers if headers is None else headers)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def profile(self, **query):
        reply = self.get(f"/debug/pprof/profile?{urlencode(query)}")
        assert reply.status == 200, reply.body
        assert reply.headers["Content-Type"] == "application/octet-stream"
        assert "Content-Encoding" not in reply.headers
        return Profile(reply.body)

    def samples(self, **filters):
        """All that it has seen."""
        return self.profile(last="1h", **filters).samples

    def metrics(self):
        reply = self.get("/metrics")
        assert reply.status == 200, reply.body
        return Metrics(reply.body.decode())

    def wait_for_samples(self, count, test=lambda _sample: True, **filters):
        """Until there are so many that pass the test, which are returned."""
        return wait_for(
            lambda: (found := self.samples(**filters).where(test)).total >= count and found
        )
