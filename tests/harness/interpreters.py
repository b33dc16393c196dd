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
FROM_SOURCE = {"shared": "--enable-shared", "musl": "CC=musl-gcc"}
ALL = ["debian", *FROM_CONDA, *(pytest.param(name, marks=pytest.mark.slow) for name in FROM_SOURCE)]

# musl-gcc reports glibc's triplet, which configure refuses; and setup.py would look for glibc's
# headers, so the modules that the tests need are linked in.
MODULES = "_asyncio|_contextvars|_opcode|_posixsubprocess|_socket|_struct|array|binascii|fcntl|math"
FOR_MUSL = rf"""sed -i 's/MULTIARCH=.*--print-multiarch.*/MULTIARCH=/' configure
    export PKG_CONFIG_LIBDIR=/nonexistent
    sed -En 's/^#(({MODULES}|select|unicodedata) \w+\.c)$/\1/p' \
        Modules/Setup >Modules/Setup.local"""


def conda_prefix(name, *packages):
    prefix = CACHE / name
    if not (prefix / "conda-meta/history").exists():
        if not shutil.which("micromamba") and not os.environ.get("CI"):
            pytest.skip("micromamba is not installed")
        output("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *packages)
    return prefix


def built_from_source(name):
    directory = CACHE / f"python-{name}"
    prefix = directory / "installed"
    if not (prefix / "bin/python3").exists():
        apt = private_apt(directory, "Debian", "deb-src", "bookworm")
        output("apt-get", *apt, "source", "--download-only", "python3.11", cwd=directory)
        archive = next(directory.glob("*.orig.tar.?z"))
        output(
            "tar", "xf", archive, "--one-top-level=source", "--strip-components=1", cwd=directory
        )
        common = [f"--prefix={prefix}", f"LDFLAGS=-Wl,-rpath,{prefix}/lib", "OPT=-O1 -DNDEBUG"]
        common += ["--without-ensurepip", "--disable-test-modules"]
        script = FOR_MUSL if name == "musl" else ":"
        script += '; ./configure "$@" && make -j"$(nproc)" && make COMPILEALL_OPTS=-j0 install'
        output("sh", "-c", script, "sh", *common, FROM_SOURCE[name], cwd=directory / "source")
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
