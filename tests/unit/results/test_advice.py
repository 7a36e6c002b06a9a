"""The advice on searches of functions whose answer is known."""

import math
import re
from itertools import combinations, product

import pytest

from nasop.api.documents import read_documents
from nasop.results import advise
from nasop.results.edits import bounds_of, further, with_end
from nasop.space import Space
from tests.searches import search, spec_of

UNIT = {"uniform": [2, 3]}
RATE = {"logUniform": [1e-5, 1e-2]}


def advice(run, kind):
    return [each for each in advise(run) if each.kind == kind]


def edits(run, kind):
    return [each.edit for each in advice(run, kind)]


def valley(lr, best):
    return math.log10(lr / best) ** 2


@pytest.mark.parametrize("algorithm", ["random", "tpe", "auto"])
def test_a_best_value_beyond_the_range_gets_a_wider_one(algorithm):
    def function(lr, x, idle):
        return valley(lr, 0.05) + (x - 2.5) ** 2

    run = search(function, {"lr": RATE, "x": UNIT, "idle": UNIT}, 30, algorithm, noise=0.02)
    [found] = advise(run)
    assert found.kind == "RangeEnd"
    assert found.message.startswith("The best values of lr lie at the upper end of its range, 0.01")
    assert found.edit == "Set spec.parameters.lr to {logUniform: [1e-5, 0.1]}."


@pytest.mark.parametrize("algorithm", ["random", "tpe", "auto"])
@pytest.mark.parametrize("seed", range(2))
def test_ranges_that_hold_the_best_and_idle_decisions_get_no_advice(algorithm, seed):
    parameters = {"lr": RATE, "idle": UNIT, "few": {"int": [2, 4]}, "some": {"choice": [2, 4, 8]}}
    run = search(lambda lr, **_: valley(lr, 1e-3), parameters, 30, algorithm, seed, noise=0.05)
    assert advise(run) == []


@pytest.mark.parametrize(
    ("domain", "sign", "edit"),
    [
        ({"int": [2, 6]}, -1, "Set spec.parameters.x to {int: [2, 8]}."),
        ({"int": [4, 8]}, 1, "Set spec.parameters.x to {int: [2, 8]}."),
        ({"choice": [16, 32, 64]}, -1, "Set spec.parameters.x to {choice: [16, 32, 64, 128]}."),
        ({"uniform": [0.5, 0.9]}, -1, "Set spec.parameters.x to {uniform: [0.5, 0.95]}."),
        (
            {"uniform": [0, 1]},
            -1,
            "If x can be above 1: Set spec.parameters.x to {uniform: [0, 1.5]}.",
        ),
        ({"logUniform": [0.001, 0.1]}, -1, "Set spec.parameters.x to {logUniform: [0.001, 0.32]}."),
        ({"int": [1, 5]}, 1, None),
        ({"uniform": [0, 0.5]}, 1, None),
        ({"choice": [2, 2, 2]}, 1, None),
        ({"choice": [16, 32]}, -1, None),
    ],
)
def test_the_wider_range_suits_the_decision(domain, sign, edit):
    run = search(lambda x, idle: sign * x, {"x": domain, "idle": UNIT}, 25)
    assert edits(run, "RangeEnd") == ([edit] if edit else [])


def test_the_best_is_the_highest_of_a_metric_to_maximize():
    objectives = [{"metric": "score", "direction": "maximize"}]
    run = search(lambda x: {"score": x}, {"x": UNIT}, 25, objectives=objectives)
    assert edits(run, "RangeEnd") == ["Set spec.parameters.x to {uniform: [2, 3.5]}."]


def test_an_end_that_breaks_a_constraint_is_not_widened():
    constraints = [{"metric": "size", "max": 2.7}]
    run = search(lambda x: {"loss": -x, "size": x}, {"x": UNIT}, 30, constraints=constraints)
    assert advice(run, "RangeEnd") == []


POSITIVE = [1e-7, 3e-4, 0.1, 0.25, 0.9, 0.999, 1, 1.5, 20, 1e6]
WHOLE = [1, 2, 3, 8, 50, 1000]


@pytest.mark.parametrize(
    ("keyword", "ends", "step"),
    [
        ("uniform", [-30, -1, -0.2, 0, *POSITIVE], []),
        ("uniform", [-30, -1, -0.2, 0, *POSITIVE], [0.05]),
        ("logUniform", POSITIVE, []),
        ("int", [-9, -1, 0, *WHOLE], []),
        ("int", [-9, -1, 0, *WHOLE], [8]),
        ("logInt", WHOLE, []),
        ("choice", [-1, 0, *WHOLE], [2000]),
        ("choice", [0, *POSITIVE], [3e6]),
    ],
)
def test_a_wider_range_is_valid_and_keeps_both_old_ends(keyword, ends, step):
    widened = 0
    for pair, upwards in product(combinations(ends, 2), (False, True)):
        [old] = Space(spec_of({"x": {keyword: [*pair, *step]}}, 1)).declared
        if (old.size or 3) > 2 and (end := further(old, upwards)) is not None:
            text = re.fullmatch(r"Set spec.parameters.x to (.*)\.", with_end(old, upwards, end))[1]
            [new] = Space(spec_of(read_documents(f"x: {text}".encode())[0], 1)).declared
            assert bounds_of(new)[upwards] == end
            assert end not in bounds_of(old)
            assert [new.checked(each) for each in bounds_of(old)] == list(bounds_of(old))
            widened += 1
    assert widened > len(ends)


def failing(rule, parameters, trials=60, algorithm="random"):
    def fails(rng, number, values):
        return rule(rng=rng, number=number, **values)

    run = search(
        lambda **v: (v["x"] - 2.5) ** 2, {"x": UNIT} | parameters, trials, algorithm, 1, 0, fails
    )
    return advice(run, "FailingPart")


def test_the_failing_end_of_a_range_is_cut_off():
    [found] = failing(lambda lr, **_: lr > 2e-3, {"lr": RATE})
    words = r"All \d+ trials with lr above (.*) failed, as Diverged; 0 of the other \d+ failed\."
    edge = re.fullmatch(words, found.message)[1]
    assert 1.5e-3 < float(edge) < 2.5e-3
    assert found.edit == f"Set spec.parameters.lr to {{logUniform: [1e-5, {edge}]}}."


@pytest.mark.parametrize(
    ("domain", "rule", "edit"),
    [
        ({"int": [8, 64, 8]}, lambda y: y < 24, "Set spec.parameters.y to {int: [24, 64, 8]}."),
        ({"choice": [1, 2, 4, 8]}, lambda y: y > 2, "Set spec.parameters.y to {choice: [1, 2]}."),
        (
            {"choice": ["adam", "a: b", True]},
            lambda y: y == "adam",
            'Set spec.parameters.y to {choice: ["a: b", true]}.',
        ),
        (
            {"choice": ["a", "b", {"z": UNIT}]},
            lambda y: isinstance(y, dict),
            "Remove spec.parameters.y.choice[2].",
        ),
    ],
)
def test_the_narrower_range_suits_the_decision(domain, rule, edit):
    assert [each.edit for each in failing(lambda y, **_: rule(y), {"y": domain})] == [edit]


def test_two_failing_parts_are_both_found_among_other_failures():
    def rule(rng, lr, way, **_):
        return lr > 3e-3 or way == "d" or rng.random() < 0.05

    found = failing(rule, {"lr": RATE, "way": {"choice": list("abcd")}}, 100)
    assert sorted(each.message.split()[4] for each in found) == ["lr", "way"]


def test_sizes_that_fail_only_together_are_forbidden_together():
    sizes = {"units": {"choice": [128, 256, 512, 1024]}, "depth": {"int": [1, 6]}}
    [found] = failing(lambda units, depth, **_: units * depth > 2048, sizes)
    assert found.edit == 'Add "depth * units > 2048" to spec.forbid.'


@pytest.mark.parametrize("algorithm", ["random", "tpe"])
@pytest.mark.parametrize(
    "rule", [lambda rng, **_: rng.random() < 0.3, lambda number, **_: 2 <= number < 12]
)
def test_failures_by_chance_or_in_an_outage_are_blamed_on_no_part(rule, algorithm):
    assert failing(rule, dict.fromkeys("abcde", UNIT), 40, algorithm) == []


def scores(values, algorithm="random", **fields):
    upcoming = iter(values)
    return search(lambda x: next(upcoming), {"x": UNIT}, len(values), algorithm, **fields)


@pytest.mark.parametrize("algorithm", ["random", "evolution"])
def test_a_long_wait_for_a_better_result_is_a_plateau(algorithm):
    [found] = advice(scores([5, 4, 3] + [3.5] * 40, algorithm), "Plateau")
    assert ("does not learn" in found.edit) == (algorithm == "random")
    assert found.message == "The last 40 trials of 43 have not improved loss."
    assert "spec.budget.patience to 30" in found.edit


@pytest.mark.parametrize(
    "values",
    [
        [5, 4, 3] + [3.5] * 29,
        [*range(50, 0, -1)] + [3] * 40,
        [3] + [4] * 40 + [2],
        [3] + [math.nan] * 40,
    ],
    ids=["short", "short for its length", "ended", "of failures"],
)
def test_a_short_wait_is_none(values):
    assert advice(scores(values), "Plateau") == []


@pytest.mark.parametrize(("last_size", "expected"), [(9, 1), (0, 0)])
def test_with_two_objectives_any_gain_on_the_front_counts(last_size, expected):
    objectives = [{"metric": name, "direction": "minimize"} for name in ("loss", "size")]
    values = [{"loss": 1, "size": 1}] + [{"loss": 2, "size": 2}] * 40
    run = scores([*values, {"loss": 2, "size": last_size}], objectives=objectives)
    assert len(advice(run, "Plateau")) == expected
