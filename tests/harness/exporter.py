"""Runs the real daemon on a free loopback port, and talks to it."""

import contextlib
import http.client
import os
import re
import signal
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
    def __init__(self, *flags, hz=997, program=EXPORTER, wrapper=(), env=None):
        assert namespace.is_inside()
        self.log_file = tempfile.NamedTemporaryFile()  # noqa: SIM115
        if not any(flag.startswith("--web.listen-address") for flag in flags):
            flags = ("--web.listen-address=127.0.0.1:0", *flags)
        command = [*wrapper, program, f"--sample.frequency={hz}", *flags]
        self.process = subprocess.Popen(command, stderr=self.log_file, env=env)
        self.pid = self.process.pid
        wait_for(lambda: "listening on" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        self.address = re.search(r"listening on \w+://(\S+)", self.log)[1]
        self.url = f"http://{self.address}"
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

    def get(self, target, method="GET", headers=None):
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=60)) as connection:
            connection.request(method, target, headers=headers or {})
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

    def wait_for_samples(self, count, **filters):
        return wait_for(lambda: (found := self.samples(**filters)).total >= count and found)
