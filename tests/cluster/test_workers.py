"""Jobs that hold several trials, and a trial that holds several pods."""

import pytest

from tests.experiments import TRIAL_PODS, Journal, digits, endless, let_finish, stored_trials


def test_warm_packs_share_the_gpus_that_there_are(release):
    """Three Jobs are asked for, on a node with two GPUs."""
    name, trial = "packed", {"reuse": True, "resources": {"gpu": 0.25}}
    release.apply(digits(name, trials=24, parallel=12, trial=trial))
    release.wait_for_phase(name, "Succeeded")
    with release.store() as bucket:
        trials = stored_trials(bucket, release.namespace, name)
        journal = Journal(bucket, release.namespace, name)
        launched, attempts = journal.events("WorkerLaunched"), journal.events("AttemptStarted")
        log = bucket.read(trials[-1]["log"].removeprefix(f"{bucket.url}/"))

    assert [(t["state"], t["attempts"], t["step"] > 0) for t in trials] == [
        ("Succeeded", 1, True)
    ] * 24
    assert {(worker["gpus"], len(worker["trials"])) for worker in launched} == {(1, 4)}
    assert len({attempt["instance"] for attempt in attempts}) <= 2
    assert b"Trial 23: Epoch 3 of 3" in log
    assert b"Trial 0:" not in log
    assert not release.items("jobs,pods", TRIAL_PODS)


@pytest.mark.thorough
def test_a_trial_across_two_pods_outlives_the_loss_of_one(release):
    name, trial = "ranks", {"workers": 2, "resources": {"gpu": 1}}
    manifest = endless(name, trial=trial, budget={"trials": 1, "failures": 0})
    manifest["spec"]["training"]["batchSize"] = 32
    release.apply(manifest)
    with release.store() as bucket:
        journal = Journal(bucket, release.namespace, name)
        journal.await_new_step(release)
        [job] = release.items("jobs", TRIAL_PODS)
        assert (job["spec"]["completionMode"], job["spec"]["completions"]) == ("Indexed", 2)

        second = "batch.kubernetes.io/job-completion-index=1"
        release.kubectl("delete", "pod", f"--selector={second}", "--force", "--grace-period=0")
        release.until(lambda: len(journal.events("AttemptStarted")) == 2, "a second attempt")
        journal.await_new_step(release)
        let_finish(release, name)
        [trial] = stored_trials(bucket, release.namespace, name)
        steps, workers = journal.steps(0), journal.events("WorkerLaunched")

    assert (trial["state"], trial["attempts"]) == ("Succeeded", 2)
    assert trial["metrics"]["val_accuracy"] > 0.3
    assert steps == list(range(1, len(steps) + 1))
    assert [worker["gpus"] for worker in workers] == [2, 2]
    assert not release.items("jobs,pods", TRIAL_PODS)
