"""The very text of docs/integrations.md."""

import re
from typing import get_args

import pytest
from lupa.lua51 import LuaRuntime

from nasop.api.base import GROUP, KIND
from nasop.api.documents import read_documents
from nasop.api.load import parse_experiment
from nasop.api.status import Phase, Status
from nasop.backends.kubernetes.job import Site, build_job
from nasop.controller.publisher import with_conditions
from nasop.engine.runtime import WorkerRequest
from nasop.engine.runtime.backend import Launch
from nasop.engine.validation import check_spec
from tests.testbed.tools import ROOT

BLOCKS = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/integrations.md").read_text())
MANIFEST, ARGO_CD = (each for block in BLOCKS for each in read_documents(block.encode()) if each)
HEALTH = {
    "Pending": "Progressing",
    "Running": "Progressing",
    "Stopping": "Progressing",
    "Stopped": "Suspended",
    "Succeeded": "Healthy",
    "Failed": "Degraded",
}


def job(builtin):
    spec = parse_experiment(MANIFEST).spec
    check_spec(spec)
    chart = {"spec": {"imagePullSecrets": [{"name": "chart"}], "tolerations": [{"key": "chart"}]}}
    names = {"namespace": "team", "name": "queued", "uid": "u", "run": "1", "image": "default"}
    site = Site(**names, operator_url="http://operator", pod_template=chart)
    shape = {"trials": [0], "gpus": 1, "ranks": 1, "pods": 1, "reuse": False, "parallel": 8}
    what = {
        "settings": spec.trial,
        "launch": Launch([], [], [], module="nasop_trial" if builtin else None),
    }
    return build_job(site, WorkerRequest(worker=0, time_limit=60, **shape, **what), "token")


@pytest.mark.parametrize("builtin", [False, True])
def test_all_of_the_manifest_reaches_the_job(builtin):
    built = job(builtin)
    labels, pod = built["metadata"]["labels"], built["spec"]["template"]["spec"]
    assert labels["kueue.x-k8s.io/queue-name"] == "research"
    assert labels["kueue.x-k8s.io/priority-class"] == "sweeps"
    assert pod["priorityClassName"] == "preemptible"
    assert pod["imagePullSecrets"] == [{"name": "chart"}, {"name": "team-registry"}]
    assert [each["key"] for each in pod["tolerations"]] == ["chart", "example.com/spot"]

    [trial] = (container for container in pod["containers"] if container["name"] == "trial")
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    mounted = {mount["mountPath"]: volumes[mount["name"]] for mount in trial["volumeMounts"]}
    assert len(mounted) == len(trial["volumeMounts"])
    assert mounted["/data"]["persistentVolumeClaim"] == {"claimName": "datasets"}
    assert mounted["/dev/shm"]["emptyDir"] == {"medium": "Memory", "sizeLimit": "16Gi"}
    assert trial["resources"]["requests"] == {"cpu": "4", "memory": "32Gi", "nvidia.com/gpu": "1"}


def health(status, generation=2):
    """With `obj` and nothing else, as Argo CD leaves out most of Lua's libraries."""
    lua = LuaRuntime()
    script = lua.globals().loadstring(
        ARGO_CD["data"][f"resource.customizations.health.{GROUP}_{KIND}"]
    )
    resource = {"metadata": {"generation": generation}, "status": status}
    lua.globals().setfenv(script, lua.table_from({"obj": resource}, recursive=True))
    return dict(script())


def published(phase):
    return with_conditions(Status(phase=phase, message="Why."), Status(), 2, "now").to_json()


@pytest.mark.parametrize("phase", get_args(Phase))
def test_argo_cd_goes_by_the_phase_unless_that_is_of_an_older_spec(phase):
    assert health(published(phase)) == {"status": HEALTH[phase], "message": "Why."}
    assert health(published(phase), generation=3)["status"] == "Progressing"


@pytest.mark.parametrize("status", [None, {}, {"phase": "Succeeded"}])
def test_argo_cd_waits_for_the_operators_first_word(status):
    assert health(status)["status"] == "Progressing"


def test_argo_cd_does_not_guess_at_a_newer_operators_phase():
    assert health({"phase": "Other", "observedGeneration": 2}) == {"status": "Unknown"}
