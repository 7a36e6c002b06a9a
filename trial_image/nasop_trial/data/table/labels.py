"""A table's targets, and the rows that have none."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from nasop.api.data import Data
from nasop.api.units import counted
from nasop_trial.data.files import unpacked
from nasop_trial.data.places import Place
from nasop_trial.data.source import Part
from nasop_trial.data.table.kinds import holds_numbers
from nasop_trial.data.table.standalone.cells import Cells
from nasop_trial.data.table.standalone.features import refuse_missing
from nasop_trial.data.table.standalone.files import read_sheet
from nasop_trial.data.table.standalone.sheet import Sheet
from nasop_trial.errors import Invalid
from nasop_trial.log import say


def open_table(file: Place, data: Data) -> Sheet:
    name, field = data.targets[0], "spec.data.target"
    return read_sheet(unpacked(file), str(file), name, field, say, holds_texts=bool(data.text))


def has_numeric_targets(sheet: Sheet, data: Data) -> bool:
    column = sheet.find(data.targets[0], "spec.data.target")
    listed = {sheet.find(name, "spec.data.categorical") for name in data.categorical or []}
    if data.task == "regression" or len(data.targets) > 1:
        return True
    return column not in listed and holds_numbers(sheet.columns[column])


def with_targets(sheet: Sheet, data: Data, are_numbers: bool, warn: Callable[[str], None]) -> Sheet:
    """Without the rows that lack one. Among text, only an empty cell is missing."""
    lacking = np.zeros(len(sheet), bool)
    for column in (sheet.find(name, "spec.data.target") for name in data.targets):
        cells, advice = sheet.columns[column], "fill it in or delete the row"
        if are_numbers:
            lacking |= cells.missing
            if data.missing == "refuse":
                refuse_missing(sheet, column, advice)
        elif "" in cells.counts:
            lacking |= cells.codes == list(cells.counts).index("")
            if data.missing == "refuse":
                raise sheet.fault(column, "", f"is empty; {advice}")
    if lacking.all():
        raise Invalid(f"{sheet.origin}: no row has a value for {' and '.join(data.targets)}")
    if not lacking.any():
        return sheet
    count, first = int(lacking.sum()), sheet.places.rows[lacking][0]
    warn(
        f"{sheet.origin}: left out {counted(count, 'row')} of {len(sheet):,} without a target,"
        f" starting with row {first}."
    )
    return sheet.filtered(~lacking)


def part_of(
    sheet: Sheet,
    inputs: NDArray[np.generic],
    targets: list[int],
    numbers: dict[int, NDArray[np.float64]],
) -> Part:
    """The `targets` are text, unless they are among the `numbers`."""
    locate = partial(sheet.places.locate, sheet.title(targets[0]))
    cells = sheet.columns[targets[0]]
    if targets[0] in numbers:  # the sum turns -0 into 0
        values = np.column_stack([numbers[at] + 0.0 for at in targets])
        return Part(inputs, values, sheet.origin, locate, spellings=_spellings(cells, values[:, 0]))
    return Part(inputs, cells.codes, sheet.origin, locate, [*cells.counts])


def _spellings(cells: Cells, values: NDArray[np.float64]) -> list[str]:
    """The codes that a float changes: those with leading zeros, or with too many digits."""
    if (values != np.floor(values)).any():
        return []
    codes = cells.distinct.filter(pc.match_substring_regex(cells.distinct, r"^(0\d+|\d{16,})$"))
    return list(codes.to_pylist())
