"""Real CPython interpreters: Debian's, conda-forge's, and some built from Debian's sources."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.apt import output, private_apt
from harness.paths import BUILD, CACHE

DEBIAN = Path("/usr/bin/python3.11")
PROBE = BUILD / "tests/cpython_probe"
FROM_CONDA = ["3.7", "3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t", "3.15"]
FROM_SOURCE = {
    "shared": ("bookworm", "python3.11", ["--enable-shared"]),
    "musl": ("bookworm", "python3.11", ["CC=musl-gcc"]),
    "tail-call": ("forky", "python3.14", ["CC=clang-19", "--with-tail-call-interp"]),
}
ALL = ["debian", *FROM_CONDA, *(pytest.param(name, marks=pytest.mark.slow) for name in FROM_SOURCE)]


def conda_prefix(name, *packages):
    prefix = CACHE / name
    if not (prefix / "conda-meta/history").exists():
        if not shutil.which("micromamba") and not os.environ.get("CI"):
            pytest.skip("micromamba is not installed")
        output("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *packages)
    return prefix


def built_from_source(name):
    suite, package, options = FROM_SOURCE[name]
    directory = CACHE / f"python-{name}"
    prefix = directory / "installed"
    if not (prefix / "bin/python3").exists():
        apt = private_apt(directory, "Debian", "deb-src", suite)
        output("apt-get", *apt, "source", "--download-only", package, cwd=directory)
        archive = next(directory.glob("*.orig.tar.?z"))
        output("tar", "xf", archive, "--one-top-level=source", "--strip-components=1", cwd=directory)
        common = [f"--prefix={prefix}", f"LDFLAGS=-Wl,-rpath,{prefix}/lib", "OPT=-O1 -DNDEBUG"]
        common += ["--without-ensurepip", "--disable-test-modules"]
        # musl-gcc reports glibc's triplet, which CPython's configure refuses.
        script = "sed -i 's/^MULTIARCH=.*/MULTIARCH=/' configure" if name == "musl" else ":"
        script += '; ./configure "$@" && make -j"$(nproc)" && make COMPILEALL_OPTS=-j0 install'
        output("sh", "-c", script, "sh", *common, *options, cwd=directory / "source")
    return prefix


def interpreter(name):
    if name == "debian":
        return DEBIAN
    if name in FROM_SOURCE:
        return built_from_source(name) / "bin/python3"
    version = name.removesuffix("t")
    build = f"=*_cp{name.replace('.', '')}" if name != version else ""
    return conda_prefix(f"python-{name}", f"python={version}.*{build}") / "bin/python3"


def include_directory(python):
    return output(python, "-c", "import sysconfig; print(sysconfig.get_path('include'))").strip()


def layout_of(python):
    """The offsets that the exporter would use for it."""
    library = re.search(r"(/\S+libpython\S+) \(", subprocess.getoutput(f"ldd {python}"))
    lines = output(PROBE, "layout", library[1] if library else python).splitlines()
    return {key: int(value) for key, value in map(str.split, lines)}
