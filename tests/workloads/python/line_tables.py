"""Prints the line table of each code object in some modules, and CPython's reading of it."""

import base64
import dis
import os


def lines_of(code):
    lines = [0] * (len(code.co_code) // 2)
    if hasattr(code, "co_lines"):
        ranges = code.co_lines()
    else:
        starts = list(dis.findlinestarts(code))
        ranges = [(start, len(code.co_code), line) for start, line in starts]
    for start, end, line in ranges:
        lines[start // 2 : end // 2] = [line or 0] * ((end - start) // 2)
    return lines


def show(code):
    table = getattr(code, "co_linetable", None)
    encoded = base64.b64encode(code.co_lnotab if table is None else table).decode()
    print(code.co_firstlineno, encoded, len(code.co_code), end="|")
    print(*lines_of(code))
    for constant in code.co_consts:
        if hasattr(constant, "co_code"):
            show(constant)


for name in "argparse", "asyncio/base_events", "_pydecimal", "typing", "tarfile", "inspect":
    with open(os.path.join(os.path.dirname(os.__file__), name + ".py"), "rb") as source:
        show(compile(source.read(), name, "exec"))
show(compile("for x in y:" + "\n" * 70000 + " z = " + "x + " * 300 + "x", "far apart", "exec"))
