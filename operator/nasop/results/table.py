"""Trials as flat rows, to sort, filter and export."""

import operator
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from nasop.api.errors import SpecError, did_you_mean
from nasop.space.values import is_number

Described = dict[str, Any]  # a trial, as StoredRun.describe gives it

_FIRST = ("number", "tag", "state", "step")
_GROUPS = ("metrics", "meanMetrics", "testMetrics", "decisions", "parameters")
_LAST = (
    "seed",
    "attempts",
    "seconds",
    "gpuSeconds",
    "cause",
    "message",
    "checkpoint",
    "checkpointNote",
    "stage",
    "retryOf",
    "outsideSpace",
    "code",
)
_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "==": operator.eq,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
_CONDITION = re.compile(rf"\s*(.+?)\s*({'|'.join(_COMPARISONS)})\s*(.*?)\s*", re.DOTALL)


def leaves(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, dict) and value:
            yield from leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


def as_rows(trials: Sequence[Described]) -> tuple[list[str], list[dict[str, Any]]]:
    """The columns, such as `state` and `metrics.loss`, and a row for each trial."""
    rows = [
        {key: trial[key] for key in (*_FIRST, *_LAST)}
        | dict(leaves({group: trial[group] for group in _GROUPS if trial[group]}))
        for trial in trials
    ]
    found = dict.fromkeys(key for row in rows for key in row)
    middle = [key for group in _GROUPS for key in found if key.startswith(f"{group}.")]
    return [*_FIRST, *middle, *_LAST], rows


def select(trials: list[Described], conditions: Sequence[str], sort: str | None) -> list[Described]:
    """Raises SpecError for a condition or a column that makes no sense."""
    if not (trials and (conditions or sort)):
        return trials
    columns, rows = as_rows(trials)
    pairs = list(zip(rows, trials, strict=True))
    for condition in conditions:
        holds = read_condition(condition, columns)
        pairs = [(row, trial) for row, trial in pairs if holds(row)]
    if sort:
        column = _column(sort.removeprefix("-"), columns, "--sort")
        known = [pair for pair in pairs if pair[0].get(column) is not None]
        known.sort(key=lambda pair: _order(pair[0][column]), reverse=sort.startswith("-"))
        pairs = known + [pair for pair in pairs if pair[0].get(column) is None]
    return [trial for _, trial in pairs]


def _column(name: str, columns: list[str], option: str) -> str:
    """A metric or a decision needs no prefix."""
    for column in name, *(f"{group}.{name}" for group in _GROUPS):
        if column in columns:
            return column
    bare = [column.split(".", 1)[-1] for column in columns]
    raise SpecError(option, f'no trial has "{name}"{did_you_mean(name, bare)}')


def read_condition(text: str, columns: list[str]) -> Callable[[Mapping[str, Any]], bool]:
    if not (match := _CONDITION.fullmatch(text)):
        raise SpecError("--filter", f'"{text}" is no condition such as state=Failed or "loss<0.5"')
    column, compare = _column(match[1], columns, "--filter"), _COMPARISONS[match[2]]
    is_equality = compare in (operator.eq, operator.ne)
    try:
        number = float(match[3])
    except ValueError:
        if not is_equality:
            raise SpecError("--filter", f'{match[2]} needs a number, not "{match[3]}"') from None
        number = None

    def holds(row: Mapping[str, Any]) -> bool:
        value = row.get(column)
        if column == "state" and match[3].lower() == str(row["cause"] or value).lower():
            value = match[3]  # the table shows a failed trial's cause as its state
        if number is not None and is_number(value):
            return compare(value, number)
        return is_equality and compare(
            str("" if value is None else value).lower(), match[3].lower()
        )

    return holds


def _order(value: Any) -> tuple[bool, float, str]:
    return (False, value, "") if is_number(value) else (True, 0, str(value))
