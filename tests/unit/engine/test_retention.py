"""Which checkpoints stay in the store."""

import math

import pytest

from nasop.store import StoreError, layout
from nasop.store.checkpoints import list_checkpoints
from tests.checkpoints import damage, load_checkpoint
from tests.simulation.specs import SCORE, builtin, curves
from tests.simulation.store import MemoryStore
from tests.simulation.workers import BATCHES


def stored_steps(sim, trial=0):
    folders = list_checkpoints(sim.store, trial)
    return [int(load_checkpoint(sim.store, folder)["batches"]) / BATCHES for folder in folders]


def test_a_long_trial_keeps_a_few_checkpoints_and_always_those_it_needs(simulate):
    sim = simulate(builtin(), lambda _, step: {SCORE: -abs(step - 10)})
    sim.steps = 30
    for step in range(2, 30):
        sim.run_to_step(0, step)
        steps = stored_steps(sim)
        assert {min(step, 10), step - 1, step} <= set(steps)
        assert len(steps) <= 6
    sim.run_to_end()
    assert stored_steps(sim) == [10, 30]


def test_going_back_past_a_damaged_checkpoint_uncovers_a_best_step_that_is_still_there(simulate):
    sim = simulate(builtin(), curves([0.8, 0.1, 0.1, 0.1, 0.9]), step_seconds=10)
    sim.steps = 6
    sim.run_to_step(0, 5)
    sim.run_for(4)
    damage(sim.store, sim.trials[0].checkpoint, "batches")
    sim.metrics = lambda *_: {SCORE: 0.2}  # training on a GPU need not repeat itself
    sim.job.lose_node()
    assert sim.run_to_end().best.step == 1
    assert stored_steps(sim) == [1, 6]


def test_a_step_whose_checkpoint_was_damaged_stops_scoring_at_once(simulate):
    sim = simulate(builtin(), curves([0.1, 0.2, 0.9]), step_seconds=10)
    sim.steps = 4
    sim.run_to_step(0, 3)
    sim.run_for(4)
    for checkpoint in sim.trials[0].checkpoints:
        damage(sim.store, checkpoint.folder, "batches")
    sim.job.lose_node()
    sim.run_until(lambda: sim.run.state_store.state.trials[0].latest.number == 1)
    trial = sim.run.state_store.state.trials[0]
    assert trial.scored.number == 1
    assert int(load_checkpoint(sim.store, trial.checkpoint)["batches"]) == BATCHES


def test_a_long_step_is_saved_at_each_interval(simulate):
    sim = simulate(builtin(checkpoints={"interval": "10s"}), step_seconds=20)
    sim.run_for(35)
    sim.job.lose_node()
    sim.run_to_end()
    assert sim.worked[0] == 60


def test_keep_top_leaves_checkpoints_to_the_best_trials_alone(simulate):
    spec = builtin(checkpoints={"keepTop": 2}, budget={"trials": 5, "parallel": 2})
    sim = simulate(spec, lambda trial, step: {SCORE: [3, 9, 1, 7, 5][trial] + step / 10})
    sim.run_to_end()
    assert [stored_steps(sim, trial) for trial in range(5)] == [[], [3], [], [3], []]
    assert [trial.number for trial in sim.trials if trial.checkpoint] == [1, 3]
    sim.edit(checkpoints={"keepTop": 1})
    sim.run_to_end()
    assert [trial for trial in range(5) if stored_steps(sim, trial)] == [1]


@pytest.mark.parametrize("score", [0.5, math.nan])
def test_half_an_upload_is_removed_only_once_its_attempt_is_over(simulate, score):
    sim = simulate(builtin(), lambda *_: {SCORE: score})
    sim.steps = 9
    partial = layout.checkpoint_folder(0, 1, 99)
    sim.store.put(f"{partial}/batches", b"1")
    if score == 0.5:
        sim.run_to_step(0, 6)
        assert partial in list_checkpoints(sim.store, 0)
        sim.job.lose_node()  # an attempt that runs to its end has reported all that it uploaded
    sim.run_to_end()
    assert stored_steps(sim) == ([1, 9] if score == 0.5 else [])


def test_a_store_that_forbids_deleting_costs_only_a_warning(simulate, monkeypatch):
    def forbidden(store, keys):
        raise StoreError("deleting is forbidden")

    monkeypatch.setattr(MemoryStore, "delete", forbidden)
    sim = simulate(builtin())
    sim.run_to_step(0, 2)
    assert sim.status.reason == "TrialsRunning"
    status = sim.run_to_end()
    assert status.phase == "Succeeded"
    assert "deleting is forbidden" in status.warnings[0]
