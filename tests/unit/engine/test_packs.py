"""Several trials in one worker."""

import asyncio
from contextlib import suppress
from unittest import mock

import pytest

from nasop.engine.state import Outdated
from nasop.protocol import Cause, Ending
from tests.simulation.specs import CRASH, SCORE, builtin, curves, program

LONG = {"epochs": 1000, "optimizer": {"name": "Adam", "lr": {"uniform": [0.001, 0.1]}}}
STOP_WHEN = {"stopWhen": [{"metric": SCORE, "min": 0.9}]}


def packed(budget, gpu=0.25, trial=None, **fields):
    trial = {"resources": {"gpu": gpu}} | (trial or {})
    return builtin(trial=trial, budget={"parallel": 4} | budget, **fields)


def served(sim):
    return sorted(pod.trials for pod in sim.cluster.pods)


def test_four_quarters_fill_a_gpu(simulate):
    sim = simulate(packed({"trials": 10, "parallel": 8}))
    assert sim.run_to_end().trials.succeeded == 10
    assert served(sim) == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]
    assert {pod.job.request.gpus for pod in sim.cluster.pods} == {1}


def test_a_pack_that_parallel_can_never_fill_is_warned_of(simulate):
    [warning] = simulate(packed({"trials": 1, "parallel": 2})).run_to_end().warnings
    assert "room for 4 trials, but budget.parallel is 2" in warning


def test_those_who_stay_pay_for_the_gpu_and_early_leavers_book_no_other(simulate):
    early, late = [0.9], [0.1] * 3
    spec = packed({"trials": 8}, trial=STOP_WHEN)
    sim = simulate(spec, curves(early, early, early, *[late] * 5), step_seconds=100)
    sim.run_to_end()
    charges = [trial.gpu_seconds for trial in sim.trials]
    assert charges == pytest.approx([25, 25, 25, 225, 75, 75, 75, 75], abs=1)
    assert sim.most_at_once == 1


def test_endings_that_are_found_in_the_store_add_up_to_the_time_held(simulate):
    diverged = Ending(result="failed", cause=Cause.DIVERGED)
    sim = simulate(packed({"trials": 2}, 0.5), curves([0.1] * 3, [diverged]), step_seconds=100)
    sim.run_for(5)
    sim.restart(after=400)
    sim.run_to_end()
    assert sim.state.gpu_seconds == pytest.approx(sim.gpu_seconds_held, abs=1)


def test_a_warm_worker_takes_no_pack_that_calls_for_other_gpus(simulate):
    sim = simulate(packed({"trials": 5, "parallel": 2}, 0.5, {"reuse": True, "pack": 4}))
    sim.run_to_step(0, 1)
    sim.edit(budget={"trials": 11, "parallel": 4})
    sim.run_to_end()
    shape = [(pod.job.request.gpus, len(pod.trials)) for pod in sim.cluster.pods]
    assert shape == [(1, 2), (2, 8), (1, 1)]


@pytest.mark.parametrize("reuse", [False, True])
def test_a_pack_out_of_memory_runs_again_singly_and_only_the_guilty_fails(simulate, reuse):
    def doom(task):
        if task.trial == 2:
            sim.loop.call_later(1.2, sim.live_pods[-1].kill, "out of memory")

    sim = simulate(packed({"trials": 8}, trial={"reuse": reuse}))
    sim.before_restore = doom
    status = sim.run_to_end()
    assert (status.trials.succeeded, sim.state.failures) == (7, {Cause.OUT_OF_MEMORY: [2]})
    assert [trial.attempts for trial in sim.trials] == [2] * 4 + [1] * 4
    assert sim.most_at_once == 1
    assert sim.state.gpu_seconds == pytest.approx(sim.gpu_seconds_held, abs=1)


def test_a_member_that_raises_is_tried_alone_while_the_others_finish(simulate):
    sim = simulate(packed({"trials": 3}), curves([0.1] * 3, [CRASH], [0.1] * 3))
    assert sim.run_to_end().trials.succeeded == 2
    assert served(sim) == [[0, 1, 2], [1]]


def test_a_pack_that_dies_before_its_claim_sets_back_every_member(simulate):
    sim = simulate(packed({"trials": 3}))
    sim.is_network_down = True
    sim.run_for(10)
    sim.job.pods[0].kill("out of memory")
    sim.is_network_down = False
    assert sim.run_to_end().trials.succeeded == 3
    assert served(sim) == [[], [0], [1], [2]]
    assert sim.state.gpu_seconds == pytest.approx(sim.gpu_seconds_held, abs=1)


def test_a_stalled_pack_is_stopped_and_split(simulate):
    trial = {"stallTimeout": "10s", "gracePeriod": "1s", "reuse": True}
    sim = simulate(packed({"trials": 2}, 0.5, trial), step_seconds=1e6)
    sim.run_for(2)
    sim.step_seconds = 1
    assert sim.run_to_end(within=40).trials.succeeded == 2
    assert [trial.must_be_alone for trial in sim.trials] == [True, True]


@pytest.mark.parametrize("away", [0, 200])
@pytest.mark.parametrize("parallel", [4, 5])
def test_gpu_hours_are_a_hard_limit(simulate, parallel, away):
    budget = {"gpuHours": 40 / 3600, "parallel": parallel}
    sim = simulate(packed(budget, trial={"reuse": True}, training=LONG))
    sim.run_for(5)
    sim.restart(after=away)
    assert sim.run_to_end().reason == "GPUHoursSpent"
    assert 40 <= sim.gpu_seconds_held <= 44


def test_a_pack_is_collected_anew_if_the_state_is_reloaded_between_its_trials(simulate):
    sim = simulate(program(budget={"trials": 2, "parallel": 2}, trial={"pack": 2}))
    sim.run_to_step(1, 1)
    first, reading = sim.run, asyncio.Event()
    to_thread = asyncio.to_thread

    async def read_while_overtaken(call, *arguments):
        if "take_undelivered" in getattr(call, "__qualname__", "") and not reading.is_set():
            reading.set()
            sim.start_engine()
            await asyncio.sleep(1)
            with suppress(Outdated):
                await first.state_store.refresh()
        return await to_thread(call, *arguments)

    with mock.patch("asyncio.to_thread", read_while_overtaken):
        sim.job.lose_node()
        sim.run_for(2)
    assert (reading.is_set(), sim.internal_errors) == (True, [])
    sim.engines[0].kill()
    assert sim.run_to_end().trials.succeeded == 2
