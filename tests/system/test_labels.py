"""The labels that processes get from their environment, their cgroups and the kubelet's logs."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from harness.cgroups import inside, new_cgroup
from harness.exporter import wait_for
from harness.paths import EXPORTER
from harness.services import run_as

ID = "3f2a" * 16
UID = "0b5c2f1e-77aa-4c1d-9e0f-5d6c7b8a9f00"
SLICE_UID = UID.replace("-", "_")


def environment(**variables):
    return {"PATH": os.environ["PATH"], **variables}


def labels_of(exporter, process, *names):
    samples = exporter.wait_for_samples(20, pid=process.pid, comm="spinner")
    (labels,) = {tuple(sample.labels.get(name) for name in names) for sample in samples}
    return labels


@pytest.fixture
def cgroup(cleanup):
    top = cleanup.enter_context(new_cgroup())

    def make(path):
        (top / path).mkdir(parents=True, exist_ok=True)
        return top / path

    return make


def test_labels_from_the_environment_and_flags(start_exporter, spawn, spinner):
    exporter = start_exporter("--label=node=n 1", "--label.env=team=TEAM", "--label.env=zone=ZONE")
    variables = environment(
        OTEL_SERVICE_NAME="shop",
        OTEL_RESOURCE_ATTRIBUTES=f"a={'b' * 3000}, service.version = 1.2%2Bbeta",
        TEAMS="wrong",
        TEAM=b"pay\xff",
        PASSWORD="hunter2",
    )
    process = spawn(spinner, "1e8", "--secret=swordfish", env=variables)
    names = "service", "version", "node", "team", "zone"
    assert labels_of(exporter, process, *names) == ("shop", "1.2+beta", "n 1", "pay\ufffd", None)
    assert exporter.samples(team="pay\ufffd", zone="", node="n 1").total

    listed = exporter.get("/debug/processes").body
    assert any(one["labels"].get("version") == "1.2+beta" for one in json.loads(listed))
    for text in exporter.profile().encoded, listed, exporter.get("/sd?cursor=a").body:
        assert b"hunter2" not in text and b"swordfish" not in text


def test_short_jobs_take_their_parents_environment(exporter, spinner):
    run_as(exporter, "ci", "sh", "-c", f"for i in $(seq 60); do {spinner} 5; done")
    exporter.samples(comm="spinner").expect(lambda s: s.labels["service"] == "ci", least=200)


def test_a_live_process_does_not_take_its_parents(exporter, spawn, spinner):
    spawn("sh", "-c", f"env -i {spinner}; true", env=environment(OTEL_SERVICE_NAME="parent"))
    exporter.wait_for_samples(20, comm="spinner").expect(lambda s: s.labels["service"] != "parent")


@pytest.mark.parametrize(
    ("path", "service", "unit", "container"),
    [
        ("system.slice/system-getty.slice/getty@tty1.service", "getty", "getty@tty1.service", None),
        (f"system.slice/docker-{ID}.scope", f"container/{ID[:12]}", f"docker-{ID}.scope", ID),
        (
            f"machine.slice/libpod-{ID}.scope/container",
            f"container/{ID[:12]}",
            f"libpod-{ID}.scope",
            ID,
        ),
    ],
)
def test_units_and_containers(exporter, cgroup, spawn, spinner, path, service, unit, container):
    process = spawn(*inside(cgroup(path), [spinner]), env=environment())
    assert labels_of(exporter, process, "service", "unit", "container_id") == (
        service,
        unit,
        container,
    )


def test_a_process_that_is_moved(exporter, cgroup, spawn, spinner):
    before, after = cgroup("before.service"), cgroup("after.service")
    process = spawn(*inside(before, [spinner]), env=environment())
    exporter.wait_for_samples(20, service="before")
    (after / "cgroup.procs").write_text(str(process.pid))
    earlier = exporter.wait_for_samples(20, service="after") and exporter.samples(service="before")
    exporter.wait_for_samples(200, service="after")
    assert exporter.samples(service="before").total == earlier.total


def test_a_unit_that_is_gone_before_its_samples_are_handled(exporter, cgroup, spinner):
    for number in range(5):
        unit = cgroup(f"job{number}.service")
        subprocess.run(inside(unit, [spinner, "100"]), env=environment(), check=True)
        wait_for(lambda unit=unit: "populated 0" in (unit / "cgroup.events").read_text())
        unit.rmdir()
    services = {sample.labels["service"] for sample in exporter.samples(comm="spinner")}
    assert services == {f"job{number}" for number in range(5)}


def test_kubernetes_names_come_from_the_kubelets_logs(
    start_exporter, cgroup, spawn, spinner, tmp_path
):
    for container in "api", "sidecar":
        (tmp_path / f"pods/prod_shop-7d9_{UID}" / container).mkdir(parents=True)
    (tmp_path / "containers").mkdir()
    mount = f'mount --bind {tmp_path} /var/log && exec "$@"'
    exporter = start_exporter(wrapper=["unshare", "--mount", "sh", "-c", mount, "sh"])
    path = f"kubepods.slice/kubepods-burstable-pod{SLICE_UID}.slice/cri-containerd-{ID}.scope"
    process = spawn(*inside(cgroup(path), [spinner]), env=environment())
    names = "namespace", "pod", "container", "service"
    assert labels_of(exporter, process, *names) == (
        "prod",
        "shop-7d9",
        None,
        f"container/{ID[:12]}",
    )

    (tmp_path / f"containers/shop-7d9_prod_api-{ID}.log").symlink_to("nowhere")
    found = exporter.wait_for_samples(20, service="prod/api")
    found.expect(lambda s: [s.labels[name] for name in names[:3]] == ["prod", "shop-7d9", "api"])


def test_a_hierarchy_of_version_1(start_exporter, cleanup, spawn, spinner, tmp_path):
    """Mounting a named hierarchy makes any host a hybrid one."""
    subprocess.run(
        ["mount", "-t", "cgroup", "-o", "none,name=pprof-test", "none", tmp_path], check=True
    )
    cleanup.callback(subprocess.run, ["umount", tmp_path], check=True)
    container = Path(tmp_path / ID)
    container.mkdir()
    cleanup.callback(
        wait_for, lambda: not subprocess.run(["rmdir", container], check=False).returncode
    )
    exporter = start_exporter()
    process = spawn(*inside(container, [spinner]), env=environment())
    assert labels_of(exporter, process, "container_id") == (ID,)


@pytest.mark.parametrize(
    ("flag", "complaint"),
    [
        ("--label=node", "is not KEY=VALUE"),
        ("--label=node=", "1 to 2048 bytes"),
        ("--label=my-node=a", "is not a label name"),
        ("--label=__name__=a", "is not a label name"),
        ("--label=seconds=a", "is taken"),
        ("--label.env=pid=A", "is taken"),
    ],
)
def test_bad_label_flags(flag, complaint):
    result = subprocess.run(
        [EXPORTER, flag], capture_output=True, text=True, check=False, timeout=20
    )
    assert (
        result.returncode == 2
        and complaint in result.stderr
        and flag.split("=")[0] in result.stderr
    )
