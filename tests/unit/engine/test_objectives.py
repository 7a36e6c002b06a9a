"""Several objectives, constraints and repeats."""

import json
import random

import pytest

from nasop.engine.observe import ObservedState
from nasop.engine.state import apply_event, pareto_front
from nasop.engine.state import events as e
from nasop.engine.status.summary import MAX_FRONT_BYTES, summarize
from nasop.engine.suggest.observations import config_result
from nasop.results import find_run
from tests.simulation.specs import CRASH, SCORE, builtin, curves, objective, prints, program

TWO = [*objective(), {"metric": "latency", "direction": "minimize"}]
WIDTHS = [{"flatten": {}}, {"dense": {"units": {"choice": [4, 8, 64]}}}, {"dense": {"units": 10}}]


def state_of(points, is_finished=lambda number: True):
    spec = program(objectives=TWO, budget={"trials": len(points)}).to_json()
    state = apply_event(None, e.SpecApplied(at=0, spec=spec, owner="", generation=1))
    for n, (score, latency) in enumerate(points):
        metrics = {SCORE: score, "latency": latency}
        for event in (
            e.TrialCreated(at=0, trial=n, seed=n, decisions={}, parameters={}, config={}),
            e.WorkerLaunched(at=0, worker=n, trials=[n], gpus=0),
            e.AttemptStarted(at=0, trial=n, worker=n, instance="pod"),
            e.StepReported(at=0, trial=n, sequence=1, step=1, metrics=metrics),
            e.AttemptEnded(at=0, trial=n),
        ):
            apply_event(state, event)
        if is_finished(n):
            apply_event(state, e.TrialEnded(at=0, trial=n, outcome="Succeeded"))
    return state


@pytest.mark.parametrize("seed", range(5))
def test_the_front_is_all_that_nothing_beats_whether_finished_or_not(seed):
    rng = random.Random(seed)
    points = [(x := rng.randrange(12), x + rng.randrange(5)) for _ in range(40)]
    expected = [
        number
        for number, (x, y) in sorted(enumerate(points), key=lambda each: -each[1][0])
        if not any(p != (x, y) and p[0] >= x and p[1] <= y for p in points)
    ]
    state = state_of(points, lambda number: number % 3)
    assert [result.trial.number for result in pareto_front(state)] == expected


def test_status_shows_a_large_front_by_a_selection_with_both_ends():
    state = state_of([(n / 7, n / 3) for n in range(150)])
    front = summarize(state, ObservedState(now=0, workers={}), "url", pausing=False).front
    assert (front.size, front.trials[0].number, front.trials[-1].number) == (150, 149, 0)
    assert len(json.dumps(front.to_json())) < MAX_FRONT_BYTES + 100


@pytest.mark.parametrize(
    "scheduler",
    [{"algorithm": "asha"}, {"algorithm": "median", "settings": {"minTrials": 1}}],
    ids=["asha", "median"],
)
def test_a_small_fast_model_is_not_pruned_for_being_less_accurate(simulate, scheduler):
    points = [(0.9, 50), (0.8, 60), (0.2, 1)]
    spec = program(objectives=TWO, scheduler=scheduler, budget={"trials": 3})
    sim = simulate(spec, lambda trial, _: dict(zip([SCORE, "latency"], points[trial], strict=True)))
    status = sim.run_to_end()
    assert [trial.outcome for trial in sim.trials] == ["Succeeded", "Pruned", "Succeeded"]
    assert [(member.number, member.metrics["latency"]) for member in status.front.trials] == [
        (0, 50),
        (2, 1),
    ]
    assert [trial["number"] for trial in find_run(sim.root, "default", "test").front()] == [0, 2]


def test_an_objective_that_comes_once_at_the_end_counts_for_the_best_step(simulate):
    lines = f"{SCORE}=0.9", f"{SCORE}=0.5", "latency=7"
    [member] = simulate(program(objectives=TWO), program=prints(*lines)).run_to_end().front.trials
    assert member.metrics == {SCORE: 0.9, "latency": 7}


def test_keep_top_spares_the_front(simulate):
    objectives = [*objective(), {"metric": "val_loss", "direction": "minimize"}]
    spec = builtin(objectives=objectives, checkpoints={"keepTop": 1}, budget={"trials": 3})
    sim = simulate(spec, lambda trial, _: {SCORE: -trial, "val_loss": [5, 6, 1][trial]})
    sim.run_to_end()
    assert [trial.number for trial in sim.trials if trial.checkpoint] == [0, 2]


@pytest.mark.parametrize(
    "bound", [{"metric": "parameters", "max": 1000}, {"metric": "flops", "max": 2000}]
)
def test_a_network_over_a_limit_never_gets_a_worker(simulate, bound):
    search = {"initial": [{"model.layers[1].dense.units": 64}]}
    fields = {"model": {"layers": WIDTHS}, "training": {"epochs": 1}, "search": search}
    sim = simulate(builtin(constraints=[bound], budget={"trials": 3}, **fields))
    status = sim.run_to_end()
    assert (status.reason, len(sim.cluster.pods)) == ("SpaceUsedUp", 2)
    assert sorted(trial.size["parameters"] for trial in sim.trials) == [310, 610]
    assert not status.warnings


def test_a_factorys_network_over_a_limit_is_pruned_at_its_first_step(simulate):
    fields = {"model": {"factory": "lab:make"}, "budget": {"trials": 2}}
    spec = builtin(constraints=[{"metric": "parameters", "max": 1000}], **fields)
    sim = simulate(spec, lambda trial, _: {SCORE: 0.5, "parameters": [5000, 100][trial]})
    assert sim.run_to_end().best.number == 1
    assert [(t.outcome, t.latest.number) for t in sim.trials] == [("Pruned", 1), ("Succeeded", 3)]
    assert "5000 parameters" in sim.trials[0].message


def test_a_limit_that_no_network_meets_is_named(simulate):
    bounds = [{"metric": "parameters", "max": 9}]
    sim = simulate(builtin(constraints=bounds, training={"epochs": 1}))
    status = sim.run_to_end()
    assert (status.reason, sim.cluster.pods) == ("NothingToTry", [])
    assert "650 parameters" in status.message


@pytest.mark.parametrize("parallel", [1, 4])
def test_repeats_score_their_mean_and_count_as_one(simulate, parallel):
    spec = builtin(search={"repeats": 3}, budget={"trials": 2, "parallel": parallel})
    sim = simulate(spec, lambda trial, _: {SCORE: [0.9, 0.1, 0.2, 0.5, 0.7, 0.6][trial]})
    status, trials = sim.run_to_end(), sim.trials
    assert (status.best.number, status.best.score) == (4, pytest.approx(0.6))
    assert [trial.config == trials[0].config for trial in trials] == [True] * 3 + [False] * 3
    assert len({trial.seed for trial in trials}) == 6
    assert sim.most_at_once == parallel


def test_one_lucky_repeat_does_not_meet_the_target(simulate):
    spec = builtin(objectives=objective(target=0.6), search={"repeats": 2}, budget={"trials": 3})
    status = simulate(spec, lambda trial, _: {SCORE: [0.9, 0.1, 0.6, 0.7][trial % 4]}).run_to_end()
    assert (status.reason, status.best.number) == ("TargetReached", 3)


def test_a_repeat_that_fails_is_left_out_of_what_the_searcher_learns(simulate):
    sim = simulate(builtin(search={"repeats": 2}), curves([0.4] * 3, [0.9, CRASH]))
    sim.run_to_end()
    told = config_result(sim.state, 0)
    assert (told.state, told.metrics[SCORE], told.step) == ("succeeded", 0.4, 3)


def test_keep_top_spares_a_repeat_until_those_that_lead_it_have_ended(simulate):
    rows = [0.1] * 3, [0.2] * 3, [0.9, 0.9, CRASH]
    spec = builtin(search={"repeats": 3}, checkpoints={"keepTop": 1})
    sim = simulate(spec, curves(*rows))
    sim.run_to_step(2, 2)
    assert [bool(trial.checkpoint) for trial in sim.trials[:2]] == [True, True]
    assert sim.run_to_end().best.number == 1
    assert [trial.number for trial in sim.trials if trial.checkpoint] == [1]
