"""Users who have no account here, and their capabilities."""

import re
import subprocess

DAEMON_UID, OTHER_UID, THIRD_UID = 64001, 64002, 64003
DAEMON_CAPABILITIES = {
    "bpf", "perfmon", "sys_ptrace", "dac_read_search", "checkpoint_restore", "syslog",
}  # fmt: skip


def as_user(uid, capabilities=(), groups=()):
    """A command prefix."""
    granted = ",".join(["-all", *(f"+{name}" for name in capabilities)])
    return [
        *("setpriv", f"--reuid={uid}", f"--regid={uid}"),
        *(f"--inh-caps={granted}", f"--ambient-caps={granted}"),
        f"--groups={','.join(map(str, groups))}" if groups else "--clear-groups",
    ]


def capabilities_in(status, which):
    """The names in one set, such as "Eff", of the text of /proc/PID/status."""
    mask = re.search(rf"Cap{which}:\s+(\w+)", status)[1]
    decoded = subprocess.check_output(["/usr/sbin/capsh", f"--decode={mask}"], text=True)
    return set(re.findall(r"cap_(\w+)", decoded))
