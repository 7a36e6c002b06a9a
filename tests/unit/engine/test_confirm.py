"""The leaders are trained again with fresh seeds, and the best mean wins."""

import random

import pytest
from scipy import stats

from nasop.api.errors import SpecError
from nasop.results import find_run
from tests.simulation.specs import CRASH, SCORE, builtin, program

CONFIRM = {"top": 2, "seeds": 3}


def scored(*scores):
    return lambda trial, step: CRASH if scores[trial] is None else {SCORE: scores[trial]}


def test_a_lucky_leader_loses_to_the_better_mean_and_its_own_score_is_left_out(simulate):
    lucky, better = [0.5, 0.52, 0.54], [0.7, 0.74, 0.71]
    spec = builtin(budget={"trials": 3, "parallel": 2}, confirm=CONFIRM)
    sim = simulate(spec, scored(0.1, 0.99, 0.8, *lucky, *better))
    status = sim.run_to_end()
    assert (status.phase, status.stage, status.best.number) == ("Succeeded", "confirm", 7)
    first, second = status.confirmation.leaders
    assert (first.number, first.trial, second.number, status.confirmation.is_clear) == (
        2,
        7,
        1,
        True,
    )
    assert status.best.score == first.mean == pytest.approx(sum(better) / 3)
    assert (first.low, first.high) == pytest.approx(
        stats.ttest_1samp(better, 0).confidence_interval()
    )
    assert len({trial.seed for trial in sim.trials}) == 9
    assert [trial.config for trial in sim.trials[3:]] == [
        sim.trials[n].config for n in [1] * 3 + [2] * 3
    ]


@pytest.mark.parametrize("seed", range(8))
def test_leaders_are_told_apart_exactly_when_welchs_test_does(simulate, seed):
    rng = random.Random(seed)
    one, other = [rng.gauss(0, 1) for _ in range(4)], [rng.gauss(1.6, 0.3) for _ in range(4)]
    spec = builtin(budget={"trials": 2, "parallel": 4}, confirm={"top": 2, "seeds": 4})
    found = simulate(spec, scored(2, 1, *one, *other)).run_to_end().confirmation
    assert found.is_clear == (stats.ttest_ind(one, other, equal_var=False).pvalue < 0.05)
    assert ("cannot be told apart" in found.message) != found.is_clear


def test_it_can_be_added_to_a_finished_run_and_then_be_given_more_seeds_and_leaders(simulate):
    sim = simulate(builtin(budget={"trials": 3}), scored(3, 2, 1, 5, 5, 4, 4, 0, 4, 1, 1, 1))
    sim.run_to_end()
    sim.edit(confirm={"top": 2, "seeds": 2})
    assert sim.go_on().best.score == 5
    assert "Does the training use the trial's seed?" in sim.status.confirmation.message
    sim.edit(confirm={"top": 3, "seeds": 3})
    found = sim.go_on().confirmation.leaders
    assert [(each.number, each.seeds) for each in found] == [(1, 3), (0, 3), (2, 3)]
    assert sim.status.best.score == 4
    sim.edit(confirm=None)
    assert (sim.go_on().best.number, sim.status.confirmation) == (0, None)
    assert sim.state == sim.replay()


def test_retraining_comes_after_it_and_takes_its_order(simulate):
    spec = builtin(budget={"trials": 2}, retrain={"training": {"epochs": 4}})
    sim = simulate(spec, scored(0.9, 0.8, 0.6, 0.1, 0.1, 0.1, 0.7, 0.7, 0.7, 0.75))
    sim.run_to_end()
    sim.edit(confirm=CONFIRM)
    status = sim.go_on()
    assert [t.stage for t in sim.trials[2:]] == ["retrain", *["confirm"] * 6, "retrain"]
    assert [(each.number, each.parent) for each in status.retrained] == [(9, 1), (2, 0)]


def test_a_leader_that_mostly_fails_cannot_win_until_its_seeds_are_retried(simulate):
    scores = scored(0.9, 0.8, None, None, 0.95, 0.5, 0.6, None, 0.9, 0.9)
    sim = simulate(builtin(budget={"trials": 2}, confirm=CONFIRM), scores)
    status = sim.run_to_end()
    assert [(c.number, c.seeds, c.failed) for c in status.confirmation.leaders] == [
        (1, 2, 1),
        (0, 1, 2),
    ]
    assert status.best.score == pytest.approx(0.55)
    sim.ask(retry=[2, 3])
    assert sim.go_on().confirmation.leaders[0].number == 0


def test_a_point_that_is_added_later_and_leads_is_confirmed_too(simulate):
    spec = builtin(budget={"trials": 1}, confirm={"top": 1, "seeds": 2})
    sim = simulate(spec, scored(0.5, 0.5, 0.6, 0.9, 0.8, 0.9))
    sim.run_to_end()
    sim.ask(point={"training.optimizer.lr": 0.01})
    assert sim.go_on().best.score == pytest.approx(0.85)
    assert [each.number for each in sim.status.confirmation.leaders] == [3, 0]


def test_it_has_a_budget_of_its_own_and_no_scheduler_cuts_its_trials_short(simulate):
    confirm = CONFIRM | {"budget": {"duration": "11s"}}
    spec = builtin(budget={"duration": "8s"}, scheduler={"algorithm": "asha"}, confirm=confirm)
    sim = simulate(spec, lambda trial, step: {SCORE: 1 / (1 + trial)})
    status = sim.run_to_end()
    assert status.message == "confirm.budget.duration, 11s, is spent."
    assert status.confirmation.is_clear is None
    seeds = sim.state.trials_in("confirm")
    assert [trial.outcome for trial in seeds] == ["Succeeded"] * 3 + [None] * 3


def test_it_is_refused_where_a_config_does_not_decide_a_trials_score():
    pbt = {"algorithm": "pbt", "maxSteps": 3, "settings": {"population": 2}}
    with pytest.raises(SpecError, match=r"spec\.confirm: cannot repeat a trial that went on"):
        program(scheduler=pbt, confirm={}, trial={"sdk": True}, budget={"trials": 9})


def test_a_config_whose_mean_breaks_a_constraint_cannot_win_by_its_lucky_trial(simulate):
    spec = builtin(
        budget={"trials": 2},
        confirm={"top": 1, "seeds": 2},
        constraints=[{"metric": "val_loss", "max": 1}],
    )
    status = simulate(
        spec, lambda t, step: {SCORE: 1 - t / 10, "val_loss": 1 + (t > 1)}
    ).run_to_end()
    assert (status.best.number, status.confirmation.is_clear) == (1, False)


def test_a_confirmation_stands_while_further_seeds_are_missing(simulate):
    confirm = {"top": 2, "seeds": 2, "budget": {"duration": "16s"}}
    sim = simulate(builtin(budget={"trials": 2}, confirm=confirm), scored(9, 8, 5, 5, 7, 7, 5, 5))
    sim.run_to_end()
    sim.edit(confirm={"seeds": 6})
    assert (sim.go_on().reason, sim.status.best.score) == ("DurationSpent", 7)


def test_a_leader_whose_retry_scores_otherwise_loses_its_confirmation(simulate):
    spec = builtin(budget={"trials": 2}, confirm={"top": 1, "seeds": 2})
    sim = simulate(spec, scored(5, 9, 9, 9, 1, 4, 4))
    sim.run_to_end()
    sim.ask(retry=[1])
    status = sim.go_on()
    assert (status.best.score, [each.number for each in status.confirmation.leaders]) == (4, [0])


def test_an_earlier_retraining_of_a_config_that_it_rejects_cannot_win(simulate):
    spec = builtin(budget={"trials": 2}, retrain={"training": {"epochs": 4}})
    sim = simulate(spec, scored(9, 8, 10, 1, 1, 1, 7, 7, 7, 8))
    sim.run_to_end()
    sim.edit(confirm=CONFIRM)
    assert sim.go_on().best.number == 9


def test_a_seed_without_a_score_has_no_rank(simulate):
    sim = simulate(builtin(confirm={"top": 1, "seeds": 2}))
    sim.run_to_step(1, 2)
    assert [t.number for t in find_run(sim.root, "default", "test").ranked()] == [0, 1]


def test_a_point_that_the_searchs_budget_leaves_no_time_for_is_told_of(simulate):
    sim = simulate(program(budget={"duration": "3s"}, confirm={"top": 1, "seeds": 2}))
    sim.run_to_end()
    sim.ask(point={"x": 1})
    assert sim.go_on().warnings == [
        "Added points and retries wait until the search can go on: 1 of them."
    ]
