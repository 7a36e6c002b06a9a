"""What `auto` makes of earlier searches and of guesses, and where else it spends its trials."""

from random import Random
from statistics import median

import pytest

from nasop import Search, SpecError

NAMES = "abcd"
SPEC = {
    "objectives": [{"metric": "loss", "direction": "minimize"}],
    "parameters": {name: {"uniform": [0, 1]} for name in NAMES},
}


def bowl(p):
    return sum((p.get(name, 0.8) - 0.8) ** 2 for name in NAMES)


def earlier(score, names=NAMES, high=1.0, seed=0):
    rng = Random(seed)
    points = [{name: rng.uniform(0, high) for name in names} for _ in range(60)]
    return [{"parameters": p, "metrics": {"loss": score(p)}} for p in points]


def tried(trials, history=None, seed=0, function=bowl, spec=SPEC, **search):
    found = Search(
        spec | {"search": {"seed": seed, **search}, "budget": {"trials": trials}}, history
    )
    points = []
    while trial := found.ask():
        found.tell(trial, {"loss": function(trial.parameters)})
        points.append(trial.parameters)
    return points


def usual_best(trials, history=None, **search):
    return median(min(map(bowl, tried(trials, history, seed, **search))) for seed in range(3))


def test_searches_on_other_scales_lead_to_the_optimum_at_once():
    history = [earlier(lambda p: 1000 + 50 * bowl(p)), earlier(lambda p: bowl(p) / 1e3 - 7, seed=1)]
    assert usual_best(3, history) < usual_best(3) / 5


def test_a_search_whose_space_only_overlaps_helps_too():
    history = [earlier(bowl, names="abcz", high=1.3)]
    assert all(abs(tried(1, history)[0][name] - 0.8) < 0.25 for name in "abc")


def test_a_misleading_search_is_found_out():
    assert usual_best(25, [earlier(lambda p: -bowl(p))]) < usual_best(12)


def test_other_searchers_are_told_only_what_fits():
    assert len(tried(12, [earlier(bowl, high=1.3)], algorithm="tpe")) == 12


@pytest.mark.parametrize(
    ("history", "words"),
    [
        (earlier(bowl), r"history\[0\]: expected a list"),
        ([[{"parameters": {"a": 0.5}}]], r"history\[0\]\[0\]: has no parameters or no metrics"),
        (
            [[{"parameters": {"a": 0.5}, "metrics": {"los": 1}}]],
            'no result has a number for "loss"',
        ),
        ([earlier(bowl, names="xy")], "no result has a parameter that this spec searches"),
    ],
)
def test_a_history_that_is_of_no_use_is_refused(history, words):
    with pytest.raises(SpecError, match=words):
        tried(1, history)


def test_a_guess_pulls_the_values_that_it_names_and_no_others():
    points = [p for seed in range(3) for p in tried(6, seed=seed, initial=[{"a": 0.2}])[1:]]
    assert median(abs(p["a"] - 0.2) for p in points) < 0.15
    assert max(p["b"] for p in points) - min(p["b"] for p in points) > 0.8


def test_a_bad_guess_is_left_behind():
    assert usual_best(30, initial=[dict.fromkeys(NAMES, 0.1)]) < 0.02


def test_thirty_trials_hold_no_near_copy():
    spec = SPEC | {"parameters": {name: {"uniform": [0, 1]} for name in "ab"}}
    points = tried(30, spec=spec)
    gaps = (max(abs(p[n] - q[n]) for n in "ab") for i, p in enumerate(points) for q in points[:i])
    assert min(gaps) >= 0.03


def test_a_branch_that_is_best_only_in_a_narrow_range_is_not_given_up():
    options = [
        {"easy": {"uniform": [0, 1]}},
        {"hard": {"uniform": [0, 1]}, "too": {"uniform": [0, 1]}},
    ]

    def function(p):
        way = p["way"]
        if "easy" in way:
            return 0.1 + (way["easy"] - 0.5) ** 2
        return 30 * ((way["hard"] - 0.7) ** 2 + (way["too"] - 0.3) ** 2)

    spec = SPEC | {"parameters": {"way": {"choice": options}}}
    bests = [min(map(function, tried(70, None, seed, function, spec))) for seed in range(3)]
    assert max(bests) < 0.1


def test_a_nested_value_counts_though_its_neighbours_differ():
    spec = SPEC | {"parameters": {"opt": {"a": {"uniform": [0, 1]}, "eps": 2}}}
    history = [one | {"parameters": {"opt": one["parameters"]}} for one in earlier(bowl, "a")]
    [first] = tried(1, [history], spec=spec)
    assert first["opt"]["a"] == pytest.approx(0.8, abs=0.1)


@pytest.mark.parametrize("algorithm", ["tpe", "cmaes", "evolution", "sracos", "mcts", "reinforce"])
def test_no_searcher_minds_the_scale_of_an_earlier_search(algorithm):
    def points(shift):
        history = [earlier(lambda p: shift + bowl(p)), earlier(lambda p: bowl(p) - shift, seed=1)]
        return tried(12, history, algorithm=algorithm)

    assert points(0) == points(100)
    assert points(0) != tried(12, algorithm=algorithm)
