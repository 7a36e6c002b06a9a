"""The sidecar's containers in a pod, and the wait for them."""

import pytest

from nasop.api.trial import TrialSpec
from nasop.backends.kubernetes.job import CHECKPOINT_DIR, Site, build_job
from nasop.backends.kubernetes.sidecar import GATE, SIDECAR, reads_metrics, was_restored
from nasop.engine.runtime import Running, WorkerRefused, WorkerRequest
from nasop.engine.runtime.backend import Launch
from nasop.protocol import SidecarConfig, StoreAddress, decode
from nasop.sidecar.config import RESTORED, STOP_PORT, VARIABLE
from tests.unit.backends import test_workload as seen

SITE = Site(
    namespace="a", name="b", uid="u", run="1", operator_url="", image="i", store_secret="keys"
)


def pod(template=None, env=(), restricted=True, **config):
    settings = {"podTemplate": {"spec": template or {}}, "restricted": restricted}
    address = StoreAddress(url="", run="")
    sidecar = SidecarConfig(store=address, trial=7, worker=3, **config) if config else None
    request = WorkerRequest(
        worker=3,
        trials=[7],
        gpus=0,
        ranks=1,
        pods=1,
        reuse=False,
        parallel=1,
        time_limit=None,
        settings=TrialSpec.model_validate(settings),
        launch=Launch([], [], list(env), sidecar=sidecar),
    )
    return build_job(SITE, request, "token")["spec"]["template"]["spec"]


def mounting(**mount):
    return {"containers": [{"name": "trial", "volumeMounts": [{"name": "data", **mount}]}]}


def mounts(container):
    return {mount["mountPath"]: mount["name"] for mount in container["volumeMounts"]}


def env(container):
    return {variable["name"]: variable for variable in container["env"]}


@pytest.mark.parametrize(
    ("file", "folder", "volume"),
    [
        ("/tmp/train.log", "/tmp", "nasop-metrics"),
        ("/database/train.log", "/database", "nasop-metrics"),
        ("/data/logs/train.log", "/data/", "data"),
        ("/nasop/output/a/train.log", "/nasop/output", "nasop-output"),
    ],
)
def test_the_sidecar_sees_the_volume_that_the_program_writes_to(file, folder, volume):
    spec = pod(mounting(mountPath="/data/"), metrics_file=file)
    sidecar = spec["initContainers"][0]
    assert mounts(spec["containers"][0])[folder] == volume
    assert mounts(sidecar) == {"/tmp": SIDECAR, f"/watched{folder}": volume}
    assert (
        decode(SidecarConfig, env(sidecar)[VARIABLE]["value"].encode()).metrics_file
        == f"/watched{file}"
    )
    assert reads_metrics({"spec": spec})


def test_a_mount_brings_the_variables_that_it_cites_and_no_others():
    name = {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}
    template = mounting(mountPath="/data", subPathExpr="runs/$(POD)")
    spec = pod(template, [name, {"name": "HF_TOKEN", "value": "t"}], events_dir="/data")
    assert list(env(spec["initContainers"][0]).values())[1:] == [name]


def test_only_a_sidecar_that_saves_has_the_stores_keys():
    saving, reading = pod(checkpoint_dir=CHECKPOINT_DIR), pod(events_dir="/logs")
    containers = [*saving["initContainers"], *saving["containers"], reading["initContainers"][0]]
    assert ["AWS_SECRET" in str(each) for each in containers] == [True, False, False, False]
    assert not reads_metrics({"spec": saving})


CLAIM = {"persistentVolumeClaim": {"claimName": "ours"}}


@pytest.mark.parametrize(
    "template",
    [
        mounting(mountPath=CHECKPOINT_DIR) | {"volumes": [{"name": "data", **CLAIM}]},
        mounting(mountPath=f"{CHECKPOINT_DIR}/") | {"volumes": [{"name": "data", **CLAIM}]},
        {"volumes": [{"name": "nasop-checkpoint", "hostPath": {"path": "/data"}}]},
    ],
)
def test_a_volume_that_outlives_the_pod_is_never_emptied_as_the_checkpoint_folder(template):
    with pytest.raises(WorkerRefused, match="emptied before each attempt"):
        pod(template, checkpoint_dir=CHECKPOINT_DIR)


def test_the_checkpoint_folder_may_be_a_larger_volume_of_the_pods_own():
    volumes = [{"name": "data", "ephemeral": {}}, {"name": "elsewhere", **CLAIM}]
    template = mounting(mountPath=CHECKPOINT_DIR) | {"volumes": volumes}
    sidecar = pod(template, checkpoint_dir=CHECKPOINT_DIR)["initContainers"][0]
    assert mounts(sidecar)[f"/watched{CHECKPOINT_DIR}"] == "data"


def test_a_template_changes_the_sidecar_only_where_there_is_one():
    more = {"name": SIDECAR, "resources": {"limits": {"memory": "2Gi"}}}
    template = {"initContainers": [{"name": "fetch", "image": "curl"}, more]}
    sidecar, *others = pod(template, checkpoint_dir=CHECKPOINT_DIR)["initContainers"]
    assert (sidecar["image"], sidecar["resources"]["limits"]) == ("nasop", {"memory": "2Gi"})
    assert [each["name"] for each in others] == [GATE, "fetch"]
    assert [each["name"] for each in pod(template)["initContainers"]] == ["fetch"]


@pytest.mark.parametrize(
    ("restricted", "given", "user"), [(True, None, None), (False, 5, 5), (False, None, 0)]
)
def test_the_sidecar_is_the_programs_user_or_else_root(restricted, given, user):
    own = {"name": "trial", "securityContext": {"runAsUser": given} if given else {}}
    spec = pod({"containers": [own]}, restricted=restricted, checkpoint_dir=CHECKPOINT_DIR)
    assert spec["initContainers"][0]["securityContext"].get("runAsUser") == user


def ended_pod(sidecar, **status):
    gate = {"terminated": {"exitCode": 0, "message": RESTORED}}
    state_store = [{"name": SIDECAR, "state": sidecar}, {"name": GATE, "state": gate}]
    made = seen.pod(seen.ended(0), initContainerStatuses=state_store, **status)
    return made | {"spec": seen.SPEC | {"terminationGracePeriodSeconds": 30}}


@pytest.mark.parametrize("deleted", [None, "2026-01-01T00:10:30Z"])
def test_an_end_waits_for_the_sidecar_but_not_for_ever(deleted):
    workload = seen.workload(ended_pod(seen.RUNNING, deleted=deleted))
    assert was_restored(workload.last_pod)
    assert [type(workload.view(seen.NOW + later)) for later in (0, 30)] == [Running, Running]
    assert workload.view(seen.NOW + 40).code == 0


@pytest.mark.parametrize(
    ("end", "warning"),
    [
        ({"exitCode": 0}, ""),
        ({"exitCode": 1, "message": "Not uploaded."}, "Not uploaded."),
        ({"exitCode": 137}, "Its sidecar was killed"),
    ],
)
def test_how_the_sidecar_ended_is_a_warning_and_leaves_the_result_alone(end, warning):
    view = seen.workload(ended_pod({"terminated": end}, phase="Succeeded")).view(seen.NOW)
    assert (view.how, view.code, view.warning[:22]) == ("exited", 0, warning)


def test_a_stop_waits_for_a_save_unless_the_template_has_a_hook_of_its_own():
    saving = {"checkpoint_dir": "/nasop/checkpoint", "patience": 30}
    spec = pod(**saving)
    assert spec["containers"][0]["lifecycle"] == {"preStop": {"httpGet": {"port": STOP_PORT}}}
    assert spec["terminationGracePeriodSeconds"] == 60
    own = {"preStop": {"sleep": {"seconds": 1}}}
    spec = pod({"containers": [{"name": "trial", "lifecycle": own}]}, **saving)
    assert spec["containers"][0]["lifecycle"] == own
    assert "lifecycle" not in pod(metrics_file="/tmp/log")["containers"][0]
