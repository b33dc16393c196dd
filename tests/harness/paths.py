"""Where the sources, the builds and the downloaded test programs are."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD_DIR", ROOT / "build"))
SANITIZED_BUILD = BUILD / "sanitized"
EXPORTER = BUILD / "pprof_exporter"
WORKLOADS = ROOT / "tests" / "workloads"
CACHE = Path(os.environ.get("TEST_CACHE_DIR", "/var/cache/pprof_exporter-tests"))
