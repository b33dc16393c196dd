"""Tests and benchmarks run in a PID namespace of their own, to profile only what they start."""

import os
import sys

MARK = "PPROF_EXPORTER_TEST_NAMESPACE"


def is_inside():
    return MARK in os.environ


def enter():
    """Starts this command again inside a new namespace. The shell there reaps orphans."""
    if os.geteuid():
        sys.exit("this loads BPF programs, so it must run as root")
    os.environ[MARK] = "1"
    unshare = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    os.execvp("unshare", [*unshare, "sh", "-c", '"$@"; exit', "sh", *sys.orig_argv])
