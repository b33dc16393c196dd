"""churn.py PROGRAM DIRECTORY: runs and deletes one new build of PROGRAM after another, for ever."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

PLACEHOLDER = bytes.fromhex("c0de" * 8)

image = Path(sys.argv[1]).read_bytes()
assert PLACEHOLDER in image, "link it with that build ID"
for number in itertools.count():
    program = Path(sys.argv[2]) / f"build{number}"
    program.write_bytes(image.replace(PLACEHOLDER, number.to_bytes(16, "big")))
    program.chmod(0o755)
    service = {"OTEL_SERVICE_NAME": f"job{number % 40}"}
    subprocess.run([program, "10"], env={**os.environ, **service}, check=True)
    program.unlink()
    if number % 20 == 0:
        subprocess.run(
            [sys.executable, "-c", f"def f{number}(): sum(range(10**6))\nf{number}()"], check=True
        )
