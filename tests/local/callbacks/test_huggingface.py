"""The callback in a real Trainer, whose script also evaluates before and after training."""

import pytest

from tests.local.callbacks.attempts import Attempts
from tests.local.callbacks.forks import Forks


@pytest.fixture(scope="module")
def forks():
    with Forks("with_transformers.py") as made:
        yield made


@pytest.fixture
def trial(forks, tmp_path):
    return Attempts(forks, "eval_loss", tmp_path)


def test_outside_nasop_it_does_nothing(trial):
    trial.run(supervised=False, arguments={"num_train_epochs": 1})
    assert "nasop" not in trial.output
    assert '"step"' not in trial.output


@pytest.mark.parametrize(
    "arguments",
    [
        {"eval_on_start": True, "save_only_model": True},
        pytest.param(
            {"eval_strategy": "steps", "eval_steps": 5, "save_strategy": "no"},
            marks=pytest.mark.thorough,
        ),
        pytest.param(
            {"lr_scheduler_type": "reduce_lr_on_plateau", "metric_for_best_model": "loss"},
            marks=pytest.mark.thorough,
        ),
    ],
)
def test_a_stop_waits_for_the_batch_and_changes_no_score(trial, arguments):
    unbroken = trial.run(arguments=arguments)
    assert (list(unbroken), trial.ends_at) == ([1, 2, 3], [3])
    trial.forget()

    before = trial.run(143, stop_in=6, arguments=arguments)
    assert trial.noted("batch_went_on")
    assert trial.score_afresh() == pytest.approx(before[1])
    after = trial.run(arguments=arguments)
    assert (list(before), list(after)) == ([1], [2, 3])
    assert before | after == pytest.approx(unbroken)


@pytest.mark.thorough
def test_the_best_model_is_still_loaded_at_the_end_but_is_not_saved_as_the_last(trial):
    # Training lowers the loss, so by this measure the first epoch is the best.
    arguments = {"load_best_model_at_end": True, "greater_is_better": True, "save_total_limit": 1}
    scores = trial.run(arguments=arguments, lr=0.05)
    assert trial.noted("final")["eval_loss"] == pytest.approx(max(scores.values()))
    assert trial.score_afresh() == pytest.approx(scores[3]) != max(scores.values())


@pytest.mark.thorough
def test_early_stopping_keeps_its_count_and_survives_the_loss_of_output_dir(trial):
    arguments = {"load_best_model_at_end": True, "num_train_epochs": 9}
    assert list(trial.run(143, stop_in=9, patience=2, arguments=arguments)) == [1, 2]
    assert (list(trial.run(patience=2, arguments=arguments)), trial.ends_at) == ([3], [3])


@pytest.mark.thorough
def test_without_an_eval_strategy_the_finished_model_is_scored(trial):
    scores = trial.run(arguments={"eval_strategy": "no"})
    assert scores == {1: pytest.approx(trial.score_afresh())}


@pytest.mark.thorough
def test_several_datasets_make_one_step(forks, tmp_path):
    trial = Attempts(forks, "eval_a_loss", tmp_path)
    assert list(trial.run(two_sets=True)) == [1, 2, 3]


@pytest.mark.thorough
def test_a_child_goes_on_along_the_schedule_with_its_own_values(trial):
    trial.run(143, stop_in=4, lr=0.012)
    trial.run(lr=0.024, arguments={"weight_decay": 0.1})
    assert trial.noted("rates") == pytest.approx([0.002 * left for left in range(8, 0, -1)])
    assert trial.noted("weight_decay") == 0.1


@pytest.mark.thorough
def test_a_warm_start_takes_the_weights_and_trains_every_epoch(trial):
    first = trial.run()
    trial.hand_on()
    assert trial.run(lr=0.0) == pytest.approx(dict.fromkeys([1, 2, 3], first[3]))
