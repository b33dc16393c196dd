"""Self-signed certificates for 127.0.0.1."""

import subprocess

from harness.apt import output


def make_certificate(path):
    """Its key is PATH.key."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    names = "-subj", f"/CN={path.name}", "-addext", "subjectAltName=IP:127.0.0.1"
    output(*command.split(), *names, "-keyout", f"{path}.key", "-out", path, stderr=subprocess.PIPE)
    return path
