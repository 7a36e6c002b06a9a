"""Whether a column holds numbers, dates or categories. What is none is refused, never guessed."""

import re
from collections import Counter

from nasop_trial.data.table.standalone.cells import FORMULA_ERROR, Cells, is_missing
from nasop_trial.data.table.standalone.dates import holds_dates
from nasop_trial.data.table.standalone.errors import TableError
from nasop_trial.data.table.standalone.numbers import OR_LIST, is_number
from nasop_trial.data.table.standalone.sheet import Sheet

MOST_ONE_HOT = 1000
OR_LEAVE_OUT = "or leave the column out with spec.data.features"

# A date, a time, or a number with a unit or a slip in it.
_MEASURE = re.compile(r"\W*\d|([A-Z]{3} |[A-Z]{1,2}\$ ?)-?\d")
_FORMULA_ERROR = re.compile(FORMULA_ERROR)


def holds_numbers(cells: Cells) -> bool:
    """True if most of its values are numbers, so that `check_numbers` can name the others."""
    if cells.is_numeric_type:
        return True
    counts: dict[str, int] = Counter(cells.head(1000))
    if all(map(is_missing, counts)):
        counts = cells.counts
    numbers = others = 0
    for cell, count in counts.items():
        if is_number(cell):
            numbers += count
        elif not is_missing(cell):
            others += count
    return numbers >= others


def is_date_column(sheet: Sheet, column: int) -> bool:
    """A few dates such as `May 1, 2024` pass for categories, and stored runs have them so."""
    cells = sheet.columns[column]
    if not holds_dates(cells):
        return False
    if any(map(_MEASURE.match, cells.head(1000))) or len(cells.distinct) > MOST_ONE_HOT:
        return True
    try:
        check_categories(sheet, column, is_target=False, are_labels=False)
    except TableError:
        return True
    return False


def check_categories(sheet: Sheet, column: int, *, is_target: bool, are_labels: bool) -> None:
    """`are_labels` if the task says so; they may then start with a digit, as `1st` does."""
    cells = sheet.columns[column]
    way_out = OR_LIST if is_target else f"{OR_LIST.removeprefix('or ')}, {OR_LEAVE_OUT}"
    spellings: dict[str, str] = {}
    for cell, _ in Counter(cells.counts).most_common():
        if _FORMULA_ERROR.fullmatch(cell):
            raise sheet.fault(column, cell, "is a formula's error; correct it")
        if is_number(cell):
            raise sheet.fault(column, cell, f"is a number among text; correct it, {OR_LIST}")
        if _MEASURE.match(cell) and not are_labels:
            cause = "looks like a date or a measure, but is not a number; write a plain one"
            task = ", set spec.data.task to classification" * is_target
            raise sheet.fault(column, cell, f"{cause}{task}, {way_out}")
        # Such labels get a warning, with those that differ in other slight ways.
        if not is_target and (usual := spellings.setdefault(cell.casefold(), cell)) != cell:
            raise sheet.fault(column, cell, f'is "{usual}" in other rows; correct it, {OR_LIST}')
    distinct, rows = len(cells.counts), len(cells)
    if (
        distinct > max(rows / 2, 8)
        or distinct == rows > 3
        or (is_target and distinct > MOST_ONE_HOT)
    ):
        cause = f"is one of {distinct:,} different texts in {rows:,} rows, like names or IDs"
        raise sheet.fault(column, cells[0], f"{cause}; use categories, {way_out}")
