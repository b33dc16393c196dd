#!/usr/bin/env python3
"""embed.py OUTPUT.c METRICS.md FILE...: writes the page's files as a table in C.

The page's advice on each failure reason is one more file, made from the manual's table.
"""

import json
import re
import sys
from pathlib import Path

CONTENT_TYPES = {
    ".css": "text/css; charset=utf-8",
    ".html": "text/html; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".json": "application/json",
    ".svg": "image/svg+xml",
}


def read_advice(manual: str) -> dict[str, dict[str, str]]:
    """The page shows a row by itself, so remedies that point at other rows are written out."""
    section = manual.split("\n## Unwind failures\n")[1].split("\n## ")[0]
    section = re.sub(r"\[([^]]+)\]\(([\w.#-]+)\)", r"\1 (see `docs/\2`)", section)
    advice: dict[str, dict[str, str]] = {}
    above = ""
    for reason, cause, text in re.findall(r"^\| `(\w+)` \|(.*)\|(.*)\|$", section, re.MULTILINE):
        remedy = text.strip()
        if remedy == "The same":
            remedy = above
        elif other := re.fullmatch(r"As for `(\w+)`", remedy):
            remedy = advice[other[1]]["remedy"]
        advice[reason] = {"cause": cause.strip(), "remedy": remedy}
        above = remedy
    return advice


def table_row(name: str, content: bytes) -> str:
    path = "/" if name == "index.html" else f"/page/{name}"
    text = "".join(f"\\{byte:o}" for byte in content)
    return f'    {{"{path}", "{CONTENT_TYPES[Path(name).suffix]}", "{text}", {len(content)}}},\n'


def main(output: Path, manual: Path, *sources: Path) -> None:
    files = {source.name: source.read_bytes() for source in sources}
    files["advice.json"] = json.dumps(read_advice(manual.read_text("utf-8"))).encode()
    rows = "".join(table_row(name, content) for name, content in files.items())
    output.write_text(
        '#include "exporter/page/page.h"\n\n'
        f"const struct page_file page_files[] = {{\n{rows}    {{NULL}},\n}};\n"
    )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
