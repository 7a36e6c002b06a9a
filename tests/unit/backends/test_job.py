"""Jobs as data."""

import copy
from dataclasses import replace

import pytest

from nasop.api.trial import TrialSpec
from nasop.backends.kubernetes.job import Site, build_job, token_in
from nasop.engine.runtime import WorkerRefused, WorkerRequest
from nasop.engine.runtime.backend import Launch
from nasop.protocol import SidecarConfig, StoreAddress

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


def with_resources(**resources):
    return {"podTemplate": {"spec": {"containers": [{"name": "trial", "resources": resources}]}}}


def saving_program(trial=None, **options):
    address = StoreAddress(url="", run="")
    sidecar = SidecarConfig(store=address, trial=7, worker=3, checkpoint_dir="/nasop/checkpoint")
    return job(trial, builtin=False, launch=Launch([], [], [], sidecar=sidecar), **options)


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


@pytest.mark.parametrize(
    ("trial", "limits", "wanted"),
    [
        ({}, {}, ({"cpu": "250m", "memory": "1Gi"}, {})),
        ({"resources": {"cpu": 4}}, {}, ({"cpu": "4", "memory": "1Gi"}, {})),
        (with_resources(requests={"memory": "1Mi"}), {}, ({"cpu": "250m", "memory": "1Mi"}, {})),
        (with_resources(limits={"memory": "9Mi"}), {}, ({"cpu": "250m"}, {"memory": "9Mi"})),
        ({}, {"memory": "9Mi", "cpu": "0"}, ({"cpu": "250m", "memory": "9Mi"}, {"memory": "9Mi"})),
        ({"resources": {"cpu": 4}}, {"cpu": "2"}, ({"cpu": "4", "memory": "1Gi"}, {"cpu": "4"})),
        ({"resources": {"cpuLimit": 3}}, {"cpu": "2"}, ({"memory": "1Gi"}, {"cpu": "3"})),
        (
            {"resources": {"cpu": 4, "cpuLimit": 3}},
            {},
            ({"cpu": "4", "memory": "1Gi"}, {"cpu": "4"}),
        ),
    ],
)
def test_defaults_fill_what_is_unset_and_put_no_request_above_its_limit(trial, limits, wanted):
    site = replace(SITE, default_requests={"cpu": "250m", "memory": "1Gi"}, default_limits=limits)
    resources = container(job(trial, site=site))["resources"]
    assert (resources["requests"], resources["limits"]) == wanted


def test_threads_follow_a_limit_but_not_a_default_request():
    assert "OMP_NUM_THREADS" not in env(job(site=replace(SITE, default_requests={"cpu": "1"})))
    assert env(job(site=replace(SITE, default_limits={"cpu": "2"})))["OMP_NUM_THREADS"] == "2"
    assert env(job({"resources": {"cpuLimit": 3}}))["OMP_NUM_THREADS"] == "3"


@pytest.mark.parametrize("builtin", [True, False])
def test_a_restricted_pod_has_a_user_name_and_a_home_on_a_volume(builtin):
    built = job(builtin=builtin)
    mounts = {mount["mountPath"]: mount["name"] for mount in container(built)["volumeMounts"]}
    assert {"name": mounts[env(built)["HOME"]], "emptyDir": {}} in pod(built)["volumes"]
    assert env(built)["USER"] == "nasop"


def test_the_images_own_user_and_root_keep_their_home_and_a_trial_may_name_one():
    root = {"podTemplate": {"spec": {"securityContext": {"runAsUser": 0}}}}
    assert "HOME" not in env(job({"restricted": False}, builtin=False)) | env(
        job(root, builtin=False)
    )
    own = Launch([], [], [{"name": "HOME", "value": "/home/me"}])
    assert env(job(builtin=False, launch=own))["HOME"] == "/home/me"


def test_only_a_pod_without_checkpoints_asks_autoscalers_to_spare_it():
    def annotations(built):
        return built["spec"]["template"]["metadata"]["annotations"]

    karpenter = "karpenter.sh/do-not-disrupt"
    asked = {karpenter: "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
    assert annotations(job(builtin=False)) == asked
    assert annotations(job()) == annotations(saving_program()) == {}
    overruled = job({"annotations": {karpenter: "false"}}, builtin=False)
    assert annotations(overruled)[karpenter] == "false"


def test_user_ids_can_be_left_to_the_platform_in_every_container():
    spec = pod(saving_program(site=replace(SITE, platform_user_ids=True)))
    contexts = [
        each["securityContext"] for each in [spec, *spec["containers"], *spec["initContainers"]]
    ]
    assert [context.keys() & {"runAsUser", "runAsGroup"} for context in contexts] == [set()] * 4
    assert spec["securityContext"]["runAsNonRoot"] is True


@pytest.mark.parametrize(
    "resources",
    [
        {"limits": {"nvidia.com/gpu": 8}},
        {"limits": {"nvidia.com/mig-1g.5gb": 1}},
        {"claims": [{"name": "a"}]},
    ],
)
def test_a_template_cannot_get_round_a_cap_on_gpus(resources):
    capped = replace(SITE, has_gpu_cap=True)
    with pytest.raises(WorkerRefused, match=r"GPUs are capped.*not counted"):
        job(with_resources(**resources), site=capped)
    counted = job(
        {"resources": {"gpu": 1}} | with_resources(limits={"nvidia.com/gpu": 8}),
        site=capped,
        gpus=1,
    )
    assert container(counted)["resources"]["limits"] == {"nvidia.com/gpu": "1"}


@pytest.mark.parametrize(
    ("kind", "resource"), [("initContainers", "nvidia.com/gpu"), ("containers", "habana.ai/gaudi")]
)
def test_an_init_container_or_another_makers_resource_is_no_way_round_a_cap(kind, resource):
    extra = {"name": "server", "resources": {"limits": {resource: 8}}}
    capped = replace(SITE, has_gpu_cap=True, gpu_resource=resource)
    with pytest.raises(WorkerRefused, match=f"asks for {resource}, which is not counted"):
        job({"podTemplate": {"spec": {kind: [extra]}}}, site=capped)
