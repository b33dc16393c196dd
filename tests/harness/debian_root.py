"""Clean Debian 12 systems, to enter as a container does or to boot under QEMU."""

import contextlib
import shutil
import subprocess
from pathlib import Path

from harness.apt import mirror_of, output
from harness.guest import kernel_package
from harness.paths import CACHE

# It keeps our PID namespace, so what runs there can profile only what the tests started.
ENTER = """
mount --bind "$0" "$0"; cd "$0"
mount -t proc proc proc; mount --rbind /sys sys; mount --rbind /dev dev
pivot_root . mnt; umount -l /mnt; cd /
exec env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive "$@"
"""

CHECK_UNIT = """
[Unit]
After=multi-user.target
SuccessAction=poweroff-force
FailureAction=poweroff-force
[Service]
WorkingDirectory=/results
ExecStart=sh -c 'sh -ex /check >script.log 2>&1; journalctl >journal; sync'
"""


def minimal_debian():
    """A tar file of the required packages and apt."""
    archive = CACHE / "debian-12.tar"
    if not archive.exists():
        partial = archive.with_suffix(".partial.tar")
        output(
            "mmdebstrap", "--quiet", "--variant=minbase", "bookworm", partial, mirror_of("Debian")
        )
        partial.rename(archive)
    return archive


def unpack_debian(root):
    output("tar", "-C", root, "-xf", minimal_debian())
    for name in "etc/resolv.conf", "etc/hosts":
        shutil.copy(Path("/") / name, root / name)


def within(root):
    """A command prefix."""
    return ["unshare", "--mount", "sh", "-ec", ENTER, root]


def boot(root, version, script, scratch):
    """Runs a script once systemd is up, and returns the directory of the files that it wrote."""
    system = scratch / "system.img"
    units = root / "etc/systemd/system"
    (root / "check").write_text(script)
    (root / "results").mkdir(exist_ok=True)
    (units / "check.service").write_text(CHECK_UNIT)
    with contextlib.suppress(FileExistsError):
        (units / "multi-user.target.wants/check.service").symlink_to("../check.service")
    output("mke2fs", "-qt", "ext4", "-O", "^has_journal", "-d", root, system, "2G")

    machine = "-accel tcg,thread=single -smp 2 -m 1024 -nodefaults -nic none -display none"
    command = ["qemu-system-x86_64", *machine.split(), "-serial", "stdio", "-no-reboot"]
    command += ["-drive", f"file={system},if=none,format=raw,id=system,cache=unsafe"]
    command += ["-device", "nvme,drive=system,serial=0"]
    command += ["-kernel", next(kernel_package(version).glob("boot/vmlinuz-*"))]
    options = "root=/dev/nvme0n1 rw rootwait console=ttyS0 quiet panic=-1 cryptomgr.notests"
    options += " systemd.mask=getty.target systemd.mask=serial-getty@ttyS0.service"  # no udev
    subprocess.run(
        [*command, "-append", options], stdin=subprocess.DEVNULL, timeout=900, check=True
    )
    output("debugfs", "-R", f"rdump /results {scratch}", system)
    system.unlink()
    return scratch / "results"
