"""Real Debian programs to profile. Each runs until it is stopped."""

import contextlib
import os
import signal
import subprocess

from harness.paths import WORKLOADS

OWN_TMP = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmp /tmp; cd /tmp; exec "$@"', "sh"]

SQL = """
create table t as with recursive n(i) as (select 1 union all select i + 1 from n where i < 200000)
  select i, hex(randomblob(12)) as h, i % 977 as g from n;
create index by_h on t(h);
with recursive r(j) as (select 1 union all select j + 1 from r)
  select max((select count(distinct g) from t where h > hex(j % 7) and h like '%A%' || j % 9))
  from r;
"""


def forever(command):
    return ["sh", "-c", f"while :; do {command}; done"]


PROGRAMS = {
    "clang": forever(
        f"clang++-19 -O2 -std=c++17 -c {WORKLOADS}/templates.cpp -o /dev/null || exit"
    ),
    "xz": forever("xz -T1 -6 </usr/lib/x86_64-linux-gnu/libLLVM.so.19.1"),
    "sqlite3": ["sqlite3", ":memory:", SQL],
    "openssl": forever(
        "openssl speed -seconds 1 -bytes 8192"
        " sha256 sha512 aes-128-cbc rsa2048 ecdsap256 ecdhx25519"
    ),
    "pipelines": forever("ls -l /usr/share | sort -r | grep e | wc -l"),
}


def compile_workload(program, source, *flags, compiler="gcc"):
    """Files of tests/workloads, by default optimised and without frame pointers."""
    defaults = ["-O2", "-fomit-frame-pointer", "-fno-optimize-sibling-calls", "-D_GNU_SOURCE"]
    subprocess.run([compiler, *defaults, source, *flags, "-o", program], cwd=WORKLOADS, check=True)
    return program


@contextlib.contextmanager
def running(command, **options):
    """Runs a command, and at the end kills it with all that it started."""
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
