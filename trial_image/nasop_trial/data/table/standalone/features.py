"""A table's features, as a checkpoint describes them, in two forms.

The compact form has one value for a number or a category, and a few for a date. A missing value
is NaN there, and an unknown category -1. A model's inputs are expanded from it.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .cells import Cells
from .dates import count_features, date_features, read_dates
from .errors import listed, quoted
from .numbers import POINT, parse
from .sheet import Sheet

Feature = Mapping[str, Any]

_ROWS_AT_ONCE = 2048  # which stay in the CPU's cache


def is_numeric(feature: Feature) -> bool:
    return "categories" not in feature and "date" not in feature


def spans(features: Sequence[Feature]) -> Iterator[tuple[Feature, slice]]:
    """Each with its place in the compact form."""
    start = 0
    for feature in features:
        count = count_features(feature["date"]["hasTime"]) if "date" in feature else 1
        yield feature, slice(start, start + count)
        start += count


def compact(
    sheet: Sheet, features: Sequence[Feature], numbers: Mapping[int, NDArray[np.float64]]
) -> NDArray[np.float32]:
    """`numbers` are the numeric columns, already read."""
    placed = list(spans(features))
    values = np.empty((placed[-1][1].stop, len(sheet)), np.float32)
    for feature, span in placed:
        column = sheet.find(feature["name"])
        if "categories" in feature:
            values[span] = _indexes(sheet.columns[column], feature["categories"])
        elif date := feature.get("date"):
            values[span] = date_features(
                read_dates(sheet, column, date["order"]), date["hasTime"]
            ).T
        else:
            values[span] = numbers[column]
    rows = np.empty(values.shape[::-1], np.float32)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        rows[start : start + _ROWS_AT_ONCE] = values[:, start : start + _ROWS_AT_ONCE].T
    return rows


def _indexes(cells: Cells, categories: list[str]) -> NDArray[Any]:
    exact = {category: index for index, category in enumerate(categories)}
    found = [exact.get(cell, -1) for cell in cells.counts]
    if -1 in found:
        # A data frame has lost the spelling of TRUE, and of codes such as 007.
        def key(text: str) -> str | float:
            number = parse(text, POINT) if cells.is_numeric_type else None
            return text.casefold() if number is None else number

        alike: dict[str | float, int] = {}
        for category, index in exact.items():
            alike[key(category)] = -1 if key(category) in alike else index
        found = [exact.get(cell, alike.get(key(cell), -1)) for cell in cells.counts]
    return np.array(found, np.float32)[cells.codes]


def refuse_missing(sheet: Sheet, column: int, advice: str) -> None:
    cells = sheet.columns[column]
    for sample in np.flatnonzero(cells.missing)[:1]:
        state = "stands for a missing number" if cells[sample] else "is empty"
        raise sheet.fault(column, cells[sample], f"{state}; {advice}")


def remarks(sheet: Sheet, features: Sequence[Feature], values: NDArray[np.float32]) -> list[str]:
    """What `expand` will make of the missing values and the unknown categories."""
    missing, unknown = [], []
    lowest = values.min(axis=0, initial=0)
    for feature, span in spans(features):
        column, name = values[:, span.start], quoted(feature["name"])
        if np.isnan(lowest[span.start]):
            missing.append(f"{np.count_nonzero(np.isnan(column)):,} in {name}")
        elif "categories" in feature and lowest[span.start] < 0:
            samples = np.flatnonzero(column < 0)
            example = sheet.columns[sheet.find(feature["name"])][samples[0]]
            unknown.append(f"{len(samples):,} in {name} (such as {quoted(example)})")
    told = {
        "missing values are filled with the median of the training rows": missing,
        "categories that the training file lacks are treated as unknown": unknown,
    }
    return [f"{sheet.origin}: {what}: {listed(found)}." for what, found in told.items() if found]


def expand(features: Sequence[Feature], values: NDArray[np.float32]) -> NDArray[np.float32]:
    """A missing value stays NaN if its feature has no `fill`. Embedded categories come last."""
    copies: list[tuple[int, int]] = []  # each from a compact value to an input
    indicators: list[tuple[int, int]] = []
    one_hot: list[tuple[int, int]] = []
    embedded, width = [], 0
    fills = np.full(values.shape[1], np.nan, np.float32)
    for feature, span in spans(features):
        if feature.get("embedded"):
            embedded.append(span.start)
        elif "categories" in feature:
            one_hot.append((span.start, width))
            width += len(feature["categories"])
        else:
            fills[span] = feature.get("fill", np.nan)
            copies += [(at, width + at - span.start) for at in range(span.start, span.stop)]
            width += span.stop - span.start
            if feature.get("indicator"):
                indicators.append((span.start, width))
                width += 1
    copy, flag, hot = (
        np.array(each, np.intp).reshape(-1, 2).T for each in (copies, indicators, one_hot)
    )
    inputs = np.zeros((len(values), width + len(embedded)), np.float32)
    for start in range(0, len(values), _ROWS_AT_ONCE):
        source, rows = values[start : start + _ROWS_AT_ONCE], inputs[start : start + _ROWS_AT_ONCE]
        gaps = np.isnan(source)
        rows[:, copy[1]] = (np.where(gaps, fills, source) if gaps.any() else source)[:, copy[0]]
        rows[:, flag[1]] = gaps[:, flag[0]]
        rows[:, width:] = source[:, embedded] + 1
        indexes = source[:, hot[0]].astype(np.intp)
        places = indexes + hot[1] + inputs.shape[1] * np.arange(len(rows))[:, None]
        rows.reshape(-1)[places[indexes >= 0]] = 1
    return inputs
