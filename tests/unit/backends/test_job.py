"""Jobs as data."""

import copy
from dataclasses import replace

import pytest

from nasop.api.trial import TrialSpec
from nasop.backends.kubernetes.job import Site, build_job, token_in
from nasop.engine.runtime import WorkerRequest
from nasop.engine.runtime.backend import Launch

SITE = Site(
    namespace="team", name="search", uid="u", run="1", operator_url="http://op", image="default"
)


def job(trial=None, *, site=SITE, builtin=True, launch=None, time_limit=None, **shape):
    request = WorkerRequest(
        worker=3,
        **{"trials": [7], "gpus": 0, "ranks": 1, "pods": 1, "reuse": False} | shape,
        settings=TrialSpec.model_validate(trial or {}),
        launch=replace(launch or Launch([], [], []), module="nasop_trial" if builtin else None),
        parallel=1,
        time_limit=time_limit,
    )
    return build_job(site, request, "token")


def pod(built):
    return built["spec"]["template"]["spec"]


def container(built):
    return next(c for c in pod(built)["containers"] if c["name"] == "trial")


def env(built):
    return {v["name"]: v.get("value", v.get("valueFrom")) for v in container(built)["env"]}


def test_cpu_is_a_request_and_memory_and_gpus_are_limits_too():
    resources = {"cpu": "1500m", "memory": "2Gi"}
    built = job({"resources": resources}, site=replace(SITE, gpu_resource="amd.com/gpu"), gpus=2)
    assert container(built)["resources"] == {
        "requests": {"cpu": "1500m", "memory": "2Gi", "amd.com/gpu": "2"},
        "limits": {"memory": "2Gi", "amd.com/gpu": "2"},
    }
    assert env(built)["NASOP_THREADS"] == "2"


def test_a_trial_that_asks_for_no_device_sees_none():
    slices = {"name": "trial", "resources": {"limits": {"nvidia.com/mig-1g.5gb": 1}}}
    assert env(job())["NVIDIA_VISIBLE_DEVICES"] == "void"
    assert "NVIDIA_VISIBLE_DEVICES" not in env(job({"resources": {"gpu": 0.25}}, gpus=1))
    assert "NVIDIA_VISIBLE_DEVICES" not in env(
        job({"podTemplate": {"spec": {"containers": [slices]}}})
    )


def test_only_a_job_that_serves_one_trial_is_labelled_with_it():
    jobs = job(), job(reuse=True), job(trials=[7, 8]), job(trials=[])
    labels = [each["metadata"]["labels"].get("nasop.dev/trial") for each in jobs]
    assert labels == ["7", None, None, None]


def test_ranks_in_several_pods_are_an_indexed_job():
    built = job({"resources": {"cpu": 4}}, gpus=2, ranks=6, pods=3)
    wanted = {"completionMode": "Indexed", "completions": 3, "parallelism": 3, "backoffLimit": 0}
    assert built["spec"].items() >= wanted.items()
    assert container(built)["resources"]["limits"] == {"nvidia.com/gpu": "2"}
    assert env(built)["NASOP_THREADS"] == "2"
    assert env(built)["NASOP_ADDRESS"] == {"fieldRef": {"fieldPath": "status.podIP"}}
    assert {"name": "nasop-shm", "emptyDir": {"medium": "Memory"}} in pod(built)["volumes"]
    assert "completionMode" not in job(gpus=2, ranks=2)["spec"]


def test_the_users_template_is_merged_over_the_administrators():
    def template(word):
        trial = {
            "name": "trial",
            "env": [{"name": word, "value": "1"}, {"name": "WHO", "value": word}],
        }
        spec = {"containers": [trial], "tolerations": [{"key": word}], "priorityClassName": word}
        return {"spec": spec | {"volumes": [{"name": "data", word: {}}]}}

    admin = template("admin")
    untouched = copy.deepcopy(admin)
    built = job({"podTemplate": template("user")}, site=replace(SITE, pod_template=admin))

    assert pod(built)["priorityClassName"] == env(built)["WHO"] == "user"
    assert env(built).keys() >= {"admin", "user", "NASOP_URL"}
    assert pod(built)["tolerations"] == [{"key": "admin"}, {"key": "user"}]
    assert {"name": "data", "user": {}} in pod(built)["volumes"]
    assert admin == untouched


def test_a_template_cannot_take_away_what_the_operator_needs():
    template = {
        "metadata": {"labels": {"nasop.dev/worker": "99", "team": "x"}},
        "spec": {"restartPolicy": "Always", "containers": [{"name": "sidecar", "image": "s"}]},
    }
    built = job({"podTemplate": template, "labels": {"queue": "q"}})
    labels = built["spec"]["template"]["metadata"]["labels"]
    assert (labels["nasop.dev/worker"], labels["team"], labels["queue"]) == ("3", "x", "q")
    assert built["metadata"]["labels"]["queue"] == "q"
    assert pod(built)["restartPolicy"] == "Never"
    assert [c["name"] for c in pod(built)["containers"]] == ["trial", "sidecar"]


def test_asking_for_root_lifts_the_default_against_it():
    built = job({"podTemplate": {"spec": {"securityContext": {"runAsUser": 0}}}})
    assert pod(built)["securityContext"]["runAsNonRoot"] is False


def test_only_the_built_in_worker_gets_a_token_and_the_stores_keys():
    site = replace(SITE, store_secret="s3")
    assert token_in(pod(job(site=site))) == "token"
    assert env(job(site=site))["AWS_SECRET_ACCESS_KEY"]["secretKeyRef"]["name"] == "s3"
    program = job({"image": "mine"}, site=site, builtin=False)
    assert not [name for name in env(program) if name.startswith(("AWS_", "NASOP_TOKEN"))]
    assert "command" not in container(program)  # so the image's entry point runs


def test_dollars_are_hidden_from_the_kubelet():
    launch = Launch(["$(A)"], ["$$"], [{"name": "B", "value": "$(C)"}])
    built = job(builtin=False, launch=launch)
    assert (container(built)["command"], container(built)["args"]) == (["$$(A)"], ["$$$$"])
    assert env(built)["B"] == "$$(C)"


def test_a_budget_becomes_a_deadline_that_holds_without_the_operator():
    assert "activeDeadlineSeconds" not in pod(job())
    assert pod(job(time_limit=59.5))["activeDeadlineSeconds"] == 60 + 15 * 60


@pytest.mark.parametrize("name", ["a" * 63, "a" * 39 + "-b", "x.y"])
def test_a_jobs_name_is_a_valid_label(name):
    made = replace(SITE, name=name).job_name(999_999_999)
    assert len(made) <= 63
    assert made.replace("-", "").isalnum()


def test_an_avoided_node_is_excluded_from_each_of_the_users_terms():
    key = "requiredDuringSchedulingIgnoredDuringExecution"
    zones = [{"matchExpressions": [{"key": "zone", "operator": "In", "values": [z]}]} for z in "ab"]
    template = {"spec": {"affinity": {"nodeAffinity": {key: {"nodeSelectorTerms": zones}}}}}
    built = job({"podTemplate": template}, avoided_nodes=("n1",))
    away = {"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": ["n1"]}]}
    terms = pod(built)["affinity"]["nodeAffinity"][key]["nodeSelectorTerms"]
    assert terms == [zone | away for zone in zones]
