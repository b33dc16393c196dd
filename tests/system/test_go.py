"""Stripped Go programs: names, lines, inlined calls, and stacks across Go's switches of stack."""

import gzip
import re
import subprocess

import pytest

from harness.apt import output
from harness.exporter import wait_for
from harness.go_programs import KINDS, SOURCE
from harness.paths import BUILD
from harness.profile import messages

MAIN = "runtime.goexit", "runtime.main", "main.main"


def place_of(comment):
    lines = (SOURCE / "main.go").read_text().splitlines()
    return str(SOURCE / "main.go"), next(n for n, x in enumerate(lines, 1) if x.endswith(comment))


@pytest.mark.parametrize("kind", KINDS)
def test_names_lines_and_inlined_calls(exporter, spawn, build_go, kind):
    samples = exporter.wait_for_samples(300, pid=spawn(build_go(kind), "inline").pid)
    samples.expect(lambda sample: sample.complete, share=0.99)
    hot = samples.where(lambda sample: sample.names[0] == "main.inlined")
    hot.expect(lambda sample: sample.has(*MAIN, "main.outer", "main.inlined"), least=200)
    places = [place_of("the hot line"), place_of("the call")]
    hot.expect(lambda sample: [(frame.file, frame.line) for frame in sample.frames[:2]] == places)
    assert exporter.metrics()("frames_total", source="go") > hot.total


@pytest.mark.parametrize(
    ("scene", "leaf", "callers"),
    [
        ("allocate", "runtime.(*mheap).allocSpan", ["main.allocate"]),
        ("clock", "time.now", ["main.clock"]),
        ("deep", "main.inlined", ["main.deep", *["main.recurse"] * 201]),
        ("cgo", "in_c", ["main.callC"]),
    ],
)
def test_stacks_are_whole_from_the_first_sample(exporter, spawn, build_go, scene, leaf, callers):
    pid = spawn(build_go("cgo", strip="-w"), scene).pid
    samples = exporter.wait_for_samples(1500, pid=pid)
    samples.expect(lambda sample: sample.complete, share=0.995)
    samples.within(leaf).expect(lambda sample: sample.has(*MAIN, *callers), share=0.95, least=10)


@pytest.mark.parametrize("kind", ["pure", "cgo-pie"])
def test_a_growing_stack_is_charged_as_by_gos_own_profiler(
    exporter, spawn, build_go, tmp_path, kind
):
    own = tmp_path / "own.pprof"
    pid = spawn(build_go(kind), "grow", own).pid
    wait_for(own.exists)
    raw = messages().Profile.FromString(gzip.decompress(own.read_bytes()))
    names = {function.id: raw.string_table[function.name] for function in raw.function}
    lines = {place.id: [names[line.function_id] for line in place.line] for place in raw.location}
    theirs = (";".join(name for n in one.location_id for name in lines[n]) for one in raw.sample)
    assert any("runtime.copystack;runtime.newstack;main.climb;main.climb" in one for one in theirs)

    growing = exporter.wait_for_samples(1000, pid=pid).within(
        "runtime.newstack", "runtime.copystack"
    )
    growing.expect(lambda s: s.complete and s.has("main.climb", "runtime.morestack"), 0.95, 100)
    growing.within("main.climb").expect(lambda s: s.has("main.climber", "main.climb"), 0.99)


def test_callbacks_from_c(exporter, spawn, build_go):
    samples = exporter.wait_for_samples(500, pid=spawn(build_go("cgo", strip="-w"), "cgo").pid)
    order = ["main.inlined", "main.calledBack", "in_c", "main._Cfunc_in_c", "main.main"]
    samples.within("main.inlined").expect(lambda s: [n for n in s.names if n in order] == order)


def test_10000_addresses_agree_with_other_tools(build_go):
    """Go's addr2line knows the function and the line; llvm-symbolizer the inlined calls, from DWARF
    that we are not given."""
    program = build_go("pure", "cmd/gofmt", strip="")
    stripped = program.with_name("stripped")
    output("strip", "-o", stripped, program)
    blocks = output(BUILD / "tests/go_probe", stripped, "10000").split("\n\n")[:-1]
    ours = [block.split("\n") for block in blocks]
    addresses = "".join(lines[0] + "\n" for lines in ours)
    assert len(ours) == 10000 and sum(len(lines) > 3 for lines in ours) > 500

    def plain(names):
        """Tools differ in whether they spell out type arguments and calling conventions."""
        return [re.sub(r"\[.*\]|\.abi0$", "", name) for name in names]

    go = output("go", "tool", "addr2line", program, input=addresses).splitlines()
    places = [(plain([name]), place) for name, place in zip(go[::2], go[1::2], strict=True)]
    symbolizer = ["llvm-symbolizer-19", "--output-style=GNU", "--addresses", f"--obj={program}"]
    llvm = re.split(r"(?m)^(?=0x)", output(*symbolizer, input=addresses))[1:]
    differing = [
        (lines, place, chain)
        for lines, place, chain in zip(ours, places, llvm, strict=True)
        if (plain(lines[-2:-1]), lines[2]) != place
        or plain(lines[1::2]) != plain(chain.splitlines()[1::2])
    ]
    print(f"{len(differing)} of {len(ours)} differ")
    assert len(differing) <= 10, differing[:4]


def test_inspect_knows_its_functions(build_go):
    inspect = BUILD / "pprof_exporter", "inspect", build_go("pure")
    assert "runtime   Go\n" in output(*inspect)
    address = output(*inspect, "--symbol=^main.outer$").split()[0]
    assert f"function  main.outer at {SOURCE}/main.go:" in output(*inspect, f"--address={address}")


def test_damaged_tables_do_no_harm(build_go):
    probe = BUILD / "sanitized/tests/go_probe"
    subprocess.run([probe, build_go("pure"), "200", "damaged"], check=True, stdout=subprocess.PIPE)
