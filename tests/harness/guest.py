"""Boots Debian's kernels under QEMU, without a network, and runs a script there as init."""

import base64
import lzma
import re
import shutil
import subprocess
from pathlib import Path

from harness import arm64
from harness.apt import output, private_apt
from harness.paths import CACHE

KERNELS = {
    "5.10": ("Debian", "bullseye", "linux-image-cloud-amd64"),
    "6.1": ("Debian", "bookworm", "linux-image-cloud-amd64"),
    "6.12": ("Debian-Security", "bookworm-security", "linux-image-6.12-cloud-amd64"),
}
ARM64 = "6.1-arm64"

# QEMU's own algorithm for pointer authentication is far quicker to emulate than Arm's.
MACHINES = {
    "amd64": ("ttyS0", "qemu-system-x86_64"),
    "arm64": (
        "ttyAMA0",
        "qemu-system-aarch64",
        "-M",
        "virt",
        "-cpu",
        "max,pauth-impdef=on,sve=off",
    ),
}

# With these options the guest's clock follows its instructions, so a loaded host does not raise
# the rate of samples, and sleeping takes no time. Not for x86-64, where 5.10 and 6.1 hang.
COUNTED_TIME = "-icount", "shift=1,sleep=off"

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /proc /sys /dev /tmp
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
ip link set lo up
send() {{ echo "<<$1"; base64; echo ">>"; }}
get() {{ wget -qO- "http://127.0.0.1:6464$1"; }}
await() {{  # a reply does not wait for a worker that is still reading kallsyms
    for try in $(seq 60); do
        get '/debug/pprof/profile?last=1h&format=folded&root=comm' | grep -q "$1" && return
        sleep 0.5
    done
    echo "never seen: $1"
}}
start_exporter() {{
    pprof_exporter --web.allow-unauthenticated --log.level=debug "$@" 2>/tmp/log &
    exporter=$!
    until get /debug/pprof/profile >/dev/null 2>&1; do
        kill -0 $exporter || {{ tail -n 30 /tmp/log; poweroff -f; }}
        sleep 0.2
    done
}}
{script}
poweroff -f
"""


def architecture_of(version):
    return "arm64" if version == ARM64 else "amd64"


def kernel_package(version):
    """The directory of the unpacked package."""
    archive, suite, meta_package = KERNELS[version.removesuffix("-arm64")]
    meta_package = meta_package.replace("amd64", architecture_of(version))
    directory = CACHE / f"linux-{version}"
    if (directory / "unpacked").exists():
        return directory / "unpacked"
    apt = private_apt(directory, archive, "deb", suite, architecture_of(version))
    package = re.search(r"Depends: (\S+)", output("apt-cache", *apt, "depends", meta_package))[1]
    output("apt-get", *apt, "download", package, cwd=directory)
    output("dpkg-deb", "-x", next(directory.glob(f"{package}_*.deb")), directory / "partial")
    return (directory / "partial").rename(directory / "unpacked")


def module(version, name, scratch):
    found = next(kernel_package(version).rglob(f"{name}.ko*"))
    if found.suffix == ".xz":
        (scratch / found.stem).write_bytes(lzma.decompress(found.read_bytes()))
        return scratch / found.stem
    return found


def libraries_of(program):
    needs = subprocess.run(["ldd", program], capture_output=True, text=True, check=False).stdout
    return {path: path for path in re.findall(r"(/\S+) \(0x", needs)}


def install(root, source, target, libraries=libraries_of):
    """Copies a file or a tree, and the libraries that a program needs."""
    destination = root / str(target).lstrip("/")
    destination.parent.mkdir(parents=True, exist_ok=True)
    if Path(source).is_dir():
        shutil.copytree(source, destination, dirs_exist_ok=True)
        return
    shutil.copy(source, destination)
    for path, library in libraries(Path(source)).items():
        if not (root / path.lstrip("/")).exists():
            install(root, library, path, libraries)


def run_in_guest(version, files, script, scratch, options=(), seconds=240):
    """`files` maps paths in the guest to paths here. Returns what the script gave to `send`."""
    root = scratch / "root"
    busybox, libraries = shutil.which("busybox"), libraries_of
    if version == ARM64:
        busybox, libraries = arm64.sysroot() / "bin/busybox", arm64.libraries_of
    for target, source in {"/bin/busybox": busybox, **files}.items():
        install(root, source, target, libraries)
    (root / "init").write_text(INIT.format(script=script))
    (root / "init").chmod(0o755)
    output("sh", "-c", "find . | cpio --quiet -o -H newc >../initramfs", cwd=root)
    terminal, *machine = MACHINES[architecture_of(version)]
    console = output(
        *(*machine, "-accel", "tcg,thread=single", "-smp", "2", "-m", "1024", *options),
        *("-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot"),
        *("-kernel", next(kernel_package(version).glob("boot/vmlinuz-*"))),
        *("-initrd", scratch / "initramfs"),
        *(
            "-append",
            f"console={terminal} quiet loglevel=1 panic=-1 cryptomgr.notests no_timer_check",
        ),
        stdin=subprocess.DEVNULL,
        errors="replace",
        timeout=seconds,
    )
    parts = dict(re.findall(r"<<(\w+)\n([^<]*?)>>", console, re.DOTALL))
    print(re.sub(r"<<\w+\n.*?>>", "", console, flags=re.DOTALL))
    return {name: base64.b64decode(text) for name, text in parts.items()}
