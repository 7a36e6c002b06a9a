"""The schedulers at work in the engine: pruning, pausing and forking."""

import asyncio
import math
import random
import re

import pytest

from nasop.store.checkpoints import list_checkpoints
from tests.checkpoints import load_checkpoint
from tests.simulation.specs import CRASH, SCORE, builtin, scores

PAUSING = {"algorithm": "asha", "pause": True}
PBT = {"algorithm": "pbt", "minSteps": 2, "settings": {"population": 3}}
AUTO = {"algorithm": "auto", "pause": True}
SCHEDULERS = {
    "auto": {"algorithm": "auto"},
    "pausing auto": AUTO,
    "asha": {"algorithm": "asha"},
    "pausing asha": PAUSING,
    "hyperband": {"algorithm": "hyperband"},
    "pausing hyperband": {"algorithm": "hyperband", "pause": True},
    "median": {"algorithm": "median", "settings": {"minTrials": 2}},
    "plateau": {"algorithm": "plateau", "settings": {"patience": 1}},
    "pbt": PBT | {"minSteps": 1},
}


def search(scheduler, trials, parallel=1, epochs=9, **fields):
    training = {"epochs": epochs, "optimizer": {"lr": {"logUniform": [0.001, 0.1]}}}
    budget = {"trials": trials, "parallel": parallel} | fields.pop("budget", {})
    return builtin(scheduler=scheduler, budget=budget, training=training, **fields)


def best_first(trial, step):
    return {SCORE: step - trial / 100}


def worst_first(trial, step):
    return {SCORE: step + trial / 100}


def ends(sim):
    return [(trial.outcome, trial.furthest_step) for trial in sim.trials]


def live(sim):
    return sim.run.state_store.state


def run_until_paused(sim, trial):
    sim.run_until(lambda: sim.run.state_store.exists and trial in live(sim).paused)


@pytest.mark.parametrize("parallel", [1, 3])
@pytest.mark.parametrize("name", SCHEDULERS)
def test_each_scheduler_saves_steps_keeps_to_its_slots_and_passes_no_nan(simulate, name, parallel):
    def metrics(trial, step):
        return {SCORE: math.nan if trial == 1 else step if trial == 0 else -trial}

    sim = simulate(search(SCHEDULERS[name], 8, parallel, epochs=4), metrics)
    status = sim.run_to_end()
    assert (status.reason, status.best.number, status.best.step) == ("TrialsDone", 0, 4)
    assert (status.trials.total, status.trials.failed, status.trials.paused) == (8, 1, 0)
    assert status.trials.pruned >= 2
    assert (sim.trials[1].cause, sim.worked[1]) == ("Diverged", 1)
    assert sim.most_at_once == parallel
    assert sim.state == sim.replay()


def test_a_paused_trial_frees_its_slot_and_goes_on_from_its_checkpoint(simulate):
    spec = search(PAUSING, 3, epochs=3, trial={"resources": {"gpu": 1}})
    sim = simulate(spec, best_first, step_seconds=10)
    sim.run_to_step(1, 1)
    assert live(sim).trials[0].state == "Paused"
    assert [job.request.trials for job in sim.cluster.jobs.values()] == [[1]]
    status = sim.run_to_end()
    assert ends(sim) == [("Succeeded", 3), ("Pruned", 1), ("Pruned", 1)]
    assert (sim.trials[0].attempts, dict(sim.worked)) == (2, {0: 30, 1: 10, 2: 10})
    assert status.spent.gpu_hours * 3600 == pytest.approx(50, abs=4)
    assert "never resumed" in sim.trials[1].message
    assert load_checkpoint(sim.store, sim.trials[1].checkpoint)


@pytest.mark.parametrize("metrics", [best_first, worst_first])
def test_27_trials_take_turns_on_one_gpu_and_train_no_step_twice(simulate, metrics):
    sim = simulate(search(PAUSING, 27), metrics)
    status = sim.run_to_end()
    assert (status.best.number, status.best.step) == (0 if metrics is best_first else 26, 9)
    assert sim.most_at_once == 1
    reached = [step for _, step in ends(sim)]
    assert [sim.worked[trial] for trial in range(27)] == reached
    if metrics is best_first:
        assert reached == [9] * 3 + [3] * 6 + [1] * 18


@pytest.mark.parametrize("pause", [False, True])
def test_hyperband_to_81_steps_completes_on_two_gpus_though_a_trial_fails(simulate, pause):
    def metrics(trial, step):
        return CRASH if (trial, step) == (0, 2) else best_first(trial, step)

    sim = simulate(search({"algorithm": "hyperband", "pause": pause}, 12, 2, epochs=81), metrics)
    status = sim.run_to_end()
    assert (status.reason, status.best.step, status.trials.failed) == ("TrialsDone", 81, 1)
    assert status.trials.pruned >= 6
    assert sim.most_at_once == 2


def test_auto_says_why_it_gave_a_trial_up_also_after_a_restart(simulate):
    def metrics(trial, step):
        return {SCORE: (0.9 if trial == 2 else 0.5 - trial / 100) - 0.1 / step}

    sim = simulate(search(AUTO, 12, trial={"reuse": True}), metrics)
    run_until_paused(sim, 6)
    sim.restart()
    status = sim.run_to_end()
    assert (status.best.number, status.best.step, status.trials.paused) == (2, 9, 0)
    assert sum(sim.worked.values()) < 12 * 9 / 2
    reasons = (
        r"Its val_accuracy is 0.3\d*, and \d+ of \d+ other trials did better .* trial 2, which"
    )
    assert re.match(
        f"Paused by auto, and never resumed. At its pause: {reasons}", sim.trials[9].message
    )
    assert sim.state.next_worker <= 2  # it stays warm while the scheduler thinks


def test_a_spent_budget_leaves_trials_paused_for_a_larger_one(simulate):
    sim = simulate(
        search(PAUSING, 3, epochs=3, budget={"duration": "25s"}), best_first, step_seconds=10
    )
    status = sim.run_to_end()
    assert (status.reason, status.trials.paused, status.best.number) == ("DurationSpent", 3, 0)
    sim.edit(budget={"duration": "1h"})
    assert sim.run_to_end().best.step == 3


def test_a_stop_and_a_restart_resume_nothing_that_the_scheduler_holds_back(simulate):
    sim = simulate(search(PAUSING, 3, epochs=3), best_first)
    run_until_paused(sim, 1)
    sim.want(stopped_by=("spec.stop",))
    assert sim.run_to_end().phase == "Stopped"
    sim.want(stopped_by=())
    sim.restart()
    sim.run_to_end()
    assert ends(sim) == [("Succeeded", 3), ("Pruned", 1), ("Pruned", 1)]
    assert sim.trials[1].attempts == 1


def test_a_constraint_that_is_no_number_wins_no_place_at_a_rung(simulate):
    def metrics(trial, step):
        return best_first(trial, step) | {"val_loss": 1 if trial else math.nan}

    bounds = [{"metric": "val_loss", "max": 2}]
    sim = simulate(search({"algorithm": "asha"}, 2, epochs=3, constraints=bounds), metrics)
    best = sim.run_to_end().best
    assert (best.number, best.step) == (1, 3)


@pytest.mark.parametrize(("parallel", "seed"), [(1, 0), (2, 1), (3, 2), (5, 3)])
def test_a_child_finds_its_parents_checkpoint_however_little_is_kept(simulate, parallel, seed):
    def metrics(trial, step):
        return {SCORE: step + random.Random(f"{seed}/{trial}/{step}").random()}

    def check(task):
        assert all(load_checkpoint(sim.store, folder) for folder in task.checkpoints[-1:])

    spec = search(PBT, 9, parallel, epochs=8, checkpoints={"keepTop": 1})
    sim = simulate(spec, metrics, seed=seed)
    sim.before_restore = check
    assert sim.run_to_end().reason == "TrialsDone"
    trials = sim.trials
    children = [trial for trial in trials if trial.parents]
    assert children
    for child in children:
        steps = [step for step, _ in scores(child)]
        assert steps[0] > 2
        assert sim.worked[child.number] == len(steps)
        assert child.config != trials[child.parents[0]].config
    assert sum(bool(list_checkpoints(sim.store, trial.number)) for trial in trials) == 1


def test_newcomers_do_not_keep_the_first_members_from_their_end(simulate):
    sim = simulate(search(PBT, None, epochs=6, budget={"duration": "40s"}), lambda *_: {SCORE: 1})
    assert sim.run_to_end().reason == "DurationSpent"
    assert ends(sim)[:3] == [("Succeeded", 6)] * 3


def test_a_parents_checkpoint_outlives_the_parent_while_its_child_waits(simulate):
    spec = search(PBT, 4, 3, epochs=8, checkpoints={"keepTop": 1})
    sim = simulate(spec, best_first)
    process = sim.process

    async def worst_last(pod):
        await asyncio.sleep(pod.trial / 2)
        return await process(pod)

    sim.process = worst_last
    sim.run_until(lambda: sim.run.state_store.exists and live(sim).children)
    child = live(sim).trials[3]

    async def held(pod):
        while pod.trial == 3 and len(live(sim).finished) < 3:
            await asyncio.sleep(1)
        await asyncio.sleep(5 * (pod.trial == 3))  # for any sweep to finish
        return await process(pod)

    sim.process = held
    sim.run_to_end()
    assert sim.worked[3] <= 6
    assert child.inherits not in list_checkpoints(sim.store, child.parents[0])
