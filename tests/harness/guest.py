"""Boots Debian's kernels under QEMU, without a network, and runs a script there as init."""

import base64
import lzma
import re
import shutil
import subprocess
from pathlib import Path

from harness.apt import output, private_apt
from harness.paths import CACHE

KERNELS = {
    "5.10": ("Debian", "bullseye", "linux-image-cloud-amd64"),
    "6.1": ("Debian", "bookworm", "linux-image-cloud-amd64"),
    "6.12": ("Debian-Security", "bookworm-security", "linux-image-6.12-cloud-amd64"),
}

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mkdir -p /proc /sys /dev /tmp
mount -t proc proc /proc; mount -t sysfs sys /sys; mount -t devtmpfs dev /dev
ip link set lo up
send() {{ echo "<<$1"; base64; echo ">>"; }}
get() {{ wget -qO- "http://127.0.0.1:6464$1"; }}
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


def kernel_package(version):
    """The directory of the unpacked package."""
    archive, suite, meta_package = KERNELS[version]
    directory = CACHE / f"linux-{version}"
    if (directory / "unpacked").exists():
        return directory / "unpacked"
    apt = private_apt(directory, archive, "deb", suite)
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


def install(root, source, target):
    """Copies a file or a tree, and the libraries that a program needs."""
    destination = root / str(target).lstrip("/")
    destination.parent.mkdir(parents=True, exist_ok=True)
    if Path(source).is_dir():
        shutil.copytree(source, destination, dirs_exist_ok=True)
        return
    shutil.copy(source, destination)
    needs = subprocess.run(["ldd", source], capture_output=True, text=True, check=False).stdout
    for library in re.findall(r"(/\S+) \(0x", needs):
        if not (root / library.lstrip("/")).exists():
            install(root, library, library)


def run_in_guest(version, files, script, scratch):
    """`files` maps paths in the guest to paths here. Returns what the script gave to `send`."""
    root = scratch / "root"
    for target, source in {"/bin/busybox": shutil.which("busybox"), **files}.items():
        install(root, source, target)
    (root / "init").write_text(INIT.format(script=script))
    (root / "init").chmod(0o755)
    output("sh", "-c", "find . | cpio --quiet -o -H newc >../initramfs", cwd=root)
    console = output(
        *("qemu-system-x86_64", "-accel", "tcg,thread=single", "-smp", "2", "-m", "1024"),
        *("-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio", "-no-reboot"),
        *("-kernel", next(kernel_package(version).glob("boot/vmlinuz-*"))),
        *("-initrd", scratch / "initramfs"),
        *("-append", "console=ttyS0 quiet loglevel=1 panic=-1 cryptomgr.notests"),
        stdin=subprocess.DEVNULL,
        errors="replace",
        timeout=240,
    )
    parts = dict(re.findall(r"<<(\w+)\n([^<]*?)>>", console, re.DOTALL))
    print(re.sub(r"<<\w+\n.*?>>", "", console, flags=re.DOTALL))
    return {name: base64.b64decode(text) for name, text in parts.items()}
