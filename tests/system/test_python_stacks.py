"""Python stacks, on every version. One exporter serves the file; PIDs keep the tests apart."""

import os
import re
import subprocess

import pytest

from harness import interpreters
from harness.exporter import Exporter
from harness.interpreters import DEBIAN, include_directory, interpreter, layout_of
from harness.python_programs import SOURCES, python_frames

SCENES = SOURCES / "scenes.py"


@pytest.fixture(scope="module")
def exporter():
    exporter = Exporter()
    yield exporter
    exporter.stop()


@pytest.fixture(scope="module", params=interpreters.ALL)
def python(request):
    return interpreter(request.param)


@pytest.fixture
def play(exporter, build):
    """Runs a scene to its end, and only then asks for its samples."""

    def run(python, scene, **query):
        compiler = "musl-gcc" if "musl" in str(python) else "gcc"
        flags = "-shared", "-fPIC", f"-I{include_directory(python)}"
        module = build("python/extension.c", *flags, compiler=compiler)
        if not module.with_suffix(".so").exists():
            module.with_suffix(".so").hardlink_to(module)
        environment = {**os.environ, "PYTHONPATH": module.parent, "PYTHONDONTWRITEBYTECODE": "1"}
        with subprocess.Popen([python, SCENES, scene], env=environment) as process:
            assert process.wait() == 0
        return exporter.samples(pid=process.pid, **query)

    return run


def line_of(comment):
    lines = SCENES.read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if re.search(f"# {comment}( |$)", line))


def python_names(sample):
    return [frame.name for frame in reversed(python_frames(sample))]


def is_rooted(sample):
    """Debian's musl has no unwind tables, so there the native stack ends in its start-up code."""
    return (
        sample.complete or "ld-musl" in sample.frames[-2].module or "musl" in sample.labels["exe"]
    )


def test_methods_files_and_lines(play, python):
    chain = ["<module>", "methods", "Shop.__init__", "Shop.serve", "Shop.open", "Shop.in_cell"]
    chain += ["free", "spin"]
    samples = play(python, "methods").within("spin")
    samples.expect(lambda sample: sample.has(*chain) and is_rooted(sample), share=0.99, least=200)
    samples.expect(lambda sample: python_names(sample) == chain)
    samples.expect(lambda sample: {"Py_BytesMain", "_Py_UnixMain"} & set(sample.names), 0.98)
    lines = [line_of(f"in {name.strip('<>').removeprefix('Shop.')}") for name in chain[:-1]]
    places = [(str(SCENES), line) for line in [*lines, line_of("the hot line")]]
    samples.expect(lambda s: [(f.file, f.line) for f in python_frames(s)][::-1] == places, 0.9)


def test_python_and_c_alternate_in_order(play, python):
    inner = "alternate.<locals>.<lambda>" if layout_of(python)["minor"] >= 11 else "<lambda>"
    chain = ["<module>", *["alternate", "call_back", inner] * 100, "alternate", "spin"]
    samples = play(python, "alternate").within("spin")
    samples.expect(lambda sample: sample.has(*chain) and is_rooted(sample), share=0.98)


def test_the_interpreter_can_be_shown(play, python):
    samples = play(python, "generators", interpreter="show").within("spin")
    samples.expect(lambda sample: not sample.has("generators", "outer_generator"), 0.98)
    chain = ["<module>", "generators", "outer_generator", "inner_generator", "spin"]
    samples.expect(lambda sample: python_names(sample) == chain)
    samples.expect(lambda s: s.has("_PyEval_EvalFrameDefault", "outer_generator"), share=0.98)


def test_each_thread_has_its_own_stack(play, python):
    samples = play(python, "threads")
    for target in "thread_0", "thread_1", "thread_2", "thread_3":
        mine = samples.within(target)
        assert 200 < mine.total < 400
        mine.expect(lambda s, target=target: s.has("Thread.run", target, "spin"), share=0.97)
        mine.expect(lambda sample: python_names(sample)[0] == "Thread._bootstrap")
        lines = mine.where(lambda sample: python_frames(sample)[0].name == "spin")
        lines.expect(lambda sample: python_frames(sample)[0].line == line_of("the hot line"), 0.9)
    without_gil = samples.within("spin_without_gil")
    without_gil.expect(lambda sample: sample.has("Thread.run", "released"), least=300)
    without_gil.expect(lambda s: s.names.index("spin_without_gil") < s.names.index("released"))


def test_asyncio_tasks(play, python):
    samples = play(python, "tasks").within("spin")
    samples.expect(
        lambda s: python_names(s)[-4:] == ["Handle._run", "outer_task", "inner_task", "spin"]
    )
    samples.expect(lambda s: python_names(s)[:2] == ["<module>", "tasks"] and is_rooted(s), 0.99)


def test_every_kind_of_string(play, python):
    frames = {(f.name, f.file) for s in play(python, "texts") for f in python_frames(s)}
    assert frames >= {
        (name, "/srv/😀/\ufffd.py") for name in ("café", "привет", "函数", "\U00020000")
    }
    assert ("free", "/не компакт.py") in frames or layout_of(python)["minor"] == 7


def test_a_reused_address_gets_its_new_name(play, python):
    def is_right(sample):
        _, marker, caller = python_frames(sample)[:3]
        number = int(marker.name.removeprefix("marker_"))
        return caller.name.endswith(f"end_{number:03}") and caller.file.endswith(f"/{number:03}.py")

    play(python, "reused_addresses").within("spin").expect(is_right, least=400)


def test_deep_recursion(play, python):
    chain = ["<module>", "deep", *["recurse"] * 901, "spin"]
    play(python, "deep").within("spin").expect(lambda sample: python_names(sample) == chain)


def test_deeper_recursion_keeps_its_leaf_end(play):
    samples = play(DEBIAN, "too_deep").within("spin")
    samples.expect(lambda s: s.names[-2:] == ["recurse", "[truncated]"] and len(s.names) == 999)


def test_the_main_thread_among_500(play):
    play(DEBIAN, "crowd").within("spin").expect(
        lambda s: s.has("<module>", "crowd", "spin"), least=200
    )


@pytest.mark.parametrize(
    ("scene", "library"), [("hashing", "libcrypto"), ("multiplying", "_multiarray_umath")]
)
def test_libraries_that_release_the_gil(play, scene, library):
    samples = play(DEBIAN, scene).where(lambda sample: library in sample.frames[0].module)
    samples.expect(lambda s: s.has("<module>", scene) and s.complete, share=0.99, least=100)


def test_greenlets(play):
    samples = play(DEBIAN, "greenlets").within("spin")
    stacks = {tuple(python_names(sample)) for sample in samples}
    assert stacks == {("in_greenlet", "spin"), ("<module>", "greenlets", "spin")}
    samples.expect(lambda sample: sample.complete)


def test_pprof_keeps_angle_brackets(exporter, play, tmp_path):
    play(DEBIAN, "methods")
    command = ["go", "tool", "pprof", "-top", "-nodefraction=0", "-lines", exporter.address]
    report = subprocess.check_output(
        command, env={**os.environ, "PPROF_TMPDIR": tmp_path}, text=True
    )
    assert f"<module> {SCENES}:{line_of('in module')}\n" in report
