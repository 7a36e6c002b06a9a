"""`Search.report`, with the schedulers that it follows."""

import math

import pytest

from nasop import Search

LOSS = {"metric": "loss", "direction": "minimize"}


def search(scheduler=None, **fields):
    spec = {
        "objectives": [LOSS],
        "parameters": {"x": {"uniform": [0, 1]}},
        "search": {"algorithm": "random"},
        "budget": {"trials": 6},
        "scheduler": scheduler or {},
    }
    return Search(spec | fields)


def steps_of_each(found, last=4):
    steps = {}
    while trial := found.ask():
        for step in range(trial.step, last):
            steps.setdefault(trial.number, []).append(step)
            if not found.report(trial, {"loss": trial.number + 1 / (step + 1)}):
                break
        else:
            found.tell(trial)
    return list(steps.values())


@pytest.mark.parametrize(
    ("scheduler", "lengths"),
    [
        ({}, [4] * 6),
        ({"algorithm": "asha", "reductionFactor": 2, "maxSteps": 4}, [4, 1, 1, 1, 1, 1]),
        (
            {"algorithm": "asha", "reductionFactor": 2, "maxSteps": 4, "pause": True},
            [4, 2, 2, 1, 1, 1],
        ),
    ],
)
def test_it_follows_the_scheduler_and_a_paused_trial_goes_on_where_it_was(scheduler, lengths):
    found = search(scheduler)
    assert steps_of_each(found) == [list(range(length)) for length in lengths]
    assert (found.best.number, found.best.step, found.best.metrics) == (0, 4, {"loss": 0.25})


def test_a_child_of_pbt_names_its_parent_and_goes_on_from_its_step():
    found, done, children = search({"algorithm": "pbt", "settings": {"population": 2}}), {}, 0
    while trial := found.ask():
        assert trial.step == done.get(trial.number if trial.parent is None else trial.parent, 0)
        children += trial.parent is not None
        for step in range(trial.step + 1, 5):
            done[trial.number] = step
            if not found.report(trial, {"loss": trial.parameters["x"]}):
                break
        else:
            found.tell(trial)
    assert children > 0
    assert max(done.values()) == 4


def test_at_the_last_step_it_is_true_and_only_tell_may_follow():
    found = search({"algorithm": "asha", "maxSteps": 1})
    for loss in 1, 2:
        trial = found.ask()
        assert found.report(trial, {"loss": loss})
        with pytest.raises(ValueError, match="tell ends it"):
            found.report(trial, {"loss": 0})
        found.tell(trial)


def test_a_trial_that_was_pruned_takes_nothing_more():
    found = search({"algorithm": "asha"})
    found.report(found.ask(), {"loss": 1})
    trial = found.ask()
    assert not found.report(trial, {"loss": 2})
    with pytest.raises(ValueError, match="Pruned by asha at step 1"):
        found.tell(trial)


def test_nan_or_none_fails_a_trial_whatever_it_had_reported():
    found = search()
    first, second = found.ask(), found.ask()
    assert found.report(first, {"loss": 1})
    assert found.report(second, {"loss": 1})
    assert not found.report(first, {"loss": math.nan})
    found.tell(second, None)
    assert found.best is None


def test_what_is_told_at_the_end_joins_the_best_step():
    found = search(objectives=[LOSS, {"metric": "latency", "direction": "minimize"}])
    trial = found.ask()
    for loss in 1, 2:
        found.report(trial, {"loss": loss})
    with pytest.raises(ValueError, match='lack "latency"'):
        found.tell(trial)
    assert found.report(trial, {"loss": 3, "latency": None})
    found.tell(trial, {"latency": 7, "test": 4})
    assert found.best.metrics == {"loss": 1, "latency": 7, "test": 4}


def test_seconds_replace_the_clock_in_the_budget():
    found, trials = search(budget={"duration": "1h"}), 0
    while trial := found.ask():
        found.report(trial, {"loss": 1}, seconds=1000)
        found.tell(trial)
        trials += 1
    assert trials == 4
