"""`scheduler.algorithm: auto`, through `nasop.Search`."""

import math
from statistics import median

import numpy as np
import pytest

from nasop import Search, SpecError
from nasop.api.spec import Spec
from nasop.schedule import Progress, Resume, Roster, Wait, make_scheduler
from nasop.schedule.worth import worth
from nasop.search.curve_gp import Inputs, Kernel

LAST = 27
LOSS = {"metric": "loss", "direction": "minimize"}


def search(pause=True, trials=30, seed=0, algorithm="random", **fields):
    spec = {
        "objectives": [LOSS],
        "parameters": {"x": {"uniform": [0, 1]}, "y": {"uniform": [0, 1]}},
        "search": {"algorithm": algorithm, "seed": seed},
        "scheduler": {"algorithm": "auto", "maxSteps": LAST, "pause": pause},
        "budget": {"trials": trials},
    }
    return Search(spec | fields)


def drive(search, curve, at_end=lambda p: {}, seconds=lambda p, step, is_first: 1):
    """Each trial's parameters and steps, and how often one was resumed."""
    trials, resumed = {}, 0
    while trial := search.ask():
        p, resumed = trial.parameters, resumed + bool(trial.step)
        assert trial.step == trials.get(trial.number, (p, 0))[1]
        for step in range(trial.step + 1, LAST + 1):
            trials[trial.number] = p, step
            if not search.report(trial, curve(p, step), seconds(p, step, step == trial.step + 1)):
                break
        else:
            search.tell(trial, at_end(p))
    return list(trials.values()), resumed


def orderly(p, step):
    return {"loss": p["x"] + 1 / math.sqrt(step)}


@pytest.mark.parametrize("pause", [True, False])
def test_it_trains_the_best_to_its_end_for_a_fraction_of_the_steps(pause):
    trials, resumed = drive(search(pause), orderly)
    assert min(trials, key=lambda trial: trial[0]["x"])[1] == LAST
    assert sum(steps for _, steps in trials) < 30 * LAST / 3
    assert bool(resumed) == pause


def test_slow_starters_are_found_although_they_begin_as_the_worst():
    def crossing(p, step):
        return {"loss": 1 + p["x"] * (1.5 / step - 0.8)}

    ends = []
    for seed in range(3):
        drive(found := search(trials=40, seed=seed), crossing)
        ends.append(found.best.parameters["x"])
    assert median(ends) > 0.9


def test_trials_run_longer_where_early_steps_say_nothing():
    def late(p, step):
        noise = np.random.default_rng([int(p["y"] * 1e9), step]).normal()
        return {"loss": 1 + 0.1 * noise if step < 4 else p["x"] * 1e6 % 1 + 1 / step}

    runs = (drive(search(False, trials=60), curve)[0][30:] for curve in (orderly, late))
    usual, unsure = (median(steps for _, steps in trials) for trials in runs)
    assert usual < 3 < unsure


def test_a_dear_resumption_makes_it_pause_less():
    def noisy(p, step):
        noise = np.random.default_rng([int(p["y"] * 1e9), step]).normal()
        return {"loss": p["x"] / 5 + 1 / math.sqrt(step) + noise / 30}

    def resumptions(cost):
        def seconds(p, step, is_first):
            return 1 + cost * (is_first and step > 1)

        return drive(search(), noisy, seconds=seconds)[1]

    assert resumptions(50) < resumptions(0)


def test_of_configs_that_do_equally_well_the_searcher_comes_to_prefer_the_cheap():
    found = search(trials=50, algorithm="auto")
    trials, _ = drive(found, orderly, seconds=lambda p, step, is_first: 100 ** p["y"])
    assert median(p["y"] for p, _ in trials[-20:]) < 0.3


def test_an_objective_that_is_known_only_at_the_end_leaves_pruning_on_and_the_front_wide():
    latency = {"metric": "latency", "direction": "minimize"}

    def curve(p, step):
        return {"loss": p["x"] + p["y"] + 1 / step}

    found = search(trials=40, objectives=[LOSS, latency])
    trials, _ = drive(found, curve, lambda p: {"latency": 1 - p["x"]})
    assert sum(steps for _, steps in trials) < 40 * LAST * 0.75
    on_front = [trial.parameters["x"] for trial in found.front]
    assert (min(on_front), max(on_front)) == pytest.approx((0, 1), abs=0.3)


def test_a_trial_that_breaks_a_constraint_does_not_crowd_out_one_that_meets_it():
    found = search(constraints=[{"metric": "size", "max": 0.5}])
    trials, _ = drive(found, lambda p, step: orderly(p, step) | {"size": 1 - p["x"]})
    best = min((t for t in trials if t[0]["x"] >= 0.5), key=lambda trial: trial[0]["x"])
    assert (found.best.parameters, best[1]) == (best[0], LAST)


def test_a_budget_of_time_ends_with_a_trial_that_is_trained():
    for seed in range(3):
        trials, _ = drive(search(seed=seed, budget={"duration": "60s"}), orderly)
        assert max(steps for _, steps in trials) == LAST


@pytest.mark.parametrize("pause", [True, False])
def test_the_repeats_of_a_config_go_equally_far(pause):
    found = search(pause, 8, search={"algorithm": "random", "repeats": 2})
    trials, _ = drive(found, orderly)
    best = min(p["x"] for p, _ in trials)
    assert [steps for p, steps in trials if p["x"] == best] == [LAST] * 2
    assert found.best.parameters["x"] == best


def test_the_last_word_on_paused_trials_waits_for_a_forecast_that_is_under_way():
    fields = {"algorithm": "auto", "maxSteps": LAST, "pause": True}
    spec = {"objectives": [LOSS], "parameters": {"x": {"uniform": [0, 1]}}, "scheduler": fields}
    scheduler = make_scheduler(Spec.model_validate(spec | {"budget": {"trials": 3}}))
    for trial, x in enumerate([0.1, 0.5, 0.9]):
        scheduler.observe(Progress(trial=trial, step=1, losses=(x,), decisions={"x": x}))
    scheduler.catch_up()()
    scheduler.observe(Progress(trial=2, step=2, losses=(-9.0,), decisions={"x": 0.9}))
    refit, roster = scheduler.catch_up(), Roster(active=set(), paused={0, 1, 2}, can_add=False)
    assert scheduler.fill(roster) == Wait()
    refit()
    assert isinstance(scheduler.fill(roster), Resume)


def test_a_space_without_decisions_is_simply_trained():
    assert drive(search(parameters={"x": 0}), orderly)[0] == [({"x": 0}, LAST)]


def test_it_needs_a_last_step():
    with pytest.raises(SpecError, match="maxSteps: is required by auto"):
        search(scheduler={"algorithm": "auto"})


def test_a_first_look_that_shows_the_end_is_worth_more_than_one_that_does_not():
    def worth_with(correlation):
        covariances = np.array([[[1, correlation], [correlation, 1]]], float)
        return worth(np.zeros((1, 2)), covariances, 1e-6, np.array([-2.0]), np.array([[1, 100]]))

    assert worth_with(0.99) > 10 * worth_with(0)


def test_the_kernels_gradient_is_that_of_its_cost():
    rng, groups = np.random.default_rng(0), np.array([0, 1, 1])
    at = Inputs(rng.random((4, 3)), np.arange(4), np.repeat(np.arange(4), 3), rng.random(12))
    values, logs = rng.normal(size=12), Kernel(groups).logs
    nudged = (Kernel(groups, logs + step)._cost(at, values)[0] for step in np.eye(len(logs)) * 1e-6)
    cost, gradient = Kernel(groups)._cost(at, values)
    assert [(each - cost) / 1e-6 for each in nudged] == pytest.approx(gradient, rel=1e-3, abs=1e-3)
