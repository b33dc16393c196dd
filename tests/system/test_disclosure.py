"""What leaves the daemon: nothing of a target's that was not asked for, and names only as text."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from harness.cgroups import inside, new_cgroup
from harness.interpreters import DEBIAN
from harness.profile import Profile

PROFILE = "/debug/pprof/profile?last=1h"
PROFILES = [PROFILE + form for form in ("", "&unresolved=address", "&interpreter=show&timeline=1")]
FOLDED = f"{PROFILE}&format=folded&root=service"
DISCOVERY = "/sd?cursor=a&by=service,comm,exe"
ON_STACK, IN_ARGUMENTS, IN_ENVIRONMENT = "stack!", "hunter2-argument", "hunter2-variable"
KERNEL_ADDRESSES = range(0xFFFF_0000_0000_0000, 1 << 64)


def text_of(exporter, target):
    reply = exporter.get(target)
    assert reply.status == 200, reply.body
    return str(Profile(reply.body).raw) if target in PROFILES else reply.body.decode()


def mapped_ranges(pid):
    """Without the low ones of a program that is not relocated, which any small number is in."""
    pairs = re.findall(r"^(\w{9,})-(\w+)", Path(f"/proc/{pid}/maps").read_text(), re.MULTILINE)
    return [range(int(start, 16), int(end, 16)) for start, end in pairs]


def numbers_in(text):
    decimal = {int(word) % (1 << 64) for word in re.findall(r"(?<![\w.])-?\d{10,20}\b", text)}
    return decimal | {int(word, 16) for word in re.findall(r"\b(?:0x)?([0-9a-f]{9,16})\b", text)}


def test_no_address_stack_byte_argument_or_variable_leaves(start_exporter, spawn, build):
    exporter = start_exporter("--label.env=team=TEAM", "--log.level=debug")
    environment = {
        "TEAM": "asked-for",
        "TEAM_PASSWORD": IN_ENVIRONMENT,
        "OTEL_RESOURCE_ATTRIBUTES": f"key={IN_ENVIRONMENT},service.version=1,k={IN_ENVIRONMENT}",
    }
    commands = [
        [build("secretive.c"), ON_STACK, IN_ARGUMENTS],
        [build("secretive.c", "-fno-asynchronous-unwind-tables", "-s"), ON_STACK, IN_ARGUMENTS],
        [build("jit.c")],
        [build("shapes.c"), "in_kernel", "1e9", IN_ARGUMENTS],
        [DEBIAN, "-c", f"while True: text = '{IN_ARGUMENTS}'"],
    ]
    pids = [spawn(*command, env=environment).pid for command in commands]
    for pid in pids:
        exporter.wait_for_samples(50, pid=pid, team="asked-for")
    assert not any(sample.complete for sample in exporter.samples(pid=pids[0]).within("covered_in"))

    word = int.from_bytes(ON_STACK.encode(), sys.byteorder)
    private = [KERNEL_ADDRESSES, range(word - 1, word + 1)]
    private += [one for pid in (*pids, exporter.pid) for one in mapped_ranges(pid)]
    targets = *PROFILES, FOLDED, DISCOVERY, "/debug/timeline", "/debug/processes", "/metrics"
    texts = {target: text_of(exporter, target) for target in targets}
    for source, text in {**texts, "the log": exporter.log}.items():
        assert not [hex(n) for n in numbers_in(text) if any(n in one for one in private)], source
        assert not [one for one in (ON_STACK, IN_ARGUMENTS, IN_ENVIRONMENT) if one in text], source


def test_odd_names_stay_text(exporter, spawn, spinner, cleanup, tmp_path):
    odd = b'"\\\n<script>;\xff'
    shown = odd.decode(errors="replace")
    program = shutil.copy(spinner, tmp_path / os.fsdecode(odd))
    cgroup = cleanup.enter_context(new_cgroup()) / os.fsdecode(
        odd.replace(b"\n", b"") + b".service"
    )
    cgroup.mkdir()
    in_unit = spawn(*inside(cgroup, [program])).pid
    named = spawn(program, env={b"OTEL_SERVICE_NAME": odd + b"!"}).pid

    def labels(pid):
        return exporter.wait_for_samples(50, pid=pid).within("main", "a", "b")[0].labels

    assert (labels(in_unit)["comm"], labels(in_unit)["exe"]) == (shown, f"{tmp_path}/{shown}")
    assert labels(in_unit)["unit"] == shown.replace("\n", "") + ".service"
    assert labels(named)["service"] == shown + "!"

    processes = json.loads(text_of(exporter, "/debug/processes"))
    assert {one["pid"] for one in processes if one["labels"]["comm"] == shown} == {in_unit, named}
    assert shown + "!" in {
        one["labels"]["service_name"] for one in json.loads(text_of(exporter, DISCOVERY))
    }
    assert all(re.fullmatch(r".+ \d+", line) for line in text_of(exporter, FOLDED).splitlines())
    metrics = text_of(exporter, "/metrics")
    assert r"\"\\\n<script>" in metrics
    subprocess.run(["promtool", "check", "metrics"], input=metrics, text=True, check=True)

    for target in FOLDED, DISCOVERY, "/debug/processes", "/metrics", f"{PROFILE}&%3Cscript%3E=1":
        headers = exporter.get(target).headers
        assert headers.get_content_type() in ("text/plain", "application/json")
        assert headers["X-Content-Type-Options"] == "nosniff"
