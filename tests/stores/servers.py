"""Real Parca, Pyroscope and Alloy, each at its usual port, in a network that has only loopback."""

import base64
import ctypes
import gzip
import json
import os
import time
import urllib.request
from collections import Counter
from urllib.parse import urlencode

import pytest
from google.protobuf import json_format

from harness.apt import output
from harness.profile import messages

CPU = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"
CLONE_NEWNET = 0x40000000


def leave_the_network():
    assert ctypes.CDLL(None).unshare(CLONE_NEWNET) == 0
    output("ip", "link", "set", "lo", "up")


def program(variable):
    if variable not in os.environ:
        pytest.skip(f"{variable} does not name a program")
    return os.environ[variable]


def ask(url, body=None):
    data = body and json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json"})
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(request, timeout=120) as reply:
        return reply.read()


def answers(url):
    try:
        ask(url)
    except OSError:
        return False
    return True


def stacks_of(profile):
    """CPU nanoseconds by stack, which is a tuple of names, root first."""
    names = {one.id: profile.string_table[one.name] for one in profile.function}
    lines = {one.id: [names[line.function_id] for line in one.line] for one in profile.location}
    stacks = Counter()
    for sample in profile.sample:
        stack = [name for number in sample.location_id for name in lines[number]]
        stacks[tuple(reversed(stack))] += sample.value[0]
    return stacks


class Parca:
    url = "http://127.0.0.1:7070"
    ready = f"{url}/metrics"

    @staticmethod
    def command(configuration):
        flags = "--http-address=127.0.0.1:7070", "--debuginfod-upstream-servers="
        return program("PARCA"), *flags, "--debuginfo-cache-dir=.", f"--config-path={configuration}"

    @classmethod
    def stacks(cls, selector):
        query = {"mode": "MODE_MERGE", "report_type": "REPORT_TYPE_PPROF"}
        query["merge.query"] = f"{CPU}:delta{{{selector}}}"
        for key, offset in ("merge.start", -3000), ("merge.end", 60):
            query[key] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + offset))
        reply = json.loads(ask(f"{cls.url}/api/profiles/query?{urlencode(query)}"))
        encoded = gzip.decompress(base64.b64decode(reply["pprof"]))
        return stacks_of(messages().Profile.FromString(encoded))


class Pyroscope:
    url = "http://127.0.0.1:4040"
    ready = f"{url}/ready"
    advertising = (  # each would look for eth0
        "compactor.ring.instance-",
        "distributor.ring.instance-",
        "ingester.lifecycler.",
        "overrides-exporter.ring.instance-",
        "query-frontend.instance-",
        "query-scheduler.ring.instance-",
        "segment-writer.lifecycler.",
        "store-gateway.sharding-ring.instance-",
    )

    @staticmethod
    def command():
        flags = ["-usage-stats.enabled=false", "-self-profiling.disable-push=true"]
        flags += ["-server.http-listen-address=127.0.0.1", "-server.grpc-listen-address=127.0.0.1"]
        flags += ["-memberlist.bind-addr=127.0.0.1", "-memberlist.advertise-addr=127.0.0.1"]
        flags += ["-tracing.enabled=false", "-symbolizer.debuginfod-url=", "-log.level=debug"]
        flags += [f"-{part}addr=127.0.0.1" for part in Pyroscope.advertising]
        return program("PYROSCOPE"), *flags

    @classmethod
    def stacks(cls, selector):
        now = int(time.time())
        body = {"profileTypeID": CPU, "labelSelector": f"{{{selector}}}", "maxNodes": 100000}
        body |= {"start": (now - 3000) * 1000, "end": (now + 60) * 1000}
        reply = ask(f"{cls.url}/querier.v1.QuerierService/SelectMergeProfile", body)
        return stacks_of(json_format.Parse(reply, messages().Profile(), ignore_unknown_fields=True))


def alloy_command(configuration):
    flags = "--disable-reporting", "--server.http.listen-addr=127.0.0.1:12345"
    return program("ALLOY"), "run", *flags, configuration
