"""Makes one process hang when it opens certain files, as it would on a dead file system."""

import contextlib
import ctypes
import os
import select
import struct
import threading

FAN_CLASS_CONTENT, FAN_MARK_ADD, FAN_OPEN_PERM, FAN_ALLOW, AT_FDCWD = 4, 1, 0x10000, 1, -100
EVENT = struct.Struct("IBBHQii")


@contextlib.contextmanager
def stalled_opens(paths, pid):
    """Yields the list of opens that are being held. They go on when the block ends.

    Run such a file through `env`: Python holds its lock until a child's first exec is done.
    """
    libc = ctypes.CDLL(None, use_errno=True)
    group = libc.fanotify_init(FAN_CLASS_CONTENT | 1, os.O_RDONLY | os.O_CLOEXEC)
    assert group >= 0, os.strerror(ctypes.get_errno())
    mask = ctypes.c_uint64(FAN_OPEN_PERM)
    for path in paths:
        assert libc.fanotify_mark(group, FAN_MARK_ADD, mask, AT_FDCWD, os.fsencode(path)) == 0
    held, done = [], threading.Event()

    def answer():
        while not done.is_set():
            if not select.select([group], [], [], 0.02)[0]:
                continue
            *_, fd, opener = EVENT.unpack(os.read(group, EVENT.size))
            if opener == pid:
                held.append(fd)
            else:
                os.write(group, struct.pack("iI", fd, FAN_ALLOW))
                os.close(fd)

    thread = threading.Thread(target=answer)
    thread.start()
    try:
        yield held
    finally:
        done.set()
        thread.join()
        for fd in group, *held:
            os.close(fd)
