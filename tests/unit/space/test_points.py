"""Which numbers are floats, once the API server has dropped the point of 2.0."""

import pytest

from nasop.api.values import normalise
from tests.unit.space.spaces import draws, space_of


def seen(value, **others):
    space = space_of(normalise({"v": value, **others}))
    return {repr(candidate.parameters["v"]) for candidate in draws(space, 200)}


@pytest.mark.parametrize(
    ("decision", "expected"),
    [
        ({"uniform": [1.0, 2.0, 0.5]}, [1.0, 1.5, 2.0]),
        ({"uniform": [16.0, 48.0, 16.0]}, [16, 32, 48]),
        ({"choice": [0.0, 0.3, 2.0]}, [0.0, 0.3, 2.0]),
        ({"choice": [1.0, 2.0]}, [1, 2]),
        ({"choice": ["sqrt", None, True, 0.3, 1.0]}, ["sqrt", None, True, 0.3, 1.0]),
        ({"choice": [0.3, {"const": 5}]}, [0.3, 5]),
        ({"choice": [0.3, {"int": [5, 6]}]}, [0.3, 5, 6]),
        ({"choice": [3, {"uniform": [0.5, 1, 0.5]}]}, [3.0, 0.5, 1.0]),
        ({"choice": [0.3, {"choice": [1, 2]}]}, [0.3, 1.0, 2.0]),
        ({"choice": [[8, 0.5], [16, 1.0]]}, [[8, 0.5], [16, 1.0]]),
        (
            {"choice": [{"n": 8, "p": 0.5}, {"n": 9, "p": 1.0}]},
            [{"n": 8, "p": 0.5}, {"n": 9, "p": 1.0}],
        ),
        ({"list": {"length": 1, "of": {"choice": [0.5, 1.0]}}}, [[0.5], [1.0]]),
        ({"expr": "1e3"}, [1000]),
        ({"expr": "float(1)"}, [1.0]),
    ],
)
def test_a_decision_that_can_be_fractional_is_always_a_float(decision, expected):
    assert seen(decision) == set(map(repr, expected))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("width / 2", [2, 4]),
        ("width / 8", [0.5, 1.0]),
        ("[width / 2, width / 8]", [[2, 0.5], [4, 1.0]]),
        ("min(share * 4, 2)", [1, 2]),
        ("min(share * 2, 1)", [0.5, 1.0]),
        ("[0.5, 1][width // 8]", [0.5, 1.0]),
        ("round(share)", [0, 1]),
        ("float(width)", [4.0, 8.0]),
        ("share", [0.25, 1.0]),
    ],
)
def test_an_expr_goes_by_its_other_values_too(text, expected):
    others = {"width": {"choice": [4, 8]}, "share": {"choice": [0.25, 1]}}
    assert seen({"expr": text}, **others) == set(map(repr, expected))


def test_a_value_that_is_given_without_its_point_gets_it_back():
    candidate = space_of({"share": {"choice": [0.25, 1]}}).replay({"share": 1})
    assert repr(candidate.decisions) == repr(candidate.parameters) == "{'share': 1.0}"
