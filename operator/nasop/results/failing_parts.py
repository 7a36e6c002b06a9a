"""Finds the parts of a space in which every trial has failed, and not by chance."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nasop.results.edits import (
    Advice,
    EditableSpace,
    round_near,
    show,
    with_end,
    without_option,
)
from nasop.results.samples import Floats, Sample, key_of, values_by_path
from nasop.space import Decision
from nasop.space.values import is_number

Rows = NDArray[np.intp]
Flags = NDArray[np.bool_]
Tried = tuple[Decision, dict[int, Any]]  # with its value by the sample's index

_MIN_FAILURES = 3
# How often failures that have nothing to do with the space may be blamed on some part of it.
_FALSE_ALARMS = 0.01
_NEIGHBOURS, _STREAK = 16, 5
_MAX_FACTORS = 8


@dataclass(frozen=True)
class _Part:
    condition: str
    edit: str
    inside: Rows
    outside: Rows  # the other samples in which its decisions are active
    # How many parts of its kind were looked at for each decision. It is that much less surprising.
    tries: float = 1


def failing_parts(samples: Sequence[Sample], space: EditableSpace) -> Iterator[Advice]:
    """The least likely by chance comes first. The failures in it then count for no other."""
    samples = [sample for sample in samples if not sample.trial.is_outside]
    failed = np.array([sample.loss is None for sample in samples])
    if failed.sum() < _MIN_FAILURES or failed.all():
        return
    values = _values_by_decision(samples, space)
    parts = [*_of_single_decisions(values, failed), *_of_products(values, failed)]
    looked_at = sum(2 if each.ordered else len(each.options) for each, _ in values)
    explained = np.zeros(len(samples), bool)
    while parts:
        chances = [_log_chance(part, failed, explained) for part in parts]
        if min(chances) > math.log(_FALSE_ALARMS / looked_at):
            return
        part = parts.pop(int(np.argmin(chances)))
        explained[part.inside] = True
        causes = Counter(samples[row].trial.cause for row in part.inside)
        how = f"{'as' if len(causes) == 1 else 'mostly as'} {causes.most_common(1)[0][0]}"
        others = f"{failed[part.outside].sum():,} of the other {len(part.outside):,} failed"
        message = f"All {len(part.inside):,} trials with {part.condition} failed, {how}; {others}."
        yield Advice("FailingPart", message, part.edit)


def _values_by_decision(samples: Sequence[Sample], space: EditableSpace) -> list[Tried]:
    """A decision in a `repeat` is left out, as a trial has several values of it."""
    found = ((space.decision_at(path), path, own) for path, own in values_by_path(samples).items())
    return [(decision, own) for decision, path, own in found if decision and decision.path == path]


def _of_single_decisions(values: Sequence[Tried], failed: Flags) -> Iterator[_Part]:
    for decision, own in values:
        if decision.ordered:
            rows, numbers = _numbers(own)
            yield from _ends(decision, rows, numbers, failed)
        if decision.kind == "choice":
            yield from _options(decision, own, failed)


def _numbers(values: dict[int, Any]) -> tuple[Rows, Floats]:
    return np.array(list(values), np.intp), np.array(list(values.values()), float)


def _ends(decision: Decision, rows: Rows, numbers: Floats, failed: Flags) -> Iterator[_Part]:
    working = numbers[~failed[rows]]
    for upwards in (False, True) if len(working) else ():
        edge = float(working.max() if upwards else working.min())
        is_beyond = numbers > edge if upwards else numbers < edge
        if is_beyond.sum() < _MIN_FAILURES:
            continue
        if decision.size is None:
            edge = _between(edge, numbers[is_beyond])
        else:
            edge = decision.checked(edge)  # as it is written, 8 and not 8.0
        condition = f"{decision.path} {'above' if upwards else 'below'} {show(edge)}"
        edit = with_end(decision, upwards, edge)
        yield _Part(condition, edit, rows[is_beyond], rows[~is_beyond])


def _between(working: float, failing: Floats) -> float:
    """A round number between the last value that worked and the first that failed."""
    nearest = float(failing.min() if failing[0] > working else failing.max())
    middle = working / 2 + nearest / 2
    return round_near(middle, abs(middle - working))


def _options(decision: Decision, values: dict[int, Any], failed: Flags) -> Iterator[_Part]:
    by_option, rows = defaultdict(list), np.array(list(values), np.intp)
    for row, value in values.items():
        by_option[key_of(value)].append(row)
    for index, option in enumerate(decision.options):
        inside = np.array(by_option[key_of(option)], np.intp)
        if _MIN_FAILURES <= len(inside) < len(rows) and failed[inside].all():
            is_item = isinstance(option, dict) and list(option) == ["option"]
            condition = f"{decision.path} = {f'option {index}' if is_item else show(option)}"
            yield _Part(
                condition, without_option(decision, index), inside, np.setdiff1d(rows, inside)
            )


def _of_products(values: Sequence[Tried], failed: Flags) -> Iterator[_Part]:
    """Memory and time grow with the product of sizes, such as a width and a depth."""
    factors = {
        decision.path: _numbers(own)
        for decision, own in values
        if decision.field == f"spec.parameters.{decision.path}"
        and decision.path.isidentifier()
        and all(is_number(value) and 0 < value < 1e15 and value % 1 == 0 for value in own.values())
    }
    names = list(factors)[:_MAX_FACTORS]
    for left, right in combinations(names, 2):
        rows, mine, theirs = np.intersect1d(
            factors[left][0], factors[right][0], return_indices=True
        )
        products = factors[left][1][mine] * factors[right][1][theirs]
        if failed[rows].all():
            continue
        edge = products[~failed[rows]].max()
        if (is_beyond := products > edge).sum() >= _MIN_FAILURES:
            condition = f"{left} * {right} > {edge:.0f}"
            edit = f'Add "{condition}" to spec.forbid.'
            yield _Part(condition, edit, rows[is_beyond], rows[~is_beyond], tries=len(names))


def _log_chance(part: _Part, failed: Flags, explained: Flags) -> float:
    """That all of it fails if the part has nothing to do with it.

    A searcher tries the ends of ranges early, when a bug or an outage may have failed every trial.
    So the failures must be surprising among all trials, and also among those of their time.
    Those in a streak of failures that reaches outside the part show nothing.
    """
    inside, outside = (rows[~explained[rows]] for rows in (part.inside, part.outside))
    streaks = np.cumsum(~failed)  # failures in a row share a number
    lengths = np.bincount(streaks[failed])
    shared = streaks[outside[failed[outside]]]
    inside = inside[~np.isin(streaks[inside], shared[lengths[shared] >= _STREAK])]
    if len(inside) < _MIN_FAILURES or not len(outside):
        return 0.0
    drawn, total = np.arange(len(inside)), len(inside) + len(outside)
    overall = np.log((len(inside) + failed[outside].sum() - drawn) / (total - drawn)).sum()
    width = min(_NEIGHBOURS, len(outside))
    first = np.clip(np.searchsorted(outside, inside) - width // 2, 0, len(outside) - width)
    counts = np.concatenate([[0], np.cumsum(failed[outside])])
    nearby = np.log((counts[first + width] - counts[first] + 1) / (width + 2)).sum()
    return float(max(overall, nearby) + math.log(part.tries))
