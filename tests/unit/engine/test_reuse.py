"""Workers that take trial after trial."""

import asyncio
from unittest import mock

import pytest

from nasop.engine.runtime import Waiting
from nasop.engine.state import events
from nasop.protocol import Cause, Claim, Ending
from tests.simulation.specs import CRASH, SCORE, builtin, curves, program

GOOD = [0.5] * 3


def warm(trials=3, parallel=1, trial=None, **fields):
    trial = {"reuse": True, "resources": {"gpu": 1}} | (trial or {})
    return builtin(trial=trial, budget={"trials": trials, "parallel": parallel}, **fields)


def served(sim):
    return [pod.trials for pod in sim.cluster.pods if pod.trials]


def test_each_slot_keeps_its_worker_and_all_of_its_time_is_charged(simulate):
    sim = simulate(warm(8, parallel=2))
    sim.has_hiccups = False
    assert sim.run_to_end().trials.succeeded == 8
    assert (len(sim.cluster.pods), sim.cluster.jobs) == (2, {})
    assert sim.state.gpu_seconds == pytest.approx(sim.gpu_seconds_held, abs=0.5)
    assert [trial.log for trial in sim.trials] == [f"trials/{n}/attempt-1.log" for n in range(8)]


@pytest.mark.parametrize("pause", [False, True])
def test_a_pruned_or_paused_trial_leaves_its_worker_warm(simulate, pause):
    scheduler = {"algorithm": "asha", "pause": pause, "reductionFactor": 2}
    sim = simulate(warm(5, scheduler=scheduler), lambda trial, step: {SCORE: step - trial / 10})
    assert sim.run_to_end().trials.pruned >= 2
    [trials] = served(sim)
    assert (len(trials) > 5) == pause


def test_a_crash_costs_the_worker_and_a_divergence_does_not(simulate):
    diverged = Ending(result="failed", cause=Cause.DIVERGED)
    sim = simulate(warm(4), curves([diverged], [CRASH], GOOD, GOOD))
    assert sim.run_to_end().trials.failed == 2
    assert served(sim) == [[0, 1], [2, 3]]


def test_a_worker_that_does_not_obey_its_response_is_stopped(simulate):
    sim = simulate(warm(2, trial={"timeout": "5s", "gracePeriod": "1s"}), step_seconds=1e6)
    sim.run_for(2)
    sim.step_seconds = 1
    status = sim.run_to_end(within=20)
    assert (sim.trials[0].cause, status.trials.succeeded) == (Cause.TIMED_OUT, 1)
    assert served(sim) == [[0], [1]]


def test_a_worker_that_hangs_between_trials_is_replaced_and_no_trial_is_blamed(simulate):
    sim = simulate(warm(2))
    sim.between_trials = lambda pod: asyncio.sleep(1e6)
    assert sim.run_to_end(within=180).trials.succeeded == 2
    assert (served(sim), sim.trials[1].attempts) == ([[0], [1]], 1)


def test_a_later_trial_does_not_look_stalled_for_counting_its_batches_afresh(simulate):
    sim = simulate(warm(2, trial={"stallTimeout": "15s"}), step_seconds=10)
    assert sim.run_to_end().trials.succeeded == 2


def test_an_outdated_operator_does_not_hand_out_a_finished_attempt_again(simulate):
    sim = simulate(warm(2))
    sim.run_to_step(0, 1)
    sim.start_engine()
    outdated = sim.engines.pop()  # which no message reaches
    sim.run_to_step(1, 1)
    sim.engines[:] = [outdated]
    pod = sim.job.pods[0]
    claim = sim.spawn(sim._deliver(pod, Claim(instance=pod.instance), after=0))
    sim.run_until(claim.done)
    assert [task.trial for task in getattr(claim.result(), "tasks", [])] in ([], [1])


def test_a_stop_leaves_no_worker_and_loses_no_work(simulate):
    sim = simulate(warm(6, parallel=2))
    sim.run_to_step(3, 1)
    sim.want(stopped_by=("spec.stop",))
    assert (sim.run_to_end(within=3).phase, sim.live_pods) == ("Stopped", [])
    sim.want(stopped_by=())
    assert sim.run_to_end().trials.succeeded == 6
    assert (len(sim.cluster.pods), set(sim.worked.values())) == (4, {3})


def test_lowering_parallel_sends_workers_away(simulate):
    sim = simulate(warm(6, parallel=3), step_seconds=10)
    sim.run_for(12)
    sim.edit(budget={"parallel": 1})
    sim.run_for(6)
    assert len(sim.live_pods) == 1
    assert sim.run_to_end().trials.succeeded == 6
    assert (len(sim.cluster.pods), set(sim.worked.values())) == (3, {30})


def test_after_an_edit_a_worker_ends_its_trial_and_takes_no_other(simulate):
    sim = simulate(warm(4))
    sim.run_to_step(1, 1)
    sim.edit(trial={"labels": {"team": "b"}})
    sim.run_to_end()
    assert served(sim) == [[0, 1], [2, 3]]
    assert sim.cluster.pods[1].job.request.settings.labels == {"team": "b"}


def test_trials_in_jobs_that_a_quota_holds_back_go_to_the_warm_worker(simulate):
    sim = simulate(warm(7, parallel=3))
    sim.cluster.quota = 1
    assert sim.run_to_end().trials.succeeded == 7
    [trials] = served(sim)
    assert trials[1:] == sorted(trials[1:])
    assert len(sim.cluster.pods) == 3


def test_an_edit_replaces_a_job_of_which_only_some_pods_run(simulate):
    sim = simulate(builtin(trial={"workers": 2}), step_seconds=100)
    sim.run_for(5)
    partial = Waiting(reason="PodsMissing", message="", is_partial=True)
    sim.job.show(sim.job.pods[0], partial)
    sim.run_for(5)
    assert [wait.reason for wait in sim.status.waiting] == ["PodsMissing"]
    sim.edit(trial={"workers": 1})
    sim.run_for(60)
    assert [job.request.pods for job in sim.cluster.jobs.values()] == [1]


def test_a_warm_worker_from_before_an_upgrade_ends_its_trial_and_gets_no_other(simulate):
    spec = builtin(budget={"trials": 3, "parallel": 1}, trial={"reuse": True})
    with (
        mock.patch("nasop.engine.decide.placement._launched", events.WorkerLaunched),
        mock.patch("nasop.store.manifests.VERSION", 1),
    ):
        sim = simulate(spec)
        sim.run_to_step(0, 1)
    sim.restart()
    assert sim.run_to_end().trials.succeeded == 3
    assert [pod.trials for pod in sim.cluster.pods] == [[0], [1, 2]]
    assert sim.trials[0].attempts == 1


@pytest.mark.parametrize("make", [builtin, program])
def test_a_trial_that_a_late_claim_took_for_a_leaving_worker_runs_again(simulate, make):
    sim = simulate(make(budget={"trials": 1}, trial={"reuse": True}))
    process = sim.process

    async def leave(pod):
        sim.process = process
        await sim.post(pod, Claim(instance=pod.instance))
        return 0

    sim.process = leave
    sim.run_to_end()
    assert [(t.outcome, t.attempts, len(t.curve)) for t in sim.trials] == [("Succeeded", 2, 3)]


def test_a_suspension_is_not_charged_though_the_store_was_down_throughout(simulate):
    sim = simulate(program(trial={"reuse": True, "resources": {"gpu": 1}}))
    sim.run_to_step(0, 1)
    sim.is_store_down = sim.is_network_down = True
    sim.job.suspend(60)
    sim.run_until(lambda: len(sim.job.pods) == 2)
    sim.is_store_down = sim.is_network_down = False
    sim.run_to_end()
    assert sim.state.gpu_seconds == pytest.approx(sim.gpu_seconds_held, abs=2)
