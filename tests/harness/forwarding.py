"""Runs the real pprof_forward, and a stand-in for Parca and Pyroscope."""

import base64
import http.server
import json
import subprocess
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

from harness.exporter import wait_for
from harness.paths import BUILD
from harness.profile import Profile

FORWARDER = BUILD / "pprof_forward"


class Forwarder:
    def __init__(self, *flags, program=FORWARDER, **options):
        self.log_file = tempfile.NamedTemporaryFile()  # noqa: SIM115
        command = [program, "--log.level=debug", *flags]
        self.process = subprocess.Popen(command, stderr=self.log_file, **options)
        wait_for(lambda: self.has_logged("forwarding"))

    @property
    def log(self):
        return Path(self.log_file.name).read_text()

    def has_logged(self, text):
        assert self.process.poll() is None, self.log
        return self.log.count(text)

    def stop(self):
        if self.process.returncode is None:
            self.process.terminate()
            assert self.process.wait(60) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()


@dataclass
class Push:
    path: str
    headers: dict
    labels: dict
    body: bytes

    @property
    def profile(self):
        return Profile(self.body)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def parse_request(self):
        self.server.awake.wait()
        return super().parse_request()

    def handle_expect_100(self):
        try:
            return super().handle_expect_100()
        except OSError:  # what the client has sent can still be read
            return True

    def do_POST(self):
        self.server.requests += 1
        (series,) = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["series"]
        pairs = series["labels"]["labels"] if "writeraw" in self.path else series["labels"]
        labels = {pair["name"]: pair["value"] for pair in pairs}
        assert len(labels) == len(pairs) and self.headers["Content-Type"] == "application/json"
        (sample,) = series["samples"]
        push = Push(self.path, self.headers, labels, base64.b64decode(sample["rawProfile"]))
        status = self.server.judge(push)
        if status is None:
            self.close_connection = True
            return
        if status == 200:
            self.server.pushes.append(push)
        status, kind = status if isinstance(status, tuple) else (status, "application/json")
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")

    def log_message(self, *_):
        pass


class MockStore(http.server.ThreadingHTTPServer):
    """`judge` gives each push a status, or a status and a content type; None hangs up."""

    request_queue_size = 64

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.pushes, self.requests, self.judge = [], 0, lambda push: 200
        self.awake = threading.Event()
        self.awake.set()
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def handle_error(self, *_):
        """The tests see it as a profile that does not arrive."""

    def stop(self):
        self.awake.set()
        self.shutdown()
        self.server_close()
