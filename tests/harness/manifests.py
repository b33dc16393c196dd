"""The Kubernetes layouts in contrib, as Kustomize renders them."""

import shutil

import yaml

from harness.apt import output
from harness.interpreters import conda_prefix
from harness.paths import ROOT

TOKEN = "made-by-the-operator"


def render(layout, scratch):
    contrib = shutil.copytree(ROOT / "contrib", scratch / "contrib", dirs_exist_ok=True)
    (contrib / "kubernetes/base/token").write_text(TOKEN + "\n")
    kustomize = conda_prefix("kustomize", "kustomize") / "bin/kustomize"
    return output(kustomize, "build", contrib / "kubernetes" / layout)


def by_kind(rendered):
    return {document["kind"]: document for document in yaml.safe_load_all(rendered)}


def pod_of(rendered):
    return by_kind(rendered)["DaemonSet"]["spec"]["template"]["spec"]


def confined_like(container, pod):
    """A command prefix that sets a container's user, groups and capabilities."""
    context = container["securityContext"]
    added = (f"+{name.lower()}" for name in context["capabilities"].get("add", []))
    return [
        *("setpriv", f"--reuid={context['runAsUser']}", f"--regid={context.get('runAsGroup', 0)}"),
        f"--groups={pod['securityContext']['fsGroup']}",
        f"--bounding-set={','.join(['-all', *added])}",
    ]
