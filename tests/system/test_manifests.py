"""The manifests, units and package, as far as they can be checked without deploying them."""

import base64
import re
import subprocess
import sys

import pytest

from harness import installation, manifests
from harness.apt import output
from harness.paths import CACHE, ROOT
from harness.users import DAEMON_CAPABILITIES

UNITS = sorted((ROOT / "contrib/systemd").glob("*.s*"))
OLDEST_KUBERNETES = "1.30"


def validator():
    prefix = CACHE / "kubernetes-validate"
    if not (prefix / "bin/kubernetes-validate").exists():
        output(sys.executable, "-m", "venv", prefix)
        output(prefix / "bin/pip", "install", "--quiet", "kubernetes-validate==1.37.*")
    return prefix / "bin/kubernetes-validate"


def validate(rendered, scratch):
    (scratch / "all.yaml").write_text(rendered)
    command = [validator(), "--strict", "-k", OLDEST_KUBERNETES, scratch / "all.yaml"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("layout", ["alloy", "forward"])
def test_a_layout_fits_the_schema_and_its_parts_fit_together(layout, tmp_path):
    rendered = manifests.render(layout, tmp_path)
    objects, pod = manifests.by_kind(rendered), manifests.pod_of(rendered)
    result = validate(rendered, tmp_path)
    assert result.returncode == 0 and result.stdout.count(" passed ") == len(objects), result
    assert {one["metadata"].get("namespace") for one in objects.values()} == {
        None,
        "pprof-exporter",
    }

    containers = {one["name"]: one for one in pod["containers"]}
    volumes = {one["name"]: one for one in pod["volumes"]}
    assert containers.keys() == {"exporter", layout} and pod["hostPID"]
    assert {m["name"] for one in containers.values() for m in one["volumeMounts"]} == volumes.keys()
    assert volumes["token"]["secret"]["secretName"] == objects["Secret"]["metadata"]["name"]
    assert base64.b64decode(objects["Secret"]["data"]["token"]).decode().strip() == manifests.TOKEN
    if layout == "forward":
        assert containers["forward"]["image"] == containers["exporter"]["image"]
    else:
        assert volumes["alloy"]["configMap"]["name"] == objects["ConfigMap"]["metadata"]["name"]
        shipped = (ROOT / "contrib/scrapers/alloy-services.alloy").read_text()
        assert objects["ConfigMap"]["data"]["config.alloy"] == shipped


def test_the_schema_check_notices_a_misspelt_field(tmp_path):
    result = validate(manifests.render("base", tmp_path).replace("hostPID", "hostPid"), tmp_path)
    assert result.returncode and "hostPid" in result.stdout


def test_systemd_accepts_the_units(cleanup, tmp_path):
    programs = cleanup.enter_context(installation.public_directory())
    for unit in UNITS:
        text = unit.read_text().replace("ExecStart=", f"ExecStart={programs}/")
        (tmp_path / unit.name).write_text(text)
    command = ["systemd-analyze", "verify", "--man=no", *tmp_path.iterdir()]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")


def test_the_unit_and_the_pod_grant_what_the_daemon_needs(tmp_path):
    unit = (ROOT / "contrib/systemd/pprof_exporter.service").read_text()
    for key in "AmbientCapabilities", "CapabilityBoundingSet":
        granted = re.search(rf"^{key}=(.*)", unit, re.MULTILINE)[1].lower()
        assert set(re.findall(r"cap_(\w+)", granted)) == DAEMON_CAPABILITIES | {"sys_admin"}
    (container,) = manifests.pod_of(manifests.render("base", tmp_path))["containers"]
    added = {name.lower() for name in container["securityContext"]["capabilities"]["add"]}
    assert added >= DAEMON_CAPABILITIES | {"setuid", "setgid", "sys_admin"}


def test_the_package_asks_for_all_that_the_build_needs():
    script = (ROOT / "contrib/dev").read_text()
    needed = set(re.search(r'BUILD_PACKAGES="(.*?)"', script, re.DOTALL)[1].split())
    listed = set(re.findall(r"[\w.+-]+", (ROOT / "contrib/debian/control").read_text()))
    assert needed - listed == {"gcc", "libc6-dev", "ninja-build"}  # which are implied
