"""What is particular to each searcher."""

import itertools
import math
import random
from collections import Counter
from statistics import fmean, median

import optuna
import pytest

from nasop.api.spec import Budget
from nasop.search.optuna import Nsga2Searcher, TpeSearcher
from nasop.search.sracos import pool_sizes
from tests.unit.search.study import FAILED, UNFINISHED, Study, bowl, box, pruned, succeeded
from tests.unit.space.spaces import dense, space_of

OPS = space_of({"op": {"choice": list("abcd")}, "x": {"uniform": [0, 1]}})


def changes(left, right):
    return sum(left[name] != right[name] for name in left)


def test_grid_goes_in_order_and_looks_at_each_point_twice_at_most():
    study = Study(space_of({"b": {"int": [0, 19]}, "a": {"int": [0, 19]}}), "grid")
    assert [(p["a"], p["b"]) for p in study.run()] == list(itertools.product(range(20), repeat=2))
    assert study.judged <= 800


def test_random_is_uniform_per_decision_not_per_config():
    space = space_of({"x": {"choice": ["one", [{"int": [1, 1000]}]]}, "y": {"uniform": [0, 1]}})
    assert 170 < Counter(str(p["x"]) for p in Study(space, "random").run(400))["one"] < 230


def test_random_depends_on_the_seed_and_the_number_alone():
    space = space_of({"x": {"int": [0, 999_999]}})
    # Stored runs and published seeds rely on these very values.
    pinned = [398794, 938377, 785866]
    assert [p["x"] for p in Study(space, "random", seed=7).run(3)] == pinned
    assert Study(space, "random", seed=7).searcher.ask(2).parameters["x"] == pinned[2]


def test_random_ends_on_an_infinite_space_of_duplicates():
    space = space_of({"unused": {"uniform": [0, 1]}}, layers=[dense({"int": [1, 3]})])
    assert len(Study(space, "random").run()) == 3


def test_sobol_leaves_no_gap_even_across_a_restart():
    study = Study(box("xy"), "sobol")
    study.run(7)
    study.restart()
    assert len({(int(p["x"] * 4), int(p["y"] * 4)) for p in study.run(9)}) == 16


def parents(losses, **settings):
    """The results, by number, of which evolution's next proposals are children."""
    study = Study(box("xyz"), "evolution", settings=settings)
    members = [dict.fromkeys("xyz", (number + 1) / 10) for number in range(len(losses))]
    for member, loss in zip(members, losses, strict=True):
        study.add(member, loss)
    children = study.proposals(40)
    return {k for k, member in enumerate(members) for c in children if changes(member, c) == 1}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"population": 3}, {4}),
        ({"population": 3, "tournament": 2}, {3, 4}),
        ({"population": 3, "tournament": 1}, {2, 3, 4}),
        ({"population": 3, "evict": "worst"}, {0}),
        ({"population": 3, "evict": "worst", "tournament": 1}, {0, 3, 4}),
        ({"population": 6}, set()),  # still drawing at random
    ],
)
def test_evolution_mutates_the_winner_of_a_tournament_among_the_survivors(settings, expected):
    assert parents([0, FAILED, 4, 3, 2], **settings) == expected


@pytest.mark.parametrize(
    ("parallel", "trials", "sizes"),
    [
        *[(1, 50, (4, 1)), (3, 51, (6, 1)), (1, 100, (6, 1)), (2, 101, (12, 2))],
        *[(1, 1000, (12, 2)), (1, 1001, (22, 2)), (1, None, (22, 2))],
        *[(4, 1000, (4, 1)), (9, 10, (9, 1)), (10, None, (10, 2)), (32, 50, (32, 6))],
    ],
)
def test_sracos_sizes_its_pools_by_parallelism_and_then_by_budget(parallel, trials, sizes):
    assert pool_sizes(Budget(parallel=parallel, trials=trials)) == sizes


@pytest.mark.parametrize("redraw", [1, 2])
def test_sracos_redraws_the_best_within_a_box_that_shuts_out_the_others(redraw):
    study = Study(box("xy"), "sracos", budget={"trials": 50}, settings={"redraw": redraw})
    best = {"x": 0.5, "y": 0.5}
    study.add(best, 0)
    for point, result in ({"x": 0.4}, 1), ({"x": 0.7}, 2), ({"y": 0.6}, FAILED):
        study.add(best | point, result)
    proposals = study.proposals(20)
    assert {changes(best, p) for p in proposals} == {redraw}
    assert all(0.4 < p["x"] < 0.7 and p["y"] < 0.6 for p in proposals)


def test_sracos_does_as_well_as_zoopt_on_the_sphere():
    space = space_of({name: {"uniform": [-1, 1]} for name in "abcde"})
    budget = {"trials": 200, "parallel": 4}
    studies = (Study(space, "sracos", bowl, budget=budget, seed=seed) for seed in range(5))
    assert median(min(map(bowl, study.run(200))) for study in studies) < 0.012


def share_of_best(algorithm, judge=lambda p: float(p["op"] != "c"), **settings):
    trials = Study(OPS, algorithm, judge, settings=settings).run(120)
    return fmean(p["op"] == "c" for p in trials[60:])


def test_reinforce_settles_unless_its_settings_hold_it_back():
    assert share_of_best("reinforce") > 0.75
    assert share_of_best("reinforce", learningRate=0.001) < 0.45
    assert share_of_best("reinforce", entropy=2) < 0.45


@pytest.mark.parametrize("algorithm", ["mcts", "reinforce"])
def test_the_scale_of_the_metric_does_not_matter(algorithm):
    plain = Study(box("xy"), algorithm, bowl).run(25)
    assert Study(box("xy"), algorithm, lambda p: 1e6 * math.exp(bowl(p))).run(25) == plain


@pytest.mark.parametrize("result", [FAILED, 1.0])
def test_reinforce_learns_nothing_from_results_that_are_all_alike(result):
    study = Study(OPS, "reinforce")
    for index in range(30):
        study.add({"op": "a", "x": index / 30}, result)
    assert fmean(p["op"] == "a" for p in study.proposals(60)) < 0.4


def test_mcts_tries_every_branch_and_then_favours_the_best():
    assert {p["op"] for p in Study(OPS, "mcts").run(5)} == set("abcd")
    assert share_of_best("mcts") > 0.75
    assert share_of_best("mcts", exploration=100) < 0.35


def test_mcts_values_a_rare_success_far_above_failures():
    study = Study(OPS, "mcts")
    for index in range(40):
        study.add({"op": "abd"[index % 3], "x": index / 40}, FAILED)
    for index in range(24):
        study.add({"op": "c", "x": index / 24}, FAILED if index % 3 else index)
    assert {p["op"] for p in study.proposals(5)} == {"c"}


def test_mcts_spreads_trials_in_flight_over_equal_branches():
    study = Study(OPS, "mcts", budget={"parallel": 9})
    for op in "abcd":
        study.add({"op": op, "x": 0.5}, 1)
    assert Counter(p["op"] for p in study.run(8)) == dict.fromkeys("abcd", 3)


@pytest.mark.parametrize("searcher", [TpeSearcher, Nsga2Searcher])
def test_optuna_holds_one_trial_for_a_config_however_often_it_is_promoted(searcher):
    study = Study(box("x"), "random")
    study.searcher = searcher(study.problem)
    study.add({"x": 0.5}, pruned(3))
    for result in UNFINISHED, pruned(2), UNFINISHED, succeeded(1, excesses=(0.5,)):
        study.tell(0, result)
    study.searcher.ask(1)
    [trial] = [each for each in study.searcher._study.trials if each.values]
    assert (trial.values, list(trial.constraints.values())) == ([1], [0.5])


@pytest.mark.parametrize("algorithm", ["cmaes", "nsga2", "tpe"])
def test_optuna_prefers_a_result_that_breaks_a_constraint_to_a_failure(algorithm):
    def judge(p):
        return FAILED if p["x"] > 0.4 else succeeded(p["y"], excesses=(1 + p["y"],))

    settings = {} if algorithm == "tpe" else {"population": 6}
    trials = Study(box("xy"), algorithm, judge, settings=settings).run(45)
    assert fmean(p["x"] > 0.4 for p in trials[-20:]) < 0.35


def test_nsga2_passes_on_decisions_that_are_not_always_active():
    space = space_of(
        {"op": {"choice": [[{"uniform": [0, 1]}], [{"uniform": [1, 2]}]]}, "y": {"uniform": [0, 1]}}
    )
    trials = Study(space, "nsga2", lambda p: p["op"][0], settings={"population": 6}).run(30)
    assert len({p["op"][0] for p in trials}) < 24


@pytest.mark.parametrize("algorithm", ["cmaes", "nsga2", "sobol", "tpe"])
def test_optuna_logs_nothing_and_keeps_the_users_verbosity(algorithm, caplog, monkeypatch):
    monkeypatch.setattr(optuna.logging.get_logger("optuna"), "propagate", True)
    verbosity = optuna.logging.get_verbosity()
    Study(OPS, algorithm).run(12)
    assert not caplog.records
    assert optuna.logging.get_verbosity() == verbosity


def test_auto_stops_short_of_a_cliff_that_the_loss_leads_to():
    study, rng = Study(box("xy"), "auto"), random.Random(0)
    for _ in range(40):
        x, y = rng.random(), rng.random()
        study.add({"x": x, "y": y}, FAILED if x > 0.6 else (y - 0.5) ** 2 - x)
    assert 0.45 < median(p["x"] for p in study.proposals(5)) < 0.68


def test_auto_keeps_away_from_where_trials_were_pruned():
    study = Study(box("x"), "auto")
    for x in 0.45, 0.5, 0.55:
        study.add({"x": x}, 1)
    for x in 0.0, 0.1, 0.2, 0.3:
        study.add({"x": x}, pruned(3 - x))
    assert all(p["x"] > 0.4 for p in study.proposals(5))
