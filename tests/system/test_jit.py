"""Names for anonymous code, from perf maps and jitdumps."""

import os
import subprocess
import time
from pathlib import Path

import pytest

from harness.exporter import wait_for
from harness.paths import SANITIZED_BUILD, WORKLOADS
from harness.programs import OWN_TMP


@pytest.fixture
def exporter(start_exporter):
    return start_exporter(program=SANITIZED_BUILD / "pprof_exporter")


class Jit:
    """A process with anonymous code and a /tmp of its own, whose perf map the test writes."""

    def __init__(self, exporter, spawn, program):
        with program.open() as file:
            command = *OWN_TMP, f"/proc/self/fd/{file.fileno()}"
            process = spawn(*command, stdout=subprocess.PIPE, pass_fds=[file.fileno()])
        self.exporter, self.pid = exporter, process.pid
        self.address = int(process.stdout.readline(), 16)
        self.map = Path(f"/proc/{self.pid}/root/tmp/perf-{self.pid}.map")

    def append(self, text):
        with self.map.open("a", newline="") as file:
            file.write(text)

    def name(self):
        samples = self.exporter.profile(seconds=0.1, pid=self.pid).samples.within("called_from_jit")
        assert all(sample.complete for sample in samples)
        (name,) = {s.names[s.names.index("called_from_jit") + 1] for s in samples}
        return name


@pytest.fixture
def jit(exporter, spawn, build):
    return Jit(exporter, spawn, build("jit.c", "-fno-omit-frame-pointer"))


def test_a_perf_map_is_followed_as_it_grows(jit):
    assert jit.name() == "[jit]"
    jit.append(f"junk\n\n{jit.address - 8:x} 8 before\n{jit.address:x} 8 JS:*a name  with gaps\r\n")
    assert jit.name() == "JS:*a name  with gaps"
    jit.append(f"0x{jit.address - 4:016x} 0x0000000000000020 half")
    assert jit.name() == "JS:*a name  with gaps"
    jit.append(" written\n")
    assert jit.name() == "half written"
    jit.append(f"{jit.address + 16:x} 8 takes some of its place\n")
    assert jit.name() == "[jit]"


def test_a_perf_map_that_is_written_anew(jit):
    jit.append(f"{jit.address:x} 8 first\n")
    assert jit.name() == "first"
    jit.map.write_text(f"{jit.address:x} 8 other\n1000 8 so that it is no shorter\n")
    assert jit.name() == "other"
    jit.map.unlink()
    jit.append(f"{jit.address:x} 8 in a new file\n")
    assert jit.name() == "in a new file"


def test_a_long_perf_map_takes_bounded_memory(jit):
    jit.append(f"{jit.address:x} 8 hot\n")
    assert jit.name() == "hot"
    jit.append("".join(f"{0x1000 + 16 * i:x} 10 {i:0100}\n" for i in range(200000)))
    assert jit.name() == "hot"
    used = wait_for(
        lambda: (n := jit.exporter.metrics()("memory_bytes", part="runtimes")) > 4e6 and n
    )
    assert used < 17 << 20


@pytest.mark.parametrize("kind", ["symlink", "hard link", "fifo", "another user's", "stale"])
def test_a_doubtful_perf_map_is_ignored(jit, kind):
    other = jit.map.with_name("other")
    other.write_text(f"{jit.address:x} 8 secret\n")
    if kind == "symlink":
        jit.map.symlink_to("other")
    elif kind == "hard link":
        jit.map.hardlink_to(other)
    elif kind == "fifo":
        os.mkfifo(jit.map)
    else:
        os.utime(other, (0, 0)) if kind == "stale" else os.chown(other, 65534, 65534)
        other.rename(jit.map)
    assert jit.name() == "[jit]"


@pytest.mark.parametrize("flag", ["--perf-basic-prof", "--perf-prof"])
def test_node_in_its_own_namespaces(exporter, spawn, flag):
    script = (WORKLOADS / "compiling.js").read_text()
    node = "node", flag, "--interpreted-frames-native-stack", "-e", script
    spawn("unshare", "--pid", "--fork", "--kill-child", *OWN_TMP, *node)

    def is_named():
        samples = exporter.profile(seconds=1, comm="node").samples
        in_jit = samples.where(
            lambda s: any(f.module == "[jit]" or f.name == "[jit]" for f in s.frames)
        )
        named = in_jit.where(lambda sample: any("outer" in name for name in sample.names))
        return named.total > 0.9 * in_jit.total > 300

    wait_for(is_named, 40)
    samples = exporter.samples(comm="node")
    print(f"{samples.share(lambda sample: sample.complete):.2%} complete")
    samples.expect(lambda sample: sample.complete, share=0.99)


def test_java(exporter, spawn, tmp_path):
    subprocess.run(["javac", "-d", tmp_path, WORKLOADS / "Spinner.java"], check=True)
    pid = spawn("java", "-XX:+PreserveFramePointer", "-cp", tmp_path, "Spinner").pid
    time.sleep(2)

    def is_named():
        """As its users must, this asks again once more has been compiled."""
        subprocess.run(["jcmd", str(pid), "Compiler.perfmap"], check=True)
        samples = exporter.profile(seconds=1, pid=pid).samples
        Path(f"/tmp/perf-{pid}.map").unlink()
        return samples.share(lambda s: s.complete and "Spinner." in "".join(s.names)) >= 0.97

    wait_for(is_named)
    assert exporter.metrics()("processes", runtime="jit") >= 1
