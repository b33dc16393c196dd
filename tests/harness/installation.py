"""The built programs, where any user can run them."""

import contextlib
import shutil
import tempfile
from pathlib import Path

from harness.paths import BUILD


def programs():
    return [path for path in BUILD.glob("pprof_*") if path.is_file()]


@contextlib.contextmanager
def public_directory():
    """pytest's own directories, and perhaps the checkout, are closed to other users."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        for program in programs():
            shutil.copy(program, name)
        yield Path(name)
