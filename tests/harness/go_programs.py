"""Builds the Go workload, or one of Go's own commands."""

import os

from harness.apt import output
from harness.paths import WORKLOADS

SOURCE = WORKLOADS / "go"
KINDS = {
    "pure": ("0", "exe"),
    "pure-pie": ("0", "pie"),
    "cgo": ("1", "exe"),
    "cgo-pie": ("1", "pie"),
}


def build(program, kind, package, strip, variables):
    cgo, mode = KINDS[kind]
    command = ["go", "build", "-buildvcs=false", f"-buildmode={mode}", f"-ldflags={strip}"]
    environment = {**os.environ, "CGO_ENABLED": cgo, **variables}
    output(*command, "-o", program, package, cwd=SOURCE, env=environment)
