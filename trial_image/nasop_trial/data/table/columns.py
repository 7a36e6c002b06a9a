"""From a table's columns to inputs and targets."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nasop.api.data import Data
from nasop.api.errors import SpecError, did_you_mean
from nasop_trial.data.places import Place
from nasop_trial.data.source import Part, Source, Tick
from nasop_trial.data.table.kinds import check_categories, check_numbers, holds_numbers
from nasop_trial.data.table.numbers import COMMA, POINT, is_number, read_numbers
from nasop_trial.data.table.sheet import Sheet, read_sheet
from nasop_trial.errors import Invalid
from nasop_trial.log import say

_MARKS = {"point": POINT, "comma": COMMA, None: None}


@dataclass(frozen=True)
class Column:
    name: str
    categories: list[str] | None  # None for numbers


def read_table(file: Place, test: Place | None, data: Data, tick: Tick) -> Source:
    """The training file alone decides what each column holds."""
    sheet = read_sheet(file, data.targets[0], tick)
    features, targets = _choose_columns(sheet, data)
    train, mark = _encode(sheet, features, targets, data, None, "spec.data.features")

    def read_test(place: Place) -> Part:
        if not place.is_file:
            raise Invalid(f"spec.data.test: {place} is a folder; name a table like {file}")
        other = read_sheet(place, data.targets[0], tick)
        like = mark if other.delimiter == sheet.delimiter else None
        return _encode(other, features, targets, data, like, "spec.data.test")[0]

    names = {
        "features": [
            {"name": c.name} | ({} if c.categories is None else {"categories": c.categories})
            for c in features
        ],
        "targets": [column.name for column in targets],
    }
    return Source(train, partial(read_test, test) if test else None, names=names)


def _choose_columns(sheet: Sheet, data: Data) -> tuple[list[Column], list[Column]]:
    _refuse_numbers_as_header(sheet)
    targets = [sheet.find(name, "spec.data.target") for name in data.targets]
    listed = {sheet.find(name, "spec.data.categorical") for name in data.categorical or []}
    if data.features:
        features = [sheet.find(name, "spec.data.features") for name in data.features]
    else:
        features = [c for c in range(len(sheet.header)) if c not in targets and _is_used(sheet, c)]
    if set(features) & set(targets):
        raise SpecError("spec.data.features", "names the target, which is no feature")
    if not features:
        raise Invalid(f"{sheet.origin} has no column to predict from")

    def describe(column: int) -> Column:
        is_target = column in targets
        must_be_numbers = is_target and (data.task == "regression" or len(targets) > 1)
        if must_be_numbers or (column not in listed and holds_numbers(sheet, column)):
            return Column(sheet.header[column], None)
        if column not in listed:
            are_labels = is_target and data.task == "classification"
            check_categories(sheet, column, is_target=is_target, are_labels=are_labels)
        return Column(sheet.header[column], sorted(set(sheet.columns[column]), key=_ignoring_case))

    return list(map(describe, features)), list(map(describe, targets))


def _ignoring_case(text: str) -> tuple[str, str]:
    return text.casefold(), text


def _refuse_numbers_as_header(sheet: Sheet) -> None:
    """A target such as "1" is also found in a file without a header."""
    names = list(filter(None, sheet.header))
    if all(map(is_number, names)) and not _counts_rows(names):
        raise Invalid(f"{sheet.origin} needs a header row that names its columns")


def _is_used(sheet: Sheet, column: int) -> bool:
    """Whether a column is a feature by default."""
    name, cells = sheet.header[column], sheet.columns[column]
    if name:
        if len(cells) > 9 and _counts_rows(cells):
            say(f'{sheet.origin}: "{name}" numbers the rows; spec.data.features can leave it out.')
        return True
    if not any(cells) or (column == 0 and _counts_rows(cells)):  # the index of pandas and R
        return False
    cause = "is in a column without a name; name it, or choose others with spec.data.features"
    raise sheet.fault(column, next(filter(None, cells)), cause)


def _counts_rows(cells: tuple[str, ...] | list[str]) -> bool:
    return any(all(cell == str(n) for n, cell in enumerate(cells, start)) for start in (0, 1))


def _encode(
    sheet: Sheet,
    features: list[Column],
    targets: list[Column],
    data: Data,
    known_mark: str | None,
    field: str,
) -> tuple[Part, str | None]:
    """The samples, and the decimal mark that they turned out to have."""
    at = {column.name: sheet.find(column.name, field) for column in features + targets}
    numeric = [column for column in features + targets if column.categories is None]
    for column in numeric:
        check_numbers(sheet, at[column.name], is_target=column in targets)
    positions = [at[column.name] for column in numeric]
    numbers, mark = read_numbers(sheet, positions, _MARKS[data.decimal], known_mark)

    blocks = [
        numbers[at[c.name]].astype(np.float32)
        if c.categories is None
        else _one_hot(sheet, at[c.name], c.categories)
        for c in features
    ]
    first = at[targets[0].name]
    values: NDArray[Any]
    if targets[0].categories is None:
        values = np.column_stack([numbers[at[column.name]] for column in targets])
    elif "" in sheet.columns[first]:
        raise sheet.fault(first, "", "is empty; fill it in or delete the row")
    else:
        values = np.array(sheet.columns[first])
    return Part(np.column_stack(blocks), values, sheet.origin, partial(sheet.locate, first)), mark


def _one_hot(sheet: Sheet, column: int, categories: list[str]) -> NDArray[np.float32]:
    cells = sheet.columns[column]
    numbers = {category: number for number, category in enumerate(categories)}
    for cell in dict.fromkeys(cells):
        if cell not in numbers:
            hint = did_you_mean(cell, numbers) if len(numbers) <= 20 else ""
            state = "is a category" if cell else "is empty, a case"
            raise sheet.fault(column, cell, f"{state} that the training file does not have{hint}")
    block = np.zeros((len(cells), len(categories)), dtype=np.float32)
    block[np.arange(len(cells)), [numbers[cell] for cell in cells]] = 1
    return block
