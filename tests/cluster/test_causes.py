"""On a real node, a trial that waits says why, and failures are told apart.

The experiments of a test run side by side, as most of their time is spent waiting.
"""

import pytest

from tests.experiments import TRIAL_PODS, digits, program, stored_trials, until_status

REPORT = "echo loss=$0"


def in_pod(**spec):
    return {"podTemplate": {"spec": spec}}


def test_a_waiting_trial_says_why_and_is_charged_nothing(release):
    absent = {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "absent", "key": "k"}}}
    mount = {"name": "trial", "volumeMounts": [{"name": "v", "mountPath": "/v"}]}
    volume = in_pod(volumes=[{"name": "v", "secret": {"secretName": "unmade"}}], containers=[mount])
    never_pulled = in_pod(containers=[{"name": "trial", "imagePullPolicy": "Never"}])
    pulled = in_pod(containers=[{"name": "trial", "imagePullPolicy": "Always"}])
    device = in_pod(containers=[{"name": "trial", "resources": {"limits": {"example.com/tpu": 1}}}])
    cases = {
        "image": ({"image": "localhost/no-such-image:1", **never_pulled}, "no-such-image"),
        "pull": ({"image": "localhost:1/no-registry:1", **pulled}, "no-registry"),
        "variable": ({"env": [absent]}, 'secret "absent" not found'),
        "volume": (volume, 'secret "unmade" not found'),
        "device": (device, "Insufficient example.com/tpu"),
    }
    for name, (trial, _) in cases.items():
        release.apply(program(name, REPORT, trial=trial))
    release.apply(
        digits("keys", trials=1, trial={"env": [{"name": "AWS_PROFILE", "value": "absent"}]})
    )
    cases["keys"] = None, "absent"

    for name, (_, cause) in cases.items():
        # The node may first complain that it cannot read the pod's volume yet.
        says_why = lambda s, cause=cause: cause in s["waiting"][0]["message"]  # noqa: E731
        status = until_status(release, name, says_why, cause)
        assert (status["phase"], status["trials"]["failed"]) == ("Pending", 0)
        assert name == "keys" or status["spent"]["duration"] == "0s"

    release.kubectl("create", "secret", "generic", "absent", "--from-literal=k=v")
    release.wait_for_phase("variable", "Succeeded")
    release.kubectl("delete", "secret", "absent")


@pytest.mark.thorough
def test_under_a_quota_of_one_gpu_four_trials_run_in_turn(release):
    release.kubectl("create", "quota", "gpus", "--hard=requests.nvidia.com/gpu=1")
    try:
        release.until(lambda: release.get("quota", "gpus").get("status"), "the quota to count")
        gpu = {"resources": {"gpu": 1}}
        release.apply(program("quota", f"{REPORT}; sleep 4", trials=4, parallel=4, trial=gpu))
        status = until_status(release, "quota", lambda s: s["waiting"], "a reason")
        assert status["waiting"][0]["reason"] == "QuotaExceeded"
        assert "requests.nvidia.com/gpu" in status["waiting"][0]["message"]
        assert status["trials"]["running"] <= 1
    finally:
        release.kubectl("delete", "quota", "gpus")
    assert release.wait_for_phase("quota", "Succeeded")["trials"]["succeeded"] == 4


def test_failures_are_told_apart_and_keep_their_logs(release):
    deaf = "trap '' TERM; echo last words; while :; do sleep 1; done"
    cases = {
        "crash": ("echo last words >&2; exit 3", {}, "Crashed"),
        "memory": (
            "echo last words; exec python -c 'b\"x\" * 10**9'",
            {"resources": {"memory": "64Mi"}},
            "OutOfMemory",
        ),
        "nan": ("echo last words; echo loss=1; echo loss=nan; sleep 600", {}, "Diverged"),
        "misnamed": ("echo val_loss=1; echo last words", {}, "NoObjective"),
        "timeout": (deaf, {"timeout": "5s", "gracePeriod": "2s"}, "TimedOut"),
        "stall": (deaf, {"stallTimeout": "5s", "gracePeriod": "2s"}, "Stalled"),
    }
    for name, (script, trial, _) in cases.items():
        release.apply(program(name, script, trial=trial))
    release.apply(program("no-command", "", trials=50, parallel=2, trial={"command": ["absent"]}))

    with release.store() as bucket:
        for name, (_, _, cause) in cases.items():
            assert release.wait_for_phase(name, "Failed")["failures"][0]["cause"] == cause
            [trial] = stored_trials(bucket, release.namespace, name)
            assert (trial["cause"], trial["attempts"]) == (cause, 1)
            assert "last words" in trial["message"]
            assert b"last words" in bucket.read(trial["log"].removeprefix(f"{bucket.url}/"))
    status = release.wait_for_phase("no-command", "Failed")
    assert status["reason"] == "TrialsFailAlike"
    assert "executable file not found" in status["message"]
    assert status["trials"]["total"] < 10
    assert not release.items("pods", TRIAL_PODS)


def test_a_trial_whose_gpu_is_broken_is_retried_away_from_its_node(release):
    release.apply(
        program("broken", "echo 'Unable to determine the device handle for GPU0'; exit 1")
    )
    status = until_status(release, "broken", lambda s: s["reason"] == "Unschedulable", "its retry")
    assert "affinity" in status["message"].lower()
    assert "is avoided for 1h, as trial 0 failed there" in status["warnings"][0]


def test_neither_a_sidecar_nor_a_spent_budget_leaves_a_gpu_held(release, cluster):
    sidecar = {
        "name": "proxy",
        "image": cluster.images.trial,
        "imagePullPolicy": cluster.images.pull_policy,
        "command": ["sleep", "infinity"],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    gpu = {"resources": {"gpu": 1}}
    release.apply(program("sidecar", REPORT, trial=gpu | in_pod(containers=[sidecar])))
    budget = {"trials": 5, "parallel": 1, "gpuHours": 0.001}
    release.apply(program("spent", f"{REPORT}; sleep 600", trial=gpu, budget=budget))

    assert release.wait_for_phase("sidecar", "Succeeded")["trials"]["succeeded"] == 1
    status = release.wait_for_phase("spent", "Succeeded")
    assert (status["reason"], status["trials"]["paused"]) == ("GPUHoursSpent", 1)
    assert status["best"]["number"] == 0
    assert 0.001 <= status["spent"]["gpuHours"] < 0.001 + 30 / 3600
    assert not release.items("pods", TRIAL_PODS)
