"""The callback in a real Trainer, whose script also validates before and after training."""

import pytest

from tests.local.callbacks.attempts import Attempts
from tests.local.callbacks.forks import Forks


@pytest.fixture(scope="module")
def forks():
    with Forks("with_lightning.py") as made:
        yield made


@pytest.fixture
def trial(forks, tmp_path):
    return Attempts(forks, "val_loss", tmp_path)


def test_outside_nasop_it_does_nothing(trial):
    trial.run(supervised=False)
    assert "nasop" not in trial.output
    assert '"step"' not in trial.output


@pytest.mark.parametrize(
    "settings",
    [
        {},
        pytest.param({"plateau": True}, marks=pytest.mark.thorough),
        pytest.param({"shrinks": True}, marks=pytest.mark.thorough),
        pytest.param({"averages": True}, marks=pytest.mark.thorough),
        {"trainer": {"max_epochs": -1, "max_steps": 12}},
        pytest.param({"trainer": {"limit_val_batches": 0}}, marks=pytest.mark.thorough),
    ],
    ids=str,
)
def test_a_stop_waits_for_the_batch_and_changes_no_score(trial, settings):
    unbroken = trial.run(**settings)
    assert (list(unbroken), trial.ends_at) == ([1, 2, 3], [3])
    trial.forget()

    before = trial.run(143, stop_in=9, **settings)
    assert trial.noted("batch_went_on")
    assert trial.score_afresh() == pytest.approx(before[2])
    after = trial.run(**settings)
    assert (list(before), list(after)) == ([1, 2], [3])
    assert before | after == pytest.approx(unbroken)


@pytest.mark.thorough
def test_validations_within_an_epoch_are_steps_too(trial):
    options = {"val_check_interval": 2}
    before = trial.run(143, stop_in=6, trainer=options)
    assert trial.score_afresh() == pytest.approx(before[3])
    after = trial.run(trainer=options)
    assert (list(before), list(after), trial.ends_at) == ([1, 2, 3], [4, 5, 6], [6])
    assert len(trial.noted("rates")) == 6


@pytest.mark.thorough
def test_epochs_without_a_validation_are_not(trial):
    assert list(trial.run(trainer={"check_val_every_n_epoch": 2, "max_epochs": 4})) == [1, 2]


@pytest.mark.thorough
def test_early_stopping_keeps_its_count(trial):
    options = {"max_epochs": 9}
    assert list(trial.run(143, stop_in=9, patience=2, trainer=options)) == [1, 2]
    assert (list(trial.run(patience=2, trainer=options)), trial.ends_at) == ([3], [3])


def test_the_best_checkpoint_is_one_that_still_exists(trial):
    settings = {"monitor": "val_loss", "validates": "best"}
    trial.run(143, stop_in=4, **settings)
    assert list(trial.run(lr=50.0, **settings)) == [2, 3]


@pytest.mark.thorough
def test_a_child_goes_on_along_the_schedule_with_its_own_rate(trial):
    trial.run(143, stop_in=4, lr=0.02)
    trial.run(lr=0.04)
    assert trial.noted("rates") == pytest.approx([0.02] * 4 + [0.01] * 4)


@pytest.mark.thorough
def test_a_warm_start_takes_the_weights_and_trains_every_epoch(trial):
    first = trial.run()
    trial.hand_on()
    assert trial.run(lr=0.0) == pytest.approx(dict.fromkeys([1, 2, 3], first[3]))
