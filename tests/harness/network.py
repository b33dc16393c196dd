"""A network of one's own, for servers that cannot be told to listen on loopback alone."""

import contextlib
import ctypes
import subprocess

CLONE_NEWNET = 0x40000000


@contextlib.contextmanager
def private_network():
    """Holds for this thread, and for the threads and processes that it starts meanwhile."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as before:
        assert libc.unshare(CLONE_NEWNET) == 0
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            yield
        finally:
            assert libc.setns(before.fileno(), CLONE_NEWNET) == 0
