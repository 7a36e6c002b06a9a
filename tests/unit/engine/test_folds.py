"""k-fold validation: a config is one trial for each fold."""

import pytest

from nasop.api.errors import SpecError
from nasop.client.tryout import one_trial
from tests.simulation.specs import CRASH, SCORE, builtin, curves, objective, program

FOLDS = {"name": "digits", "folds": 3}


def by_trial(*scores):
    return curves(*([score] * 3 for score in scores))


@pytest.mark.parametrize("parallel", [1, 4])
def test_the_best_mean_wins_and_its_last_fold_is_delivered(simulate, parallel):
    spec = builtin(data=FOLDS, budget={"trials": 2, "parallel": parallel})
    sim = simulate(spec, by_trial(0.9, 0.1, 0.2, 0.7, 0.6, 0.5))
    best = sim.run_to_end().best
    assert (best.number, best.score) == (5, pytest.approx(0.6))
    assert [trial.repeat for trial in sim.trials] == [0, 1, 2] * 2


def test_a_config_cannot_win_by_failing_its_hardest_fold(simulate):
    spec = builtin(data=FOLDS, budget={"trials": 2}, checkpoints={"keepTop": 1})
    sim = simulate(spec, by_trial(0.9, CRASH, 0.9, 0.8, 0.2, 0.8))
    best = sim.run_to_end().best
    assert (best.number, best.score) == (5, pytest.approx(0.6))
    assert sim.trials[5].checkpoint


def test_a_search_in_which_no_config_has_all_its_folds_fails_until_a_retry(simulate):
    sim = simulate(builtin(data=FOLDS), by_trial(0.9, CRASH, 0.9, 0.3))
    status = sim.run_to_end()
    assert (status.phase, status.best) == ("Failed", None)
    assert "Every config has a fold that failed. Trial 1" in status.message
    sim.ask(retry=[1])
    best = sim.go_on().best
    assert (best.number, best.score, sim.trials[3].repeat) == (2, pytest.approx(0.7), 1)


def test_an_easy_fold_does_not_meet_the_target(simulate):
    spec = builtin(data=FOLDS, objectives=objective(target=0.6), budget={"trials": 3})
    status = simulate(spec, by_trial(0.9, 0.1, 0.1, *[0.7] * 6)).run_to_end()
    assert (status.reason, status.best.number) == ("TargetReached", 5)


def test_repeats_and_retraining_go_through_all_folds(simulate):
    spec = builtin(data=FOLDS, search={"repeats": 2}, retrain={"training": {"epochs": 2}})
    sim = simulate(spec, lambda trial, _: {SCORE: 0.5})
    assert sim.run_to_end().best.number == 11
    assert [spec.data.fold_of(trial.repeat) for trial in sim.trials] == [0, 1, 2] * 4


@pytest.mark.parametrize(
    ("fields", "path"),
    [
        ({"scheduler": {"algorithm": "asha"}}, "scheduler.algorithm"),
        ({"confirm": {}}, "confirm"),
        ({"load": {"name": "earlier"}}, "load"),
        ({"search": {"algorithm": "evolution", "settings": {"inherit": True}}}, "inherit"),
    ],
)
def test_what_would_leak_or_compare_folds_is_refused(fields, path):
    with pytest.raises(SpecError, match=f"{path}: does not go with data.folds"):
        builtin(data=FOLDS, **fields)


def test_a_program_is_pointed_to_its_own_folds():
    with pytest.raises(SpecError, match=r"data\.folds: is for the built-in trainer"):
        program(data=FOLDS)


def test_a_try_is_still_one_trial():
    assert one_trial(builtin(data=FOLDS), None).trials_per_config == 1
