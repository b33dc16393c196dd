"""Runs jobs as named services, and discovers and scrapes those as a store would."""

import json
import os
import subprocess
from urllib.parse import urlencode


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


def discover(exporter, **query):
    reply = exporter.get(f"/sd?{urlencode(query)}")
    assert reply.status == 200 and reply.headers["Content-Type"] == "application/json", reply.body
    targets = json.loads(reply.body)
    assert all(target["targets"] == [exporter.address] for target in targets)
    assert all(all(target["labels"].values()) for target in targets), "scrapers drop empty labels"
    return [target["labels"] for target in targets]


def target_query(labels):
    prefix = "__param_"
    return {key.removeprefix(prefix): v for key, v in labels.items() if key.startswith(prefix)}


def scrape_target(exporter, labels, **query):
    return exporter.profile(**query | target_query(labels))
