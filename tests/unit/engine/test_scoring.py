"""What a trial's steps add up to, and what ends a trial early."""

import asyncio
import json
import math

import pytest

from tests.checkpoints import load_checkpoint
from tests.simulation.specs import SCORE, builtin, curves, objective, prints, program, scores
from tests.simulation.workers import BATCHES

BY_EPOCH = {"metrics": {"step": "epoch"}}


def step(score, **others):
    return {SCORE: score, **others}


@pytest.mark.parametrize(
    ("fields", "number", "score"),
    [({}, 2, 0.9), ({"use": "last"}, 3, 0.7), ({"direction": "minimize"}, 1, 0.5)],
)
def test_the_scored_step_brings_its_own_metrics_and_checkpoint(simulate, fields, number, score):
    row = [step(0.5, val_loss=1), step(0.9, val_loss=2), step(0.7, val_loss=3)]
    sim = simulate(builtin(objectives=objective(**fields)), curves(row))
    best = sim.run_to_end().best
    assert (best.step, best.score, best.metrics["val_loss"]) == (number, score, number)
    folder = best.checkpoint.removeprefix(f"{sim.store.url}/")
    assert int(load_checkpoint(sim.store, folder)["batches"]) == number * BATCHES


def test_the_earlier_step_and_the_earlier_trial_win_a_tie(simulate):
    best = simulate(builtin(budget={"trials": 2}), lambda *_: step(0.5)).run_to_end().best
    assert (best.number, best.step) == (0, 1)


@pytest.mark.parametrize("make", [builtin, program])
@pytest.mark.parametrize(
    ("fields", "second", "reason"),
    [
        ({"trial": {"stopWhen": [{"metric": "val_loss", "max": 1}]}}, {"val_loss": 1}, "stopWhen"),
        ({}, {"stop_flag": 1}, "stop_flag"),
        ({"scheduler": {"maxSteps": 2}}, {}, "maxSteps"),
    ],
)
def test_a_rule_ends_a_trial_as_succeeded(simulate, make, fields, second, reason):
    row = [step(0.1, val_loss=2, stop_flag=0), step(0.2, **second), 0.9]
    sim = simulate(make(**fields), curves(row))
    assert sim.run_to_end().best.score == 0.2
    [trial] = sim.trials
    assert trial.outcome == "Succeeded"
    assert reason in trial.message
    assert sim.worked[0] == 2


def test_a_trial_that_breaks_a_constraint_is_never_best(simulate):
    spec = builtin(constraints=[{"metric": "val_loss", "max": 1}], budget={"trials": 3})
    rows = [step(0.9, val_loss=2)] * 3, [step(0.5, val_loss=1)] * 3, [0.8] * 3
    assert simulate(spec, curves(*rows)).run_to_end().best.number == 1


def test_status_warns_when_no_trial_meets_the_constraints(simulate):
    status = simulate(builtin(constraints=[{"metric": SCORE, "min": 2}])).run_to_end()
    assert status.best is None
    assert "spec.constraints" in status.warnings[0]


def test_an_oversized_network_never_becomes_a_trial(simulate):
    layers = [{"flatten": {}}, {"dense": {"units": {"choice": [4, 999]}}}, {"dense": {"units": 10}}]
    limit = [{"metric": "parameters", "max": 1000}]
    spec = builtin(
        model={"layers": layers}, training={"epochs": 1}, constraints=limit, budget={"trials": 2}
    )
    status = simulate(spec).run_to_end()
    assert (status.reason, status.trials.total) == ("SpaceUsedUp", 1)
    assert status.best.metrics["parameters"] == 310


def test_late_metrics_join_the_step_before_them(simulate):
    lines = f"{SCORE}=0.9", "latency=5", f"{SCORE}=0.5", "latency=7"
    for gap in 0, 1:  # in one report, and in four
        best = simulate(program(), program=prints(*lines, gap=gap)).run_to_end().best
        assert (best.step, best.metrics) == (1, {SCORE: 0.9, "latency": 5})


def test_a_late_metric_can_meet_a_constraint_after_the_trial_has_ended(simulate):
    async def deaf(sim, pod):
        pod.on_term = lambda: None
        await prints(f"{SCORE}=0.9", "latency=5")(sim, pod)

    spec = program(scheduler={"maxSteps": 1}, constraints=[{"metric": "latency", "max": 9}])
    assert simulate(spec, program=deaf).run_to_end().best.score == 0.9


@pytest.mark.parametrize("gap", [0, 1])
@pytest.mark.parametrize(
    ("printed", "curve", "scored"),
    [
        ([(0, 0.9), (1, 0.5)], [(0, 0.9), (1, 0.5)], (0, 0.9)),
        ([(1, 0.9), (1, 0.4), (2, 0.5)], [(1, 0.4), (2, 0.5)], (1, 0.9)),
        ([(1, 0.6), (2, 0.9), (3, 0.8), (2, 0.3)], [(1, 0.6), (2, 0.3)], (2, 0.9)),
        (
            [(0.5, 0.2), (1.0, 0.3), (1.5, 0.9), (2.0, 0.4)],
            [(0, 0.2), (1, 0.9), (2, 0.4)],
            (1, 0.9),
        ),
    ],
    ids=["from 0", "repeated", "going back", "fractions"],
)
def test_every_report_can_score_however_it_is_numbered(simulate, printed, curve, scored, gap):
    lines = [f"epoch={number} {SCORE}={score}" for number, score in printed]
    sim = simulate(program(trial=BY_EPOCH), program=prints(*lines, gap=gap))
    best = sim.run_to_end().best
    assert (scores(sim.trials[0]), (best.step, best.score)) == (curve, scored)


@pytest.mark.parametrize(
    ("use", "again", "ends", "scored"),
    [
        ("best", [0.1], False, (3, 0.8)),
        ("last", [0.9], False, (4, 0.4)),
        ("best", [0.9, 0.1], False, (1, 0.9)),
        ("best", [0.1, 0.3, 0.2], False, (2, 0.3)),
        ("best", [0.1], True, (1, 0.1)),
    ],
    ids=["behind", "behind the last", "better", "as far", "at its end"],
)
def test_a_restarted_program_keeps_its_score_for_a_while(simulate, use, again, ends, scored):
    async def killed_once(sim, pod):
        is_first = len(sim.cluster.pods) == 1
        values = [0.2, 0.5, 0.8, 0.4] if is_first else again
        await prints(*(f"{SCORE}={score}" for score in values))(sim, pod)
        await asyncio.sleep(0 if is_first or ends else 1000)
        return 137 if is_first else 0

    spec = program(objectives=objective(use=use), budget={"trials": 1, "duration": "1m"})
    sim = simulate(spec, program=killed_once)
    best = sim.run_to_end().best
    assert (best.step, best.score) == scored
    assert scores(sim.trials[0]) == list(enumerate(again, 1))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        (
            {"constraints": [{"metric": "lag", "max": 5}]},
            f'names "lag", which no scored step has reported (seen: {SCORE})',
        ),
        (
            {"trial": {"stopWhen": [{"metric": "lag", "max": 5}, {"metric": "latency", "max": 0}]}},
            f'stopWhen names "lag", which no step has reported (seen: latency, {SCORE})',
        ),
        ({"trial": BY_EPOCH}, 'trial.metrics.step names "epoch", which no step'),
        ({"data": {"name": "digits"}}, "spec.data has no effect"),
        ({"training": {"epochs": 2}}, "spec.training has no effect"),
    ],
)
def test_status_warns_of_what_a_program_never_meets(simulate, fields, words):
    lines = f"{SCORE}=0.9", f"{SCORE}=0.5", "latency=1"
    [warning] = simulate(program(**fields), program=prints(*lines)).run_to_end().warnings
    assert words in warning


def impatient_program(**fields):
    return program(trial={"metrics": {"nanPatience": 0}}, **fields)


@pytest.mark.parametrize("make", [builtin, impatient_program])
@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf])
@pytest.mark.parametrize("where", [[0], [2], [0, 1, 2]], ids=["first", "last", "throughout"])
def test_a_score_that_is_no_number_fails_its_trial_as_diverged(simulate, make, bad, where):
    row = [bad if index in where else 0.9 for index in range(3)]
    sim = simulate(make(budget={"trials": 2}), curves(row, [0.1] * 3))
    status = sim.run_to_end()
    assert (status.best.number, status.failures[0].cause) == (1, "Diverged")
    assert f"at step {where[0] + 1}" in status.failures[0].message
    assert sim.worked[0] == where[0] + 1
    json.dumps(status.to_json(), allow_nan=False)


@pytest.mark.parametrize("make", [builtin, program])
def test_a_score_that_turns_null_fails_its_trial_as_diverged(simulate, make):
    [failure] = simulate(make(), curves([0.9, None, 0.9])).run_to_end().failures
    assert failure.cause == "Diverged"
    assert "was null at step 2" in failure.message


def test_another_metric_may_be_no_number(simulate):
    status = simulate(builtin(), lambda *_: step(0.5, val_loss=math.nan)).run_to_end()
    assert status.trials.succeeded == 1
    assert "val_loss" not in status.best.metrics


def test_a_program_without_the_objective_fails_with_the_names_seen(simulate):
    [failure] = simulate(program(), program=prints("val_acc=0.9")).run_to_end().failures
    assert failure.cause == "NoObjective"
    assert "It reported val_acc." in failure.message


@pytest.mark.parametrize("per_epoch", [1, 5000])
def test_a_thousand_reports_a_second_are_thinned_to_the_same_result(simulate, per_epoch):
    async def flood(sim, pod):
        for count in range(10_000):
            score = 0.99 if count == 4321 else count % 97 / 100
            pod.print(f"epoch={count // per_epoch} {SCORE}={score}")
            if count % 10 == 0:
                await asyncio.sleep(0.01)

    sim = simulate(program(trial=BY_EPOCH), program=flood)
    best = sim.run_to_end().best
    assert (best.step, best.score) == (4321 // per_epoch, 0.99)
    assert sim.trials[0].latest.number == 9999 // per_epoch
    assert sim.trials[0].steps_recorded < 500
    assert len(sim.store.keys("journal")) < 120


def test_a_program_cannot_grow_a_step_without_end(simulate):
    lines = [f"{SCORE}=0.5", *(f"name{count}=1" for count in range(400))]
    for gap in 0, 0.2:
        sim = simulate(program(), program=prints(*lines, gap=gap))
        sim.run_to_end()
        assert len(sim.trials[0].metrics) == 200


@pytest.mark.parametrize("restarts", [False, True])
def test_asha_prunes_those_behind_at_a_rung(simulate, restarts):
    spec = builtin(scheduler={"algorithm": "asha", "reductionFactor": 3}, budget={"trials": 3})
    sim = simulate(spec, curves([0.5, 0.6, 0.9], [0.1] * 3, [0.6, 0.6, 0.7]))
    if restarts:
        sim.run_to_step(0, 3)
        sim.restart()
    sim.run_to_end()
    # The third is behind only at its last step, where pruning would save nothing.
    assert [(t.outcome, t.latest.number) for t in sim.trials] == [
        ("Succeeded", 3),
        ("Pruned", 1),
        ("Succeeded", 3),
    ]
    assert sim.worked[1] == 1
