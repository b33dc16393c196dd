"""Reads a pprof profile, and checks it against what pprof, Parca and Pyroscope require."""

import functools
import gzip
import importlib
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass

from harness.paths import ROOT

INCOMPLETE_ROOTS = ("[truncated]", "[unwind failed: ")


@functools.cache
def messages():
    with tempfile.TemporaryDirectory() as directory:
        command = ["protoc", f"--python_out={directory}", "profile.proto"]
        subprocess.run(command, cwd=ROOT / "exporter/profile", check=True)
        sys.path.insert(0, directory)
        module = importlib.import_module("profile_pb2")
        sys.path.remove(directory)
    return module


@dataclass(frozen=True)
class Frame:
    name: str
    system_name: str
    file: str
    line: int
    module: str
    build_id: str
    address: int


@dataclass
class Sample:
    frames: list  # leaf first
    count: int
    labels: dict

    @functools.cached_property
    def names(self):
        return [frame.name for frame in self.frames]

    @functools.cached_property
    def user_names(self):
        return [frame.name for frame in self.frames if frame.module != "[kernel.kallsyms]"]

    @property
    def complete(self):
        return not self.frames[-1].name.startswith(INCOMPLETE_ROOTS)

    def has(self, *chain):
        """Whether these functions call one another directly, outermost first."""
        return f";{';'.join(chain)};" in f";{';'.join(reversed(self.names))};"


class Samples(list):
    @property
    def total(self):
        return sum(sample.count for sample in self)

    def where(self, test):
        return Samples(sample for sample in self if test(sample))

    def within(self, *chain):
        return self.where(lambda sample: sample.has(*chain))

    def share(self, test):
        assert self.total, "there are no samples"
        return self.where(test).total / self.total

    def expect(self, test, share=1.0, least=20):
        """Asserts that there are enough samples and that `share` of them pass."""
        assert self.total >= least, f"only {self.total} samples:\n{self}"
        rest = self.where(lambda sample: not test(sample))
        assert self.share(test) >= share, f"{rest.total} of {self.total} differ:\n{rest}"

    def __str__(self):
        stacks = Counter()
        for sample in self:
            stacks[" < ".join(sample.names)] += sample.count
        return "\n".join(f"{n:6} {stack[:1500]}" for stack, n in stacks.most_common(12))

    __repr__ = __str__


class Profile:
    def __init__(self, body):
        self.encoded = gzip.decompress(body)
        self.raw = raw = messages().Profile.FromString(self.encoded)  # refuses invalid UTF-8
        self.text = text = list(raw.string_table)
        self.check()
        self.start = raw.time_nanos / 1e9
        self.duration = raw.duration_nanos / 1e9
        self.comments = [text[index] for index in raw.comment]
        frames = [self.frames_of(location) for location in raw.location]
        self.samples = Samples(
            Sample(
                [frame for number in sample.location_id for frame in frames[number - 1]],
                sample.value[0],
                {text[one.key]: text[one.str] if one.str else one.num for one in sample.label},
            )
            for sample in raw.sample
        )
        self.cpu_seconds = sum(sample.value[1] for sample in raw.sample) / 1e9

    def frames_of(self, location):
        mapping = self.raw.mapping[location.mapping_id - 1]
        place = self.text[mapping.filename], self.text[mapping.build_id], location.address
        frames = []
        for line in location.line:
            function = self.raw.function[line.function_id - 1]
            names = (self.text[i] for i in (function.name, function.system_name, function.filename))
            frames.append(Frame(*names, line.line, *place))
        return frames

    def check(self):
        raw, text = self.raw, self.text
        types = [(text[t.type], text[t.unit]) for t in (*raw.sample_type, raw.period_type)]
        assert types == [("samples", "count"), ("cpu", "nanoseconds"), ("cpu", "nanoseconds")]
        assert text[0] == "" and max(len(one.encode()) for one in text) <= 2048
        assert raw.time_nanos > 0 and raw.duration_nanos > 0 and raw.period > 0
        for table in raw.mapping, raw.location, raw.function:
            assert [one.id for one in table] == list(range(1, len(table) + 1))
        assert all(mapping.has_functions or mapping.build_id for mapping in raw.mapping)
        assert all(function.name for function in raw.function)
        for location in raw.location:
            assert location.mapping_id and all(line.function_id for line in location.line)
            assert bool(location.line) == raw.mapping[location.mapping_id - 1].has_functions
            assert location.address < 1 << 32, "a virtual address left the daemon"
        for sample in raw.sample:
            assert 1 <= len(sample.location_id) <= 1000 and len(sample.label) <= 30
            assert sample.value[0] > 0 and sample.value[1] == sample.value[0] * raw.period
