"""Each reason that /metrics exports is provoked by a real process."""

import json
import os
import shutil
import subprocess
import time

import pytest

from harness.exporter import wait_for
from harness.stalls import stalled_opens

BY_ODD_FRAME = [
    "pc_not_covered",
    "mapping_not_found",
    "null_unwind_table",
    "table_not_found",
    "rbp_failed",
    "ra_failed",
    "unsupported_fp_action",
    "unsupported_cfa",
    "previous_rsp_zero",
    "previous_rip_zero",
    "previous_rbp_zero",
    "internal_error",
    "no_progress",
    "mapping_changed",
]


def failed_with(exporter, reason, least=10, **filters):
    def look():
        found = exporter.samples(**filters).within(f"[unwind failed: {reason}]")
        return found.total >= least and found

    samples = wait_for(look)
    assert exporter.metrics()("unwind_failures_total", reason=reason) >= samples.total
    assert exporter.metrics()("samples_total", outcome="failed") >= samples.total
    return samples


def test_every_exported_reason_has_a_test(exporter):
    tested = {name.removeprefix("test_") for name in globals()} | set(BY_ODD_FRAME)
    assert exporter.metrics().values_of("unwind_failures_total", "reason") <= tested


@pytest.mark.parametrize("reason", BY_ODD_FRAME)
def test_odd_frame(exporter, spawn, build, reason):
    pid = spawn(build("odd_frames.c", "odd_frames.S", "-rdynamic"), "frame_by_fp", reason).pid
    leaf = {"pc_not_covered": "[jit]", "mapping_changed": "called_from_jit"}.get(reason, reason)
    # More than one round of it: the host's walk reports it first, and then BPF's.
    failed_with(exporter, reason, pid=pid)
    samples = failed_with(exporter, reason, least=150, pid=pid)
    samples.expect(lambda sample: sample.user_names[0] == leaf, share=0.9)
    assert not samples.within("thread_main")


def test_an_unreadable_frame_pointer_keeps_its_reason_beyond_a_restart(exporter, spawn, build):
    pid = spawn(build("odd_frames.c", "odd_frames.S", "-rdynamic"), "frame_by_fp", "far_rbp").pid
    failed_with(exporter, "previous_rbp_zero", least=150, pid=pid)
    assert not exporter.samples(pid=pid).within("[unwind failed: unsupported_fp_action]")


def test_chunk_not_found(exporter, spawn, build):
    pid = spawn(build("bare.S", "-nostdlib", "-static")).pid
    failed_with(exporter, "chunk_not_found", 100, pid=pid).expect(lambda s: "spin" in s.names)


def test_unsupported_abi(exporter, spawn, build):
    failed_with(
        exporter, "unsupported_abi", pid=spawn(build("bare.S", "-m32", "-nostdlib", "-static")).pid
    )


def test_missed_filter(start_exporter, spinner):
    exporter = start_exporter("--target.comm=nothing")
    subprocess.run([spinner, "200"], check=True)
    assert exporter.metrics()("unwind_failures_total", reason="missed_filter") > 100
    assert exporter.metrics()("samples_taken_total") == 0


def test_stack_not_copied(exporter, spawn, build):
    pid = spawn(build("shapes.c"), "two_huge_frames").pid
    failed_with(exporter, "stack_not_copied", 1, pid=pid)
    # BPF can now step over a huge frame, and hands over what lies beyond it.
    exporter.profile(seconds=0.2)
    # Its rare calls of libc may still be met for the first time.
    later = exporter.profile(seconds=0.4, pid=pid).samples
    later.where(lambda sample: sample.user_names[0] == "leaf").expect(
        lambda sample: sample.complete and sample.has("main", "two_huge_frames", "huge_frame")
    )


def test_file_unreadable(exporter, spinner, tmp_path):
    copy = shutil.copy(spinner, tmp_path / "vanishing")
    with exporter.paused():
        subprocess.run([copy, "50"], check=True)
        copy.unlink()
        shutil.copy("/bin/ls", copy)  # likely to get the same inode
    samples = failed_with(exporter, "file_unreadable", comm="vanishing")
    samples.expect(lambda sample: sample.user_names[-2].startswith("vanishing+0x"))


def test_no_unwind_info(start_exporter, spawn, spinner):
    exporter = start_exporter("--target.comm=spinner")
    survivor = spawn(spinner)
    exporter.wait_for_samples(100, pid=survivor.pid)  # or its hand-overs would fill the ring
    on_one_cpu = "taskset", "-c", str(min(os.sched_getaffinity(0)))  # each has its own side band
    with exporter.paused():
        flood = "for i in $(seq 2000); do /bin/true; done"
        subprocess.run([*on_one_cpu, "sh", "-c", flood], check=True)
        with subprocess.Popen([*on_one_cpu, spinner, "50"]) as unseen:
            pass
    wait_for(lambda: exporter.metrics()("sideband_losses_total"))
    exporter.profile()
    after = exporter.profile(seconds=0.3, pid=survivor.pid).samples
    after.expect(lambda sample: sample.has("main", "a", "b") and sample.complete)
    failed_with(exporter, "no_unwind_info", 1, pid=unseen.pid)


def test_queue_full(exporter, spawn, build, spinner, tmp_path):
    """With every worker hung, the queue fills; sampling and scrapes go on, and nothing is lost
    without being counted."""
    deep = spawn(build("shapes.c"), "depth_900")
    exporter.wait_for_samples(200, pid=deep.pid)
    deep.send_signal(19)
    copies = [shutil.copy(spinner, tmp_path / f"hangs{i}") for i in range(12)]
    with stalled_opens(copies, exporter.pid) as stalled:
        for copy in copies:
            subprocess.run(["env", copy, "5"], check=True)
        wait_for(lambda: exporter.profile() and len(stalled) == 8)
        wide = spawn(build("shapes.c"), "wide_frame")
        wait_for(lambda: exporter.metrics()("memory_bytes", part="queue") > 15 << 20)
        time.sleep(1.5)
        wide.kill()
        spawn(build("shapes.c"), "starting_threads")
        deep.send_signal(18)
        wait_for(lambda: exporter.metrics()("samples_lost_total", reason="queue_full"), 60)
    failed_with(exporter, "queue_full", pid=wide.pid)


def test_failures_are_traced_to_their_process_and_executable(exporter, spawn, build, tmp_path):
    program = os.fsencode(tmp_path) + b'/"<b>\n\\\xff'
    shutil.copy(build("bare.S", "-nostdlib", "-static"), program)
    pid = spawn(program).pid
    frame = failed_with(exporter, "chunk_not_found", 100, pid=pid).within("spin")[0].frames[-2]

    reply = exporter.get("/debug/processes")
    assert reply.headers["Content-Type"] == "application/json"
    listed = json.loads(reply.body)
    process = next(one for one in listed if one["pid"] == pid)
    path = program.decode(errors="replace")
    assert process["labels"].items() >= {"comm": '"<b>\n\\\ufffd', "exe": path, "uid": 0}.items()
    assert process["failures"] == {"chunk_not_found": process["samples"]["failed"]}
    assert process["last_error"] == {
        "reason": "chunk_not_found",
        "file": path,
        "offset": frame.address,
    }
    assert {one["runtime"] for one in listed if one["pid"] in (pid, os.getpid())} == {
        "native",
        "cpython",
    }

    text = exporter.get("/metrics").body
    subprocess.run(["promtool", "check", "metrics"], input=text, check=True)
    labels = rb'{executable="\"<b>\n\\?",reason="chunk_not_found"} '
    assert int(text.split(b"executable_unwind_failures_total" + labels)[1].split()[0]) >= 100
    assert exporter.metrics()(
        "executable_samples_total", executable="python3.11", outcome="complete"
    )
