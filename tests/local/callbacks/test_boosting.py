"""The callbacks in real XGBoost and LightGBM training."""

import pytest

from tests.local.callbacks.attempts import Attempts
from tests.local.callbacks.forks import Forks

pytestmark = pytest.mark.parametrize("library", ["xgboost", "lightgbm"])


@pytest.fixture(scope="module")
def forks():
    with Forks("with_trees.py") as made:
        yield made


@pytest.fixture
def trial(forks, tmp_path):
    return Attempts(forks, "validation_0/rmse", tmp_path)


def test_outside_nasop_it_does_nothing(trial, library):
    assert not trial.run(supervised=False, library=library)
    assert "nasop" not in trial.output


@pytest.mark.parametrize("estimator", [False, True])
def test_after_a_stop_only_the_rounds_that_are_left_are_trained(trial, library, estimator):
    settings = {"library": library, "estimator": estimator}
    unbroken = trial.run(**settings)
    assert (list(unbroken), trial.ends_at) == ([10, 20, 30, 40, 45], [45])
    trial.forget()

    scores = {}
    for stop_in in 12, 33:
        scores |= trial.run(143, stop_in=stop_in, **settings)
        assert trial.score_afresh(**settings) == pytest.approx(scores[max(scores)])
    scores |= trial.run(**settings)
    assert scores == pytest.approx(unbroken)
    assert trial.noted("final") == pytest.approx(scores[45])
    assert trial.score_afresh(**settings) == pytest.approx(scores[45])


@pytest.mark.parametrize("stops_first", [False, True])
def test_early_stopping_remembers_and_its_best_round_is_the_last_report(
    trial, library, stops_first
):
    settings = {"library": library, "rounds": 500, "patience": 25, "stops_first": stops_first}
    unbroken = trial.run(**settings)
    [end], best = trial.ends_at, trial.noted("final")
    assert unbroken[end] == pytest.approx(best)
    trial.forget()

    scores = trial.run(143, stop_in=end - 2, **settings)  # by then its best round is behind it
    assert trial.score_afresh(**settings) == pytest.approx(scores[max(scores)]) != best
    assert scores | trial.run(**settings) == pytest.approx(unbroken)
    assert trial.noted("final") == pytest.approx(best)
    assert trial.score_afresh(**settings) == pytest.approx(best)


@pytest.mark.thorough
def test_saves_get_rarer_as_the_model_grows_unless_an_interval_is_given(trial, library):
    assert list(trial.run(library=library, rounds=500)) == [*range(10, 201, 10), 300, 400, 500]
    trial.forget()
    assert list(trial.run(library=library, rounds=3, every=1)) == [1, 2, 3]


@pytest.mark.thorough
def test_a_child_goes_on_with_its_own_rate(trial, library):
    parent = trial.run(143, stop_in=12, library=library)
    assert trial.run(library=library, lr=1e-9)[45] == pytest.approx(parent[10])
