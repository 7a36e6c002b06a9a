"""A program's checkpoints, which the engine finds in the store and keeps as the trainer's."""

import asyncio
import json

import pytest

from nasop.store import layout
from nasop.store.checkpoints import CheckpointWriter, list_checkpoints
from nasop.store.manifests import Entry, Manifest
from tests.checkpoints import load_checkpoint, save_checkpoint
from tests.simulation.specs import SCORE, program

STEPS, BEST = 12, 3


def saving(name, delay=0.0):
    """It saves after each step, as a sidecar would upload it. The line comes `delay` steps late."""

    async def run(sim, pod):
        writer = CheckpointWriter(sim.store)
        for step in range(1, STEPS + 1):
            await sim.work(pod, 20)
            checkpoint = layout.checkpoint_folder(pod.trial, pod.job.request.worker, step)
            files = {"base": b"large", name.format(step): b"%d" % step}
            save_checkpoint(sim.store, checkpoint, files, writer)
            line = json.dumps({"step": step, SCORE: -abs(step - BEST)})
            sim.loop.call_later(20 * delay, pod.print, line)
        await asyncio.sleep(20 * delay + 1)

    return run


def whole(sim):
    found = list_checkpoints(sim.store, 0)
    return [each for each in found if sim.store.get(f"{each}/manifest.json")]


@pytest.mark.parametrize("delay", [0, 3])
def test_the_sdks_scored_step_is_kept_beside_the_newest(simulate, delay):
    sim = simulate(program(trial={"sdk": True}), program=saving("step-{0}-{0}", delay))
    sim.run_to_step(0, STEPS - 4)
    assert len(whole(sim)) <= 4 + delay
    best = sim.run_to_end().best
    [trial] = sim.trials
    assert best.checkpoint == f"{sim.store.url}/{trial.checkpoint}"
    assert load_checkpoint(sim.store, trial.checkpoint) == {"base": b"large", "step-3-3": b"3"}
    assert whole(sim) == [layout.checkpoint_folder(0, 0, step) for step in (BEST, STEPS)]


def test_a_program_that_does_not_tell_its_steps_keeps_its_newest(simulate):
    sim = simulate(program(trial={"args": ["${trial.checkpointDir}"]}), program=saving("model"))
    sim.run_to_step(0, STEPS - 4)
    assert len(whole(sim)) <= 3
    best = sim.run_to_end().best
    [newest] = whole(sim)
    assert best.checkpoint == f"{sim.store.url}/{newest}"
    assert load_checkpoint(sim.store, newest) == {"base": b"large", "model": b"12"}
    assert len(sim.store.keys(layout.checkpoints_folder(0))) == 3


def test_what_a_failed_program_left_half_written_is_removed(simulate):
    async def crashing(sim, pod):
        await saving("model")(sim, pod)
        doubtful = Manifest(entries={"folder": Entry()}, doubtful=True)
        CheckpointWriter(sim.store).save(layout.checkpoint_folder(0, 0, STEPS + 1), doubtful, {})
        return 1

    sim = simulate(program(trial={"args": ["${trial.checkpointDir}"]}), program=crashing)
    sim.run_to_end()
    assert whole(sim) == [layout.checkpoint_folder(0, 0, STEPS)]


def test_no_step_counts_on_a_save_that_a_sidecar_from_before_an_upgrade_will_remove(simulate):
    async def released(sim, pod):
        for step in 1, 2, 3:
            await sim.work(pod, 20)
            save = {"version": 1, "entries": {f"step-{step}-{step}": {}}}
            sim.store.put(layout.full_name(0, f"0-{step}"), json.dumps(save).encode())
            sim.store.delete([layout.full_name(0, f"0-{step - 2}")])
            pod.print(json.dumps({"step": step, SCORE: -step}))

    sim = simulate(program(trial={"sdk": True}), program=released)
    assert sim.run_to_end().best.checkpoint.endswith("/saves/states/0-3.json")


def test_a_program_that_saves_nothing_after_its_last_step_is_stopped_with_a_warning(simulate):
    trial = {"args": ["${trial.checkpointDir}"], "gracePeriod": "20s"}
    sim = simulate(program(trial=trial, scheduler={"maxSteps": 1}), step_seconds=100)
    status = sim.run_to_end()
    assert sim.trials[0].seconds == pytest.approx(120, abs=1)
    assert "saved no checkpoint" in status.warnings[0]
