"""Which of the training file's columns are features, and how each is encoded."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from nasop.api.data import Data
from nasop.api.errors import SpecError
from nasop_trial.data.spellings import alike_spellings
from nasop_trial.data.table.kinds import (
    MOST_ONE_HOT,
    check_categories,
    holds_numbers,
    is_date_column,
)
from nasop_trial.data.table.split_column import split_column
from nasop_trial.data.table.standalone.cells import Cells
from nasop_trial.data.table.standalone.dates import has_time, proven_order, read_dates
from nasop_trial.data.table.standalone.errors import listed
from nasop_trial.data.table.standalone.numbers import is_number
from nasop_trial.data.table.standalone.sheet import Sheet
from nasop_trial.errors import Invalid
from nasop_trial.log import say

# Below this, a listed column keeps the one-hot inputs that stored runs have.
_LARGEST_ONE_HOT_BYTES = 1 << 30
_WASTEFUL_BYTES = 1 << 28
_MOST_CATEGORIES = (1 << 24) - 1  # a float32 holds their indexes exactly


def describe_features(
    sheet: Sheet, targets: list[int], data: Data, warn: Callable[[str], None]
) -> list[dict[str, Any]]:
    """As a checkpoint records them, but for the fill values, which depend on the split."""
    embedded = {sheet.find(name, "spec.data.embed") for name in data.embed or []}
    stated = {sheet.find(name, "spec.data.categorical") for name in data.categorical or []}
    columns = _choose(sheet, targets, data)
    for column in sorted(embedded - {*columns}):
        raise SpecError("spec.data.embed", f"names {sheet.title(column)}, which is no feature")
    features, empty, wide, alike = [], [], [], []
    for column in columns:
        cells, is_stated = sheet.columns[column], column in stated | embedded
        feature: dict[str, Any] = {"name": sheet.header[column]}
        if not is_stated and holds_numbers(cells):
            if cells.missing.all() and data.missing != "refuse":
                empty.append(sheet.title(column))
                continue
            feature |= {"indicator": True} if cells.missing.any() else {}
        elif not is_stated and is_date_column(sheet, column):
            feature |= _describe_dates(sheet, column, data)
        else:
            feature["categories"] = categories = _categories(sheet, column, is_stated)
            size = 4 * len(categories) * len(sheet)
            is_large = len(categories) > MOST_ONE_HOT
            is_large &= not is_stated or size > _LARGEST_ONE_HOT_BYTES
            if is_large if data.embed is None else column in embedded:
                feature["embedded"] = True
                say(f"{sheet.title(column)} has {len(categories):,} categories, and an embedding.")
            elif size > _WASTEFUL_BYTES:
                wide.append(f"{sheet.title(column)} ({size >> 20:,} MiB)")
            if len(categories) <= MOST_ONE_HOT:
                alike += [f"{p} in {sheet.title(column)}" for p in alike_spellings(categories)]
        features.append(feature)
    told = {
        "left out the columns without any value: {}.": empty,
        "one-hot inputs take much memory for {}; spec.data.embed saves it.": wide,
        "these are separate categories, though spelt almost alike: {}.": alike,
    }
    for text, found in told.items():
        if found:
            warn(f"{sheet.origin}: {text.format(listed(found))}")
    if not features:
        raise Invalid(f"{sheet.origin} has no column to predict from")
    return features


def _describe_dates(sheet: Sheet, column: int, data: Data) -> dict[str, Any]:
    order = data.date_order or proven_order(sheet.columns[column])
    seconds = read_dates(sheet, column, order)
    say(f"{sheet.title(column)} holds dates.")
    date = {"date": {"order": order, "hasTime": has_time(seconds)}}
    return date | {"indicator": True} if np.isnan(seconds).any() else date


def _categories(sheet: Sheet, column: int, is_stated: bool) -> list[str]:
    cells = sheet.columns[column]
    if len(cells.distinct) > _MOST_CATEGORIES:
        raise sheet.fault(column, cells[0], f"is one of over {_MOST_CATEGORIES:,} categories")
    if not is_stated:
        check_categories(sheet, column, is_target=False, are_labels=False)
    return sorted(cells.counts, key=lambda text: (text.casefold(), text))


def _choose(sheet: Sheet, targets: list[int], data: Data) -> list[int]:
    if data.features:
        columns = [sheet.find(name, "spec.data.features") for name in data.features]
    else:
        taken = [*targets, split_column(sheet, data)]
        columns = [c for c in range(len(sheet.header)) if c not in taken and _is_used(sheet, c)]
    if set(columns) & set(targets):
        raise SpecError("spec.data.features", "names the target, which is no feature")
    return columns


def refuse_numbers_as_header(sheet: Sheet) -> None:
    """A target such as "1" is also found in a file without a header."""
    names = list(filter(None, sheet.header))
    if sheet.delimiter and all(map(is_number, names)) and not _counts_up(names):
        raise Invalid(f"{sheet.origin} needs a header row that names its columns")


def _is_used(sheet: Sheet, column: int) -> bool:
    """Whether a column is a feature by default."""
    name, cells = sheet.header[column], sheet.columns[column]
    if name:
        if len(cells) > 9 and counts_rows(cells):
            say(f'{sheet.origin}: "{name}" numbers the rows; spec.data.features can leave it out.')
        return True
    if not any(cells.counts):
        return False
    cause = "is in a column without a name; name it, or choose others with spec.data.features"
    raise sheet.fault(column, next(filter(None, cells.counts)), cause)


def without_index(sheet: Sheet) -> Sheet:
    """pandas and R number the rows in a first column without a name."""
    if sheet.header[0] or not counts_rows(sheet.columns[0]):
        return sheet
    empty = Cells(pa.chunked_array([pa.repeat("", len(sheet))]))
    return replace(sheet, columns=[empty, *sheet.columns[1:]])


def counts_rows(cells: Cells) -> bool:
    return _counts_up(cells.head(10)) and _counts_up(cells.head(len(cells)))


def _counts_up(cells: Sequence[str]) -> bool:
    return any(all(cell == str(n) for n, cell in enumerate(cells, start)) for start in (0, 1))
