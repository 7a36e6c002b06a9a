"""Stop flags, and which specs may continue a run."""

import json
from dataclasses import replace

import pytest

from nasop.api.errors import SpecError
from nasop.store import layout
from nasop.store.stopfile import add_stopped_trial, write_stop_file
from tests.simulation.specs import builtin, program

PAIR = {"trials": 3, "parallel": 2}
FLAGS = {
    "spec.stop": lambda sim, on: sim.want(stopped_by=("spec.stop",) * on),
    "memory://store/.env.json": lambda sim, on: write_stop_file(sim.root, on),
    "memory://store/default/test/1/.env.json": lambda sim, on: write_stop_file(sim.store, on),
}


@pytest.mark.parametrize("flag", FLAGS)
def test_a_flag_stops_at_a_checkpoint_and_clearing_it_repeats_no_work(simulate, flag):
    sim = simulate(builtin(budget=PAIR), step_seconds=10)
    sim.run_for(12)
    FLAGS[flag](sim, True)
    status = sim.run_to_end(within=10)
    assert (status.phase, status.stopped_by, status.trials.paused) == ("Stopped", flag, 2)
    sim.restart(after=100)
    sim.run_for(100)
    assert (sim.status.phase, len(sim.cluster.pods), sim.live_pods) == ("Stopped", 2, [])
    FLAGS[flag](sim, False)
    sim.run_for(3)
    assert sim.run_to_end().trials.succeeded == 3
    assert set(sim.worked.values()) == {30}


@pytest.mark.parametrize("flag", FLAGS)
def test_nothing_starts_under_a_flag_that_was_there_first(simulate, flag):
    sim = simulate(builtin())
    FLAGS[flag](sim, True)
    assert (sim.run_to_end().phase, sim.cluster.pods) == ("Stopped", [])


def test_a_stop_file_written_while_a_run_rested_is_obeyed_when_it_reopens(simulate):
    sim = simulate(builtin())
    sim.run_to_end()
    write_stop_file(sim.root, True)
    sim.run_for(60)
    sim.edit(budget={"trials": 2})
    assert (sim.run_to_end().phase, len(sim.cluster.pods)) == ("Stopped", 1)


def test_an_unreadable_stop_file_goes_on_saying_what_it_did(simulate):
    sim = simulate(builtin())
    write_stop_file(sim.root, True)
    sim.run_to_end()
    sim.root.put(layout.STOP_FILE, b'{"sto')
    sim.restart()
    sim.run_for(10)
    assert sim.status.phase == "Stopped"
    assert "half-written" in sim.status.warnings[0]


def test_a_worker_obeys_a_stop_file_while_the_engine_is_away(simulate):
    sim = simulate(builtin(), step_seconds=10)
    sim.run_for(3)
    sim.kill_engines()
    write_stop_file(sim.root, True)
    sim.run_until(lambda: not sim.live_pods, within=10)
    sim.start_engine()
    assert sim.run_to_end().phase == "Stopped"
    assert sim.trials[0].checkpoints


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("make", [builtin, program])
def test_stopping_works_while_the_store_is_down(simulate, make, restarts):
    sim = simulate(make(budget=PAIR, trial={"gracePeriod": "5s"}), step_seconds=10)
    sim.run_for(12)
    sim.is_store_down = True
    if restarts:
        sim.restart()
    sim.want(stopped_by=("spec.stop",))
    sim.run_for(10)
    assert (sim.status.phase, sim.live_pods) == ("Stopped", [])
    sim.is_store_down = False
    sim.want(stopped_by=())
    assert sim.run_to_end().trials.succeeded == 3


def test_nothing_starts_that_the_journal_does_not_know(simulate):
    sim = simulate(builtin())
    sim.run_until(lambda: sim.run.is_open and sim.run.state_store.state.workers)
    sim.is_store_down = True
    sim.run_for(60)
    assert (sim.status.reason, sim.cluster.pods) == ("StoreUnavailable", [])
    sim.is_store_down = False
    assert sim.run_to_end().phase == "Succeeded"


def test_a_new_owner_continues_the_run_with_the_same_spec(simulate):
    sim = simulate(builtin(budget=PAIR))
    sim.run_to_step(2, 1)
    sim.kill_engines()
    sim.want(owner="another")
    sim.start_engine()
    assert sim.run_to_end().trials.succeeded == 3
    assert set(sim.worked.values()) == {3}


@pytest.mark.parametrize("owner", ["owner", "another"])
def test_a_spec_that_differs_is_refused_by_name_until_it_is_put_back(simulate, owner):
    sim = simulate(builtin(budget=PAIR))
    sim.run_to_step(0, 1)
    sim.kill_engines()
    sim.want(owner=owner)
    sim.edit(search={"seed": 7})
    sim.start_engine()
    status = sim.run_to_end()
    assert (status.phase, status.reason, sim.live_pods) == ("Failed", "InvalidSpec", [])
    assert "spec.search.seed: cannot change within a run (was 0, is now 7)" in status.message
    sim.edit(search={"seed": 0})
    assert sim.run_to_end().trials.succeeded == 3


def test_an_invalid_spec_writes_nothing(simulate):
    sim = simulate(builtin())
    sim.want(spec=SpecError("spec.model", "is no good"))
    assert sim.run_to_end().message == "spec.model: is no good"
    sim.run_for(10)
    assert sim.objects == {}


@pytest.mark.parametrize("seed", range(10))
def test_an_engine_gives_way_to_a_new_owner_whoever_writes_first(simulate, seed):
    sim = simulate(program(budget=PAIR), seed=seed)
    sim.run_to_step(0, 1)
    first = sim.run
    sim.desired = replace(sim.desired, owner="another")
    sim.start_engine()
    sim.run_for(5)
    assert (first.status().reason, sim.state.owner) == ("TakenOver", "another")


def test_a_superseded_owner_stays_so_after_a_restart(simulate):
    sim = simulate(program(budget=PAIR))
    sim.run_to_step(0, 1)
    for owner in "another", "owner":
        sim.desired = replace(sim.desired, owner=owner)
        sim.restart()
        sim.run_for(5)
    assert (sim.status.reason, sim.state.owner) == ("TakenOver", "another")


def test_a_changed_dataset_halts_the_run_before_any_training_on_it(simulate):
    sim = simulate(builtin(budget={"trials": 2}))
    sim.run_to_step(0, 1)
    sim.dataset = "changed"
    status = sim.run_to_end()
    assert (status.phase, status.reason, sim.worked[1]) == ("Failed", "DatasetChanged", 0)
    assert "was digest, is now changed" in status.message


@pytest.mark.parametrize("make", [builtin, program])
@pytest.mark.parametrize("way", ["resource", "file"])
def test_one_trial_is_stopped_with_its_score_and_the_others_go_on(simulate, make, way):
    sim = simulate(make(budget=PAIR), step_seconds=20)
    sim.run_to_step(1, 1)
    sim.want(stopped_trials=frozenset({1})) if way == "resource" else add_stopped_trial(
        sim.store, 1
    )
    sim.run_to_end()
    assert [(trial.state, trial.latest.number) for trial in sim.trials] == [
        ("Succeeded", 3),
        ("Pruned", 1),
        ("Succeeded", 3),
    ]
    assert sim.worked[1] <= 30


@pytest.mark.parametrize("algorithm", ["none", "asha", "hyperband", "median", "pbt"])
def test_a_trial_can_be_stopped_before_it_starts(simulate, algorithm):
    spec = builtin(budget=PAIR, scheduler={"algorithm": algorithm}, search={"algorithm": "auto"})
    sim = simulate(spec)
    sim.want(stopped_trials=frozenset({0}))
    assert sim.run_to_end().reason == "TrialsDone"
    assert (sim.trials[0].state, sim.trials[0].attempts) == ("Pruned", 0)


@pytest.mark.parametrize("trials", [3, "3", [True], [1.5], {"0": 1}])
def test_odd_trial_numbers_in_the_stop_file_are_reported(simulate, trials):
    sim = simulate(builtin(budget=PAIR))
    sim.store.put(layout.STOP_FILE, json.dumps({"stopTrials": trials}).encode())
    status = sim.run_to_end()
    assert status.trials.succeeded == 3
    assert "not a list of trial numbers" in status.warnings[0]
