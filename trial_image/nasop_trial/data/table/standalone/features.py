"""A table's features, as a checkpoint describes them, in two forms.

The compact form has one value for a number or a category, and a few for a date. A missing value
is NaN there, and an unknown category -1. A model's inputs are expanded from it.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .cells import Cells, is_missing
from .dates import count_features, date_features, read_dates
from .errors import listed, quoted
from .numbers import POINT, parse
from .sheet import Sheet
from .threads import by_rows

Feature = Mapping[str, Any]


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
    columns: list[NDArray[Any]] = []
    for feature in features:
        column = sheet.find(feature["name"])
        if "categories" in feature:
            cells = sheet.columns[column]
            columns.append(np.array(_indexes(cells, feature["categories"]), np.int32)[cells.codes])
        elif date := feature.get("date"):
            columns += [*date_features(read_dates(sheet, column, date["order"]), date["hasTime"]).T]
        else:
            columns.append(numbers[column])
    values = np.empty((len(sheet), len(columns)), np.float32)

    def fill(rows: slice) -> None:
        # The sum turns the -0 that rounding leaves into 0.
        values[rows] = (np.stack([column[rows] for column in columns]) + 0.0).T

    by_rows(fill, len(values))
    return values


def _indexes(cells: Cells, categories: list[str]) -> list[int]:
    """Of each different cell."""
    exact = {category: index for index, category in enumerate(categories)}
    found = [exact.get(cell, -1) for cell in cells.counts]
    if -1 in found:
        # A data frame has lost the spelling of TRUE, of NA, and of codes such as 007. In a CSV
        # file, pandas writes the codes of a column with gaps as 7.0.
        def key(text: str) -> str | float:
            number = parse(text, POINT) if cells.is_numeric_type else None
            return text.casefold().removesuffix(".0") if number is None else number

        alike: dict[str | float, int] = {}
        for category, index in exact.items():
            alike[key(category)] = -1 if key(category) in alike else index
        if cells.is_typed and len(gaps := list(filter(is_missing, exact))) == 1:
            alike[""] = exact[gaps[0]]
        found = [exact.get(cell, alike.get(key(cell), -1)) for cell in cells.counts]
    return found


def refuse_missing(sheet: Sheet, column: int, advice: str) -> None:
    cells = sheet.columns[column]
    for sample in np.flatnonzero(cells.missing)[:1]:
        state = "stands for a missing number" if cells[sample] else "is empty"
        raise sheet.fault(column, cells[sample], f"{state}; {advice}")


def remarks(sheet: Sheet, features: Sequence[Feature]) -> list[str]:
    """What `expand` will make of the missing values and the unknown categories."""
    missing, unknown = [], []
    for feature in features:
        cells, name = sheet.columns[sheet.find(feature["name"])], quoted(feature["name"])
        if "categories" in feature:
            indexes = zip(cells.counts, _indexes(cells, feature["categories"]), strict=True)
            if new := [cell for cell, index in indexes if index < 0]:
                count = sum(cells.counts[cell] for cell in new)
                unknown.append(f"{count:,} in {name} (such as {quoted(new[0])})")
        elif count := int(cells.missing.sum()):
            missing.append(f"{count:,} in {name}")
    told = {
        "missing values are filled with the median of the training rows": missing,
        "categories that the training file lacks are treated as unknown": unknown,
    }
    return [f"{sheet.origin}: {what}: {listed(found)}." for what, found in told.items() if found]


def expand(features: Sequence[Feature], values: NDArray[np.float32]) -> NDArray[np.float32]:
    """A missing value stays NaN if its feature has no `fill`. Embedded categories come last."""
    marked: dict[int, int] = {}  # from a compact value to its indicator
    one_hot: dict[int, int] = {}  # and to its first category
    embedded, width = [], 0
    fills = np.full(values.shape[1], np.nan, np.float32)
    runs: list[list[int]] = []  # neighbouring values are copied together: from, to and how many
    for feature, span in spans(features):
        count = span.stop - span.start
        if feature.get("embedded"):
            embedded.append(span.start)
        elif "categories" in feature:
            one_hot[span.start] = width
            width += len(feature["categories"])
        else:
            fills[span] = feature.get("fill", np.nan)
            if runs and (span.start - runs[-1][0], width - runs[-1][1]) == (runs[-1][2],) * 2:
                runs[-1][2] += count
            else:
                runs.append([span.start, width, count])
            width += count
            if feature.get("indicator"):
                marked[span.start] = width
                width += 1
    inputs = np.zeros((len(values), width + len(embedded)), np.float32)

    def fill(rows: slice) -> None:
        source, target = values[rows], inputs[rows]
        if (gaps := np.isnan(source)).any():
            source = np.where(gaps, fills, source)
            target[:, [*marked.values()]] = gaps[:, [*marked]]
        for at, to, count in runs:
            target[:, to : to + count] = source[:, at : at + count]
        target[:, width:] = source[:, embedded] + 1
        starts = np.arange(0, target.size, target.shape[1])
        for at, to in one_hot.items():
            indexes = source[:, at].astype(np.intp)
            target.reshape(-1)[starts + to + np.maximum(indexes, 0)] = indexes >= 0

    by_rows(fill, len(values))
    return inputs
