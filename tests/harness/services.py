"""Runs a job as a named service."""

import os
import subprocess


def run_as(exporter, service, *command):
    """A job that has exited takes its parent's environment, so that lives until the job is seen."""
    with subprocess.Popen(
        ["sh", "-c", '"$@" >/dev/null; echo $?; read line', "sh", *command],
        env={**os.environ, "OTEL_SERVICE_NAME": service},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as shell:
        assert shell.stdout.readline() == b"0\n"
        exporter.get("/debug/timeline")
