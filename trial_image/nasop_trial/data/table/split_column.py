"""The column that `data.group` or `data.time` names."""

from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from nasop.api.data import Data
from nasop_trial.data.table.kinds import holds_numbers
from nasop_trial.data.table.standalone.dates import read_dates
from nasop_trial.data.table.standalone.numbers import check_numbers, read_numbers
from nasop_trial.data.table.standalone.sheet import Sheet

# As numbers, dates such as 31012024 are out of order, and 20240131 is not.
_YEAR_LAST, _YEAR_FIRST = r"^[0-3]?\d[0-3]\d(19|20)\d\d$", r"^(19|20)\d\d(0\d|1[0-2])[0-3]\d$"


def split_column(sheet: Sheet, data: Data) -> int | None:
    if data.group:
        return sheet.find(data.group, "spec.data.group")
    return sheet.find(data.time, "spec.data.time") if data.time else None


def split_keys(sheet: Sheet, data: Data, decimal_mark: str | None = None) -> NDArray[Any] | None:
    """A number for each row's group or time."""
    if (column := split_column(sheet, data)) is None:
        return None
    cells, advice = sheet.columns[column], "fill it in or delete the row"
    if data.group:
        if "" in cells.counts:
            raise sheet.fault(column, "", f"is empty, and spec.data.group needs a value; {advice}")
        # Files that were joined may spell one ID as 7, 7.0 and 007.
        names = pc.replace_substring_regex(cells.distinct, r"^0*(\d+)(\.0+)?$", r"\1")
        return np.asarray(names.dictionary_encode().indices)[cells.codes]
    if (gaps := np.flatnonzero(cells.missing)).size:
        raise sheet.fault(column, cells[gaps[0]], f"has no time for spec.data.time; {advice}")
    if not holds_numbers(cells):
        return read_dates(sheet, column, data.date_order)
    if pc.all(pc.match_substring_regex(cells.distinct, _YEAR_LAST)).as_py() and not (
        pc.all(pc.match_substring_regex(cells.distinct, _YEAR_FIRST)).as_py()
    ):
        cause = "looks like a date that ends with its year; write it like 2024-01-31"
        raise sheet.fault(column, cells[0], cause)
    check_numbers(sheet, column)
    return read_numbers(sheet, [column], decimal_mark, None)[0][column]
