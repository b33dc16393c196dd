"""Cross-builds for arm64, against Debian's packages unpacked in the cache."""

import functools
import re

from harness.apt import output, unpacked
from harness.paths import BUILD, ROOT

TRIPLET = "aarch64-linux-gnu"
COMPILER = f"{TRIPLET}-gcc"
FOR_TESTS = "busybox-static libcmocka-dev libstdc++6 libssl3 musl-dev python3.11-minimal"


def build_packages():
    return re.search(r'BUILD_PACKAGES="(.*?)"', (ROOT / "contrib/dev").read_text(), re.S)[1].split()


@functools.cache
def sysroot():
    libraries = [name for name in build_packages() if name.endswith("-dev")]
    return unpacked("arm64", *libraries, *FOR_TESTS.split(), architecture="arm64")


def library_directories():
    return [sysroot() / parent / TRIPLET for parent in ("lib", "usr/lib")]


def flags():
    return f"--sysroot={sysroot()}", *(f"-Wl,-rpath-link,{d}" for d in library_directories())


def cross_build(*targets):
    """Returns the paths of these targets of the project."""
    directory = BUILD / f"arm64-{sysroot().name}"
    if not (directory / "build.ninja").exists():
        directory.mkdir(exist_ok=True)
        search = [str(sysroot() / "usr" / d / "pkgconfig") for d in (f"lib/{TRIPLET}", "share")]
        (directory / "cross.ini").write_text(f"""
[binaries]
c = {[COMPILER, *flags()]}
ar = '{TRIPLET}-ar'
pkgconfig = 'pkgconf'
[properties]
sys_root = '{sysroot()}'
pkg_config_libdir = {search}
[host_machine]
system = 'linux'
cpu_family = 'aarch64'
cpu = 'aarch64'
endian = 'little'
""")
        options = "-Dwerror=true", "-Ddebug=false", "-Dtests=enabled"
        output("meson", "setup", "--cross-file", directory / "cross.ini", *options, directory, ROOT)
    output("ninja", "-C", directory, *targets)
    return [directory / target for target in targets]


def libraries_of(program):
    """Maps the paths of the loader and the libraries that it names to theirs in the sysroot."""
    listing = output("readelf", "-Wdl", program) if program.read_bytes()[:4] == b"\x7fELF" else ""
    paths = [sysroot() / name for name in re.findall(r"interpreter: /(.*)\]", listing)]
    for name in re.findall(r"NEEDED.*\[(.*)\]", listing):
        paths += [d / name for d in library_directories() if (d / name).exists()]
    return {f"/{path.relative_to(sysroot())}": path for path in paths}
