import pytest

from nasop.space import DrawError
from tests.unit.space.spaces import refusal, space_of

NAMED = {"width": 64, "widths": [8, 4], "sgd": {"lr": 0.5, "name": "sgd"}, "on": True, "zero": 0}


def evaluate(text):
    return space_of({**NAMED, "x": {"expr": text}}).replay({}).parameters["x"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("width // 2 ** 3", 8),
        (" -width + 3 * (1 - 5 % 3)\n + 1", -66),
        ("width / 128", 0.5),
        ("min(width, 10, 20) + max(widths)", 18),
        ("round(width / 10)", 6),
        ("round(width / 30, 2)", 2.13),
        ("widths[-1] * sgd['lr']", 2),
        ("['relu', 'tanh'][on]", "tanh"),
        ("widths[width / 64]", 4),
        ("[width, width * on * 2]", [64, 128]),
        ("10 ** -3", 0.001),
    ],
)
def test_an_expr_computes(text, expected):
    assert repr(evaluate(text)) == repr(expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("width +", "cannot read"),
        ("", "cannot read"),
        ("1\0", "cannot read"),
        (3, "expected text"),
        ("widht", 'did you mean "width"'),
        ("rond(width)", 'did you mean "round"'),
        ("print(1)", "unknown function"),
        ("sgd.lr", "not allowed"),
        ("width ^ 2", "not allowed"),
        ("widths[:1]", "not allowed"),
        ("[w for w in widths]", "not allowed"),
        ("min(widths, key=width)", "not allowed"),
        ("min()", "not allowed"),
        ("1 / 0", "division by zero"),
        ("9 ** 9 ** 9", "beyond"),
        ("1e999", "beyond"),
        ("1" * 400, "beyond"),
        ("1+" * 300 + "1", "limit is 500"),
        ("-" * 400 + "1", "nested"),
        ("(" * 240 + "1" + ")" * 240, "cannot read"),
    ],
)
def test_a_bad_expr_is_refused_before_any_draw(text, cause):
    error = refusal({**NAMED, "x": {"choice": [0, {"expr": text}]}})
    assert error.path == "spec.parameters.x.choice[1].expr"
    assert cause in error.cause


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("width // zero", "division by zero .* width = 64, zero = 0"),
        ("zero ** -1", "division by zero"),
        ("widths[2]", "no item 2"),
        ("sgd['momentum']", "no item"),
        ("widths * 10 ** 12", "not a number"),
        ("sgd['name'] * 2", "not a number"),
        ("(-width) ** 0.5", "negative"),
        ("width ** width ** 9", "beyond"),
        ("round(width, -10 ** 12)", "digits"),
        ("min([]) + zero", "empty"),
    ],
)
def test_an_expr_that_fails_on_drawn_values_says_why(text, cause):
    with pytest.raises(DrawError, match=f"spec.parameters.x.expr: .*{cause}"):
        evaluate(text)
