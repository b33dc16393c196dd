"""Runs each libFuzzer target of tests/fuzz under ASan and UBSan.

FUZZ_SECONDS is the CPU time that each gets, and TEST_SEED changes its choices. An input that
crashes a target stays in build/fuzz; give it to that program as its argument to see it again.
"""

import os
import re
import subprocess

import pytest

from fuzz import seeds
from harness.paths import BUILD, ROOT

FUZZ_BUILD = BUILD / "fuzz"
SOURCES = sorted(path.stem for path in (ROOT / "tests/fuzz").glob("*.c"))
TARGETS = [name for name in SOURCES if name != "fuzz"]


@pytest.fixture(scope="module")
def programs():
    if not (FUZZ_BUILD / "build.ninja").exists():
        options = ["-Doptimization=1", "-Db_sanitize=address,undefined", "-Db_lundef=false"]
        options += ["-Dc_args=-fsanitize=fuzzer-no-link -fno-sanitize-recover=all -g1"]
        environment = {**os.environ, "CC": "clang-19"}
        subprocess.run(["meson", "setup", FUZZ_BUILD, ROOT, *options], env=environment, check=True)
    paths = {name: f"tests/fuzz/fuzz_{name}" for name in TARGETS}
    subprocess.run(["ninja", "-C", FUZZ_BUILD, *paths.values()], check=True)
    return {name: FUZZ_BUILD / path for name, path in paths.items()}


def run(*command, **variables):
    # GLib's own allocator would hide its blocks from ASan.
    environment = {**os.environ, "G_SLICE": "always-malloc", **variables}
    result = subprocess.run(
        command, env=environment, stderr=subprocess.PIPE, text=True, errors="replace", check=False
    )
    assert result.returncode == 0, result.stderr[-6000:]
    return result.stderr


@pytest.mark.parametrize("target", TARGETS)
def test_fuzz(target, programs, tmp_path):
    for number, seed in enumerate(getattr(seeds, target)()):
        (tmp_path / f"seed-{number}").write_bytes(seed)
    report = run(programs[target], *tmp_path.iterdir(), "-runs=1")
    assert re.search(r"understood [1-9]\d*, refused 0\n", report), report

    flags = [
        f"-seed={os.environ.get('TEST_SEED', '1')}",
        f"-artifact_prefix={FUZZ_BUILD}/{target}-",
    ]
    flags += ["-print_final_stats=1", "-print_funcs=0", "-timeout=0", "-malloc_limit_mb=256"]
    seconds = os.environ.get("FUZZ_SECONDS", "2")
    report = run(programs[target], tmp_path, *flags, FUZZ_SECONDS=seconds)
    executions = int(re.search(r"number_of_executed_units: (\d+)", report)[1])
    print(f"{target}: {executions} executions in {seconds} s")
    assert executions > 100
