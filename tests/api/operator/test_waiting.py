"""A trial that cannot start says why. These causes show without a node."""

import pytest

from tests.experiments import digits, event_reasons, program, status_of, until_status
from tests.testbed.operator import create_secret

PRIVILEGED = {"containers": [{"name": "trial", "securityContext": {"runAsUser": 0}}]}


def test_each_cause_reaches_the_status_and_is_not_counted_as_a_failure(kube, operator):
    cases = {
        "account": ({"serviceAccountName": "nobody"}, 'serviceaccount "nobody" not found'),
        "security": (PRIVILEGED, "violates PodSecurity"),
        "nowhere": ({}, "no nodes available"),
    }
    for name, (pod, _) in cases.items():
        kube.apply(digits(name, trial={"podTemplate": {"spec": pod}, "resources": {"gpu": 1}}))

    for name, (_, cause) in cases.items():
        status = until_status(kube, name, lambda s: s["waiting"][0]["trials"] == 2, "a reason")
        assert cause in status["waiting"][0]["message"]
        assert cause in status["message"]
        assert (status["phase"], status["trials"]["pending"]) == ("Pending", 2)
        assert status["spent"]["gpuHours"] == 0
        kube.until(lambda: status["reason"] in event_reasons(kube, name), "an Event")  # noqa: B023


def test_the_experiment_fails_with_the_cause_when_nothing_runs_for_too_long(kube, operator):
    kube.apply(digits("deadline", trial={"pendingTimeout": "2s"}))
    status = kube.wait_for_phase("deadline", "Failed")
    assert status["reason"] == "CannotStart"
    assert "no nodes available" in status["message"]
    assert status["trials"]["failed"] == 0
    assert not kube.items("jobs")


def test_an_edit_of_the_resources_replaces_the_jobs_that_wait(kube, operator):
    def requests():
        containers = [
            job["spec"]["template"]["spec"]["containers"][0] for job in kube.items("jobs")
        ]
        return [container["resources"]["limits"]["nvidia.com/gpu"] for container in containers]

    kube.apply(program("greedy", "true", trials=2, parallel=2, trial={"resources": {"gpu": 64}}))
    kube.until(lambda: requests() == ["64", "64"], "two Jobs")
    kube.patch("nasx", "greedy", {"spec": {"trial": {"resources": {"gpu": 1}}}})
    kube.until(lambda: requests() == ["1", "1"], "two new Jobs")
    assert status_of(kube, "greedy")["trials"]["total"] == 2


@pytest.mark.parametrize("fault", ["missing", "wrong key"])
def test_a_bad_secret_is_named_and_mending_it_is_enough(kube, s3, operator, workers, fault):
    if fault == "wrong key":
        keys = {"AWS_ACCESS_KEY_ID": s3.access_key, "AWS_SECRET_ACCESS_KEY": "not-the-key"}
        kube.kubectl(
            "create",
            "secret",
            "generic",
            "own",
            *(f"--from-literal={k}={v}" for k, v in keys.items()),
        )
    kube.apply(digits("secret", storage={"secretName": "own"}))

    status = until_status(kube, "secret", lambda s: s["reason"] == "StoreUnavailable", "the cause")
    assert ("/own does not exist" if fault == "missing" else "key") in status["message"]
    assert status["phase"] == "Pending"
    assert not kube.items("jobs")

    create_secret(kube, s3, "own")
    kube.wait_for_phase("secret", "Succeeded")


@pytest.mark.thorough
def test_a_wrong_bucket_is_named(kube, operator):
    kube.apply(digits("bucket", storage={"url": "s3://no-such-place"}))
    status = until_status(kube, "bucket", lambda s: s["reason"] == "StoreUnavailable", "the cause")
    assert "no-such-place" in status["message"]
    assert "bucket" in status["message"]


def test_a_quota_on_cpu_limits_is_met_by_the_field_that_the_status_names(kube, start_operator):
    start_operator({"trial": {"defaultRequests": {"cpu": 0.25}}})
    kube.kubectl("create", "quota", "cores", "--hard=limits.cpu=8")
    kube.until(lambda: kube.get("resourcequota", "cores")["status"].get("used"), "the quota")
    kube.apply(program("limited", "true", trial={"args": ["${trial.checkpointDir}"]}))
    until_status(kube, "limited", lambda s: "Set trial.resources.cpuLimit" in s["message"], "it")
    [job] = kube.items("jobs")
    defaults = {"requests": {"cpu": "250m", "memory": "512Mi"}}
    assert job["spec"]["template"]["spec"]["containers"][0]["resources"] == defaults

    kube.patch("nasx", "limited", {"spec": {"trial": {"resources": {"cpuLimit": 2}}}})
    [pod] = kube.until(lambda: kube.items("pods"), "its pod, with a sidecar, to be admitted")
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {"cpu": "2"}
