import contextlib
import functools
from pathlib import Path

import pytest

from harness import go_programs, namespace, programs
from harness.exporter import Exporter


def pytest_configure(config):
    if not namespace.is_inside():
        config.pluginmanager.getplugin("capturemanager").stop_global_capturing()
        namespace.enter()


def pytest_unconfigure(config):
    reporter = config.pluginmanager.getplugin("terminalreporter")
    passed, failed, errors, skipped = (
        len(reporter.stats.get(kind, [])) for kind in ("passed", "failed", "error", "skipped")
    )
    print(f"{passed} passed, {failed + errors} failed" + f", {skipped} skipped" * bool(skipped))


@pytest.fixture
def cleanup():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def start_exporter(cleanup):
    """Each one must also stop cleanly on SIGTERM."""

    def start(*flags, **options):
        exporter = Exporter(*flags, **options)
        cleanup.callback(exporter.stop)
        return exporter

    return start


@pytest.fixture
def exporter(start_exporter):
    return start_exporter()


@pytest.fixture
def spawn(cleanup):
    return lambda *command, **options: cleanup.enter_context(programs.running(command, **options))


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    @functools.cache
    def compile_program(source, *flags, compiler="gcc"):
        program = tmp_path_factory.mktemp("workload") / Path(source).stem
        return programs.compile_workload(program, source, *flags, compiler=compiler)

    return compile_program


@pytest.fixture(scope="session")
def build_go(tmp_path_factory):
    @functools.cache
    def build(kind, package=".", strip="-s -w", **variables):
        program = tmp_path_factory.mktemp("go") / "scenes"
        go_programs.build(program, kind, package, strip, variables)
        return program

    return build


@pytest.fixture
def spinner(build):
    return build("spinner.c")
