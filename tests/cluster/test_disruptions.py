"""Pods, Jobs, the operator and the store are taken away from real trials. No work is lost."""

import hashlib
import json
import time

import pytest

from tests.experiments import (
    TRIAL_PODS,
    Journal,
    digits,
    endless,
    let_finish,
    program,
    status_of,
    stored_trials,
    until_status,
)
from tests.testbed.release import OPERATOR, STORE


def running_pod(release, name):
    def probe():
        pods = release.items("pods", f"{TRIAL_PODS}={name}")
        live = [pod for pod in pods if not pod["metadata"].get("deletionTimestamp")]
        return next((pod["metadata"] for pod in live if pod["status"]["phase"] == "Running"), None)

    return release.until(probe, f"a pod of {name} to run")


def evict(release, pod):
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod["name"]}}
    path = f"/api/v1/namespaces/{release.namespace}/pods/{pod['name']}/eviction"
    release.kubectl("create", "--raw", path, "--filename=-", stdin=json.dumps(body))


def force_delete(release, pod):
    release.kubectl("delete", "pod", pod["name"], "--force", "--grace-period=0")


def delete_job(release, pod):
    release.kubectl("delete", "job", pod["labels"]["job-name"])


def suspend(release, pod):
    job, name = pod["labels"]["job-name"], pod["labels"][TRIAL_PODS]
    release.patch("job", job, {"spec": {"suspend": True}})
    until_status(release, name, lambda s: s["waiting"][0]["reason"] == "Suspended", "it to say so")
    release.patch("job", job, {"spec": {"suspend": False}})


def kill_process(release, pod):
    everything_but_the_sandbox = "kill -9 -1"
    release.kubectl("exec", pod["name"], "--", "sh", "-c", everything_but_the_sandbox, check=False)


DISRUPTIONS = [evict, force_delete, delete_job, suspend, kill_process]


def test_one_trial_outlives_every_disruption_and_a_damaged_checkpoint(release):
    name = "survivor"
    release.apply(endless(name, budget={"trials": 1, "failures": 0}))
    with release.store() as bucket:
        journal = Journal(bucket, release.namespace, name)

        def await_attempt(number):
            release.until(
                lambda: len(journal.events("AttemptStarted")) == number, f"attempt {number}"
            )
            journal.await_new_step(release)

        for attempt, disrupt in enumerate(DISRUPTIONS, 1):
            await_attempt(attempt)
            disrupt(release, running_pod(release, name))
        await_attempt(len(DISRUPTIONS) + 1)
        undamaged = journal.steps(0)

        release.patch("nasx", name, {"spec": {"stop": True}})
        release.wait_for_phase(name, "Stopped")
        named = max(key for key in bucket.keys(journal.folder) if key.endswith(".safetensors"))
        newest = f"{named.rpartition('/')[0]}/{hashlib.sha256(bucket.read(named)).hexdigest()}"
        bucket.write(newest, bucket.read(newest)[:-1])
        release.patch("nasx", name, {"spec": {"stop": False}})
        status = let_finish(release, name)
        [trial] = stored_trials(bucket, release.namespace, name)
        steps, checkpoints = journal.steps(0), bucket.keys(f"{journal.folder}/trials/0/checkpoints")
        log = bucket.read(trial["log"].removeprefix(f"{bucket.url}/"))

    assert (trial["state"], trial["attempts"]) == ("Succeeded", len(DISRUPTIONS) + 2)
    assert undamaged == list(range(1, len(undamaged) + 1))
    assert b"damaged" in log
    assert len(steps) - len(set(steps)) <= 1
    assert len({key.rpartition("/")[0] for key in checkpoints}) <= 2
    assert status["trials"]["total"] == 1
    assert not release.items("jobs,pods", TRIAL_PODS)


def test_a_program_that_exits_cleanly_on_sigterm_has_not_succeeded(release):
    name, script = "polite", "trap 'exit 0' TERM; echo loss=$0; sleep 600 & wait"
    release.apply(program(name, script, budget={"trials": 1, "failures": 0}))
    with release.store() as bucket:
        journal = Journal(bucket, release.namespace, name)
        for attempt, disrupt in enumerate([evict, suspend, delete_job], 1):
            release.until(lambda: len(journal.steps(0)) == attempt, "its step")  # noqa: B023
            disrupt(release, running_pod(release, name))
        release.until(lambda: len(journal.steps(0)) == 4, "its step")
        assert journal.events("TrialEnded") == []
        assert journal.steps(0) == [1, 1, 1, 1]


def scale(release, deployment, replicas):
    release.kubectl("scale", f"deployment/{deployment}", f"--replicas={replicas}")
    if replicas:
        release.wait_for_deployment(deployment)
    else:  # Its status leaves out a pod that is ending, but still answers.
        labels = release.get("deployment", deployment)["spec"]["selector"]["matchLabels"]
        selector = ",".join(map("=".join, labels.items()))
        release.until(lambda: not release.items("pods", selector), f"{deployment} to go")


# Each holds trial 0 halfway until this file is made, however fast the machine is.
GO = "/dev/shm/go"
HALTING_HOOKS = f"""
import hashlib
import os, time

class Halt:
    batches = 0

    def before_model(self, inputs, targets):
        self.batches += 1
        while self.batches > 100 and not os.path.exists("{GO}"):
            time.sleep(0.1)
"""
HALTING_SCRIPT = f"""
for loss in 6 5 4; do echo loss=$loss; done
until [ "$1" != 0 ] || [ -e {GO} ]; do sleep 0.1; done
for loss in 3 2 1; do echo loss=$loss; done
"""


def test_trials_that_finish_while_the_operator_is_away_keep_their_results(release, outage):
    hooks, number = {"files": {"halt.py": HALTING_HOOKS}}, {"args": ["${trial.number}"]}
    built_in = digits("built-in", trials=1, training={"epochs": 12, "batchSize": 64}, trial=hooks)
    built_in["spec"]["model"]["hooks"] = "halt:Halt"
    release.apply(built_in, program("printing", HALTING_SCRIPT, trials=2, trial=number))
    for name in "printing", "built-in":
        until_status(release, name, lambda s: s["best"], "a first step")

    def have_finished():
        pods = release.items("pods", TRIAL_PODS)
        for pod in pods:  # One that has ended refuses the command.
            release.kubectl("exec", pod["metadata"]["name"], "--", "touch", GO, check=False)
        return [pod["status"]["phase"] for pod in pods] == ["Succeeded"] * 2

    try:
        scale(release, OPERATOR, 0)
        back = time.monotonic() + outage
        release.apply(program("meanwhile", "echo loss=1"))
        release.until(have_finished, "the trials to finish by themselves")
        time.sleep(max(0, back - time.monotonic()))
    finally:
        scale(release, OPERATOR, 1)

    for name in "built-in", "printing", "meanwhile":
        release.wait_for_phase(name, "Succeeded")
    with release.store() as bucket:
        for name, count, steps in ("built-in", 1, 12), ("printing", 2, 6):
            trials = stored_trials(bucket, release.namespace, name)
            assert [(t["state"], t["attempts"]) for t in trials] == [("Succeeded", 1)] * count
            assert Journal(bucket, release.namespace, name).steps(0) == list(range(1, steps + 1))
    assert not release.items("jobs,pods", TRIAL_PODS)


@pytest.mark.thorough
def test_trials_ride_out_a_store_that_is_down(release, outage):
    release.apply(endless("dark", trials=1))
    release.apply(program("chatty", "for s in $(seq 15); do echo loss=$s; sleep 1; done"))
    for name in "chatty", "dark":
        until_status(release, name, lambda s: s["best"], "a first step")

    try:
        scale(release, STORE, 0)
        back = time.monotonic() + outage
        until_status(
            release,
            "dark",
            lambda s: "store" in json.dumps(s["warnings"]) or s["reason"] == "StoreUnavailable",
            "it to say so",
        )
        time.sleep(max(0, back - time.monotonic()))
        assert status_of(release, "dark")["phase"] == "Running"
    finally:
        scale(release, STORE, 1)

    release.wait_for_phase("chatty", "Succeeded")
    let_finish(release, "dark")
    with release.store() as bucket:
        for name in "chatty", "dark":
            [trial] = stored_trials(bucket, release.namespace, name)
            steps = Journal(bucket, release.namespace, name).steps(0)
            assert (trial["state"], trial["attempts"]) == ("Succeeded", 1)
            assert steps == list(range(1, len(steps) + 1))
