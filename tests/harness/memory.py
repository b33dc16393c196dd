"""What /proc says of a process's status and memory."""

import re
from pathlib import Path


def status_of(pid):
    return dict(re.findall(r"(\w+):\s+(.*)", Path(f"/proc/{pid}/status").read_text()))


def status_bytes(pid, key):
    return int(status_of(pid)[key].split()[0]) * 1024


def bytes_beside_maps(pid, key):
    """Less the resident pages that it shares with the kernel, which count as the kernel's maps."""
    smaps = Path(f"/proc/{pid}/smaps").read_text()
    shared = re.findall(r"bpf-map\n(?:.*\n)*?Rss:\s*(\d+)", smaps)
    return status_bytes(pid, key) - 1024 * sum(map(int, shared))
