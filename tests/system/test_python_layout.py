"""What we know of each CPython, against its own headers and its own line numbers."""

import pytest

from harness import interpreters
from harness.apt import output
from harness.interpreters import PROBE, include_directory, interpreter, layout_of
from harness.python_programs import SOURCES

CONSTANTS = {"tuple_size", "tuple_items", "type_name", "type_flags", "cell_value"}
CONSTANTS |= {"copies_entries", "owner_c_stack"}

pytestmark = pytest.mark.parametrize("name", interpreters.ALL)


def test_offsets_match_the_headers(name, build):
    python = interpreter(name)
    include = include_directory(python)
    program = build("python/header_layout.c", "-w", f"-I{include}", f"-idirafter{include}/internal")
    stated = {key: int(value) for key, value in map(str.split, output(program).splitlines())}
    ours = layout_of(python)
    unneeded = {key: 0 for key in ours.keys() - CONSTANTS}
    assert {key: ours[key] for key in unneeded | stated} == unneeded | stated


def test_lines_match_cpython(name):
    python = interpreter(name)
    listing = output(python, SOURCES / "line_tables.py").splitlines()
    tables, expected = zip(*(line.split("|") for line in listing), strict=True)
    found = output(PROBE, "lines", str(layout_of(python)["minor"]), input="\n".join(tables))
    assert len(tables) > 1000
    for ours, theirs in zip(found.splitlines(), expected, strict=True):
        assert ours.split() == theirs.split()
