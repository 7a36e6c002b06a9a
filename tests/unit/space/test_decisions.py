import math
import statistics
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nasop.space import config_key
from tests.unit.space.spaces import draws, refusal, space_of


def values(decision, count=2000):
    return [c.parameters["x"] for c in draws(space_of({"x": decision}), count)]


def decision_of(written):
    asked = []
    space_of({"x": written}).resolve(lambda d: asked.append(d) or d.quantile(0.5))
    return asked[0]


@pytest.mark.parametrize(
    ("decision", "expected"),
    [
        ({"choice": ["a", None, [1], {"b": 2}]}, ["a", None, [1], {"b": 2}]),
        ({"choice": [1, True, 0, False]}, [1, True, 0, False]),
        ({"int": [-1, 2]}, [-1, 0, 1, 2]),
        ({"int": [1, 9, 3]}, [1, 4, 7]),
        ({"int": ["1e1", 11.0]}, [10, 11]),
        ({"uniform": [0, 0.4, 0.1]}, [0.0, 0.1, 0.2, 0.3, 0.4]),
        ({"uniform": [0.05, 0.3, "1e-1"]}, [0.05, 0.15, 0.25]),
        ({"uniform": [2, 2]}, [2]),
        ({"logInt": [1, 4]}, [1, 2, 3, 4]),
        ({"logInt": [5, 35, 8]}, [8, 16, 24, 32]),
        ({"logUniform": ["1e-4", 0.3, 0.1]}, [0.1, 0.2, 0.3]),
        ({"const": {"choice": [1, 2]}}, [{"choice": [1, 2]}]),
        ("1e-3", ["1e-3"]),
    ],
)
def test_a_finite_decision_lists_and_draws_exactly_its_values(decision, expected):
    listed = [c.parameters["x"] for c in space_of({"x": decision}).enumerate()]
    assert repr(listed) == repr(expected)
    assert set(map(repr, values(decision, 300))) == set(map(repr, expected))


@pytest.mark.parametrize("decision", [{"choice": [1, 2, 3]}, {"uniform": [0, 1, 0.5]}])
def test_the_ends_are_as_likely_as_the_middle(decision):
    assert all(900 < n < 1100 for n in Counter(values(decision, 3000)).values())


@pytest.mark.parametrize(
    ("decision", "scale", "mean", "sd"),
    [
        ({"uniform": [2, 5]}, float, 3.5, 3 / math.sqrt(12)),
        ({"logUniform": ["1e-4", "1e-1"]}, math.log10, -2.5, 3 / math.sqrt(12)),
        ({"logInt": [100, 100_000]}, math.log10, 3.5, 3 / math.sqrt(12)),
        ({"normal": [3, 0.5]}, float, 3, 0.5),
        ({"logNormal": [-3, 0.5]}, math.log, -3, 0.5),
        # Half a normal. Clipping, unlike truncating, would give a mean of 0.4.
        ({"normal": [0, 1, 0, 50]}, float, 0.798, 0.603),
        ({"logNormal": [0, 1, 0, 1]}, math.log, -0.798, 0.603),
    ],
)
def test_draws_follow_their_distribution(decision, scale, mean, sd):
    drawn = [scale(value) for value in values(decision)]
    assert statistics.mean(drawn) == pytest.approx(mean, abs=0.05)
    assert statistics.stdev(drawn) == pytest.approx(sd, abs=0.05)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    keyword=st.sampled_from(["uniform", "logUniform", "int", "logInt"]),
    low=st.integers(1, 10**6),
    span=st.integers(50, 10**6),
    step=st.none() | st.integers(1, 50),
    exponent=st.integers(-12, 3),
    share=st.sampled_from([0, 1]) | st.floats(0, 1),
)
def test_every_quantile_is_in_range_and_replays(keyword, low, span, step, exponent, share):
    numbers = [low, low + span, *([step] if step else [])]
    if "niform" in keyword:
        numbers = [float(f"{number}e{exponent}") for number in numbers]
    decision = decision_of({keyword: numbers})
    value = decision.quantile(share)
    assert numbers[0] <= value <= numbers[1]
    assert repr(decision.checked(value)) == repr(value)


def test_an_unbounded_normal_stays_finite():
    decision = decision_of({"logNormal": [0, 1]})
    assert 0 < decision.quantile(0) < decision.quantile(1) < math.inf


def test_a_decision_describes_its_domain():
    d = decision_of({"logInt": [5, 35, 8]})
    assert (d.path, d.field, d.kind) == ("x", "spec.parameters.x", "int")
    assert (d.low, d.high, d.step, d.log, d.size) == (8, 32, 8, True, 4)
    assert decision_of({"choice": [4, 0.5]}).ordered
    assert not decision_of({"choice": [False, True]}).ordered
    assert not decision_of({"choice": [1, "a"]}).ordered


def test_duplicates_ignore_key_order_and_a_trailing_zero_but_not_type():
    assert config_key({"a": [1.0, -0.0], "b": 2}) == config_key({"b": 2, "a": [1, 0]})
    assert len({config_key({"a": value}) for value in (1, True, "1", [1], 1.5, None)}) == 6


@pytest.mark.parametrize(
    ("decision", "field", "cause"),
    [
        ({"choice": []}, ".choice", "one item or more"),
        ({"choice": "ab"}, ".choice", "expected a list"),
        ({"choice": [1, {"a": {"int": [3, 1]}}]}, ".choice[1].a.int", "above high"),
        ({"uniform": [1]}, ".uniform", "[low, high]"),
        ({"uniform": [0, "much"]}, ".uniform[1]", "expected a number"),
        ({"uniform": [False, 1]}, ".uniform[0]", "expected a number"),
        ({"uniform": [0, "1e999"]}, ".uniform[1]", "expected a number"),
        ({"uniform": [0, 10**400]}, ".uniform[1]", "expected a number"),
        ({"uniform": [0, math.inf]}, ".uniform[1]", "finite"),
        ({"uniform": [0, {"param": "y"}]}, ".uniform[1]", "expr"),
        ({"uniform": [0, 1, 0]}, ".uniform[2]", "above 0"),
        ({"uniform": [0, 1, 1e-30]}, ".uniform[2]", "too fine"),
        ({"uniform": [0, 1], "step": 0.1}, ".step", "third item"),
        ({"logUniform": [0, 1]}, ".logUniform[0]", "above 0"),
        ({"logInt": [9, 15, 8]}, ".logInt[2]", "no multiple"),
        ({"int": [0, 1.5]}, ".int[1]", "whole number"),
        ({"normal": [0, 0]}, ".normal[1]", "above 0"),
        ({"normal": [0, 1, 2]}, ".normal", "[mean, sd]"),
        ({"normal": [0, 1, 2, 1]}, ".normal", "below high"),
        ({"normal": [0, 1, 50, 60]}, ".normal", "next to none"),
        ({"logNormal": [1000, 1]}, ".logNormal", "logarithm"),
        ({"loguniform": [1, 2]}, "", 'did you mean "logUniform"'),
        ({"name": "adam"}, "", "const"),
        ({"a": 1, "b": {"chioce": [1, 2]}}, ".b", 'did you mean "choice"'),
        ({"param": "widht"}, ".param", 'did you mean "width"'),
        ({"param": ["width"]}, ".param", "name"),
        ({"param": "x"}, ".param", "x -> x"),
        ({"list": {"length": 2}}, ".list.of", "required"),
        ({"list": {"lenght": 2, "of": 1}}, ".list.lenght", 'did you mean "length"'),
        ({"list": {"length": {"int": [-1, 2]}, "of": 1}}, ".list.length", "not -1"),
        ({"list": {"length": {"uniform": [1, 4]}, "of": 1}}, ".list.length", "whole number"),
        ({"list": {"length": 1001, "of": 1}}, ".list.length", "0 to 1000"),
        ({"list": {"length": 1, "of": 1, "index": "width"}}, ".list.index", "already names"),
        ({"list": {"length": 1, "of": 1, "index": 3}}, ".list.index", "expected a name"),
        ({1: "a", 2: "b"}, "", "key"),
        ([{1, 2}], "[0]", "JSON"),
    ],
)
def test_a_bad_decision_is_refused_at_its_field(decision, field, cause):
    error = refusal({"x": decision, "width": 1})
    assert error.path == f"spec.parameters.x{field}"
    assert cause in error.cause


@pytest.mark.parametrize(
    "plain", [{"name": "adam"}, {"init": [1, 2]}, {"normalize": [0, 1]}, {"normal": [1], "b": [2]}]
)
def test_a_nested_map_that_is_no_typo_is_plain_data(plain):
    assert values([plain], 1) == [[plain]]


@pytest.mark.parametrize(
    ("value", "extra", "hint"),
    [
        ({"choice": [1, 2], "default": 1}, "default", "search.initial"),
        ({"int": [1, 2], "default": 1}, "default", "search.initial"),
        ({"uniform": [1, 2], "help": "text"}, "help", "const"),
    ],
)
def test_a_decision_with_a_field_beside_it_is_not_taken_for_a_constant(value, extra, hint):
    error = refusal({"a": value})
    assert error.path == f"spec.parameters.a.{extra}"
    assert hint in error.cause


@pytest.mark.parametrize("citing", [{"expr": "n + 1"}, {"param": False}])
def test_a_name_that_yaml_took_for_a_boolean_is_explained(citing):
    assert "YAML reads a bare" in refusal({"false": 1, "a": citing}).cause
