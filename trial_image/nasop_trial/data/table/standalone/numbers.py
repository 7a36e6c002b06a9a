"""Numbers, as any locale's spreadsheet formats them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import filterfalse, islice

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from .cells import LARGEST, Cells, is_missing
from .sheet import Sheet

POINT, COMMA = ".", ","
OR_LIST = "or list the column in spec.data.categorical"

_CELLS_AT_ONCE = 2000
_EITHER = "^[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}$"  # a number with either mark
_CURRENCY = "[$€£¥₹₩₽₺]"
_PLAIN = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
_DRESSED = re.compile(
    rf"(?P<before>[-+(]? ?(?:{_CURRENCY} ?[-+(]? ?)?)"
    r"(?P<digits>[0-9.,][0-9.,' ]*?)(?:[eE](?P<exponent>[-+]?[0-9]{1,4}))?"
    rf"(?P<after> ?[-)]? ?(?:%|{_CURRENCY})?\)?)"
)
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u2019", "--'")
_SIGNS = {"": "", "+": "", "-": "-", "()": "-"}
# Thousands in threes, or in twos and a three as in India.
_DIGITS = {
    mark: re.compile(
        rf"([0-9]*|[1-9][0-9]{{0,2}}([{other}' ])[0-9]{{3}}(\2[0-9]{{3}})*"
        rf"|[1-9][0-9]?(,[0-9]{{2}})+,[0-9]{{3}}(?![,]))(?:[{mark}]([0-9]*))?"
    )
    for mark, other in ((POINT, COMMA), (COMMA, POINT))
}


def parse(cell: str, mark: str) -> float | None:
    """The number that `cell` is if `mark` is the decimal mark."""
    if mark == POINT and _PLAIN.fullmatch(cell):
        return float(cell)
    if not (found := _DRESSED.fullmatch(cell.translate(_TYPOGRAPHY))):
        return None
    sign = _SIGNS.get(re.sub("[^-+()]", "", found["before"] + found["after"]))
    digits = _DIGITS[mark].fullmatch(found["digits"])
    if sign is None or not digits or mark in digits[1] or found["digits"] == mark:
        return None
    exponent = int(found["exponent"] or 0) - 2 * ("%" in found["after"])
    return float(f"{sign}{re.sub('[^0-9]', '', digits[1])}.{digits[5] or 0}e{exponent}")


def is_number(cell: str) -> bool:
    return parse(cell, POINT) is not None or parse(cell, COMMA) is not None


def check_numbers(sheet: Sheet, column: int) -> None:
    cells = sheet.columns[column]
    for cell in cells.counts if cells.plain_numbers is None else ():
        if not (is_number(cell) or is_missing(cell)):
            raise sheet.fault(column, cell, f"is not a number; correct it, {OR_LIST}")


@dataclass(frozen=True)
class _Proof:
    """A cell that is a number with one decimal mark only."""

    mark: str
    cell: str


def read_numbers(
    sheet: Sheet, columns: Iterable[int], stated: str | None, known: str | None
) -> tuple[dict[int, NDArray[np.float64]], str | None]:
    """Columns that passed `check_numbers`, with NaN in their gaps, and the mark that they prove.

    `1,234` is read by what its column proves, else the other columns, else the `known` mark.
    """
    proofs = {column: list(islice(_proofs(sheet.columns[column]), 2)) for column in columns}
    # It takes two cells, so that one slip cannot change how another column is read.
    evidence = [proof.mark for found in proofs.values() for proof in found]
    common = known if set(evidence) <= {known} else None
    if len(evidence) > 1 and len(set(evidence)) == 1:
        common = evidence[0]
    values = {}
    for column, found in proofs.items():
        cells, proof = sheet.columns[column], found[0] if found and not stated else None
        mark = stated or (proof.mark if proof else common)
        if not mark and sheet.delimiter in (",", None) and COMMA not in cells.marks:
            mark = POINT  # as in any plain CSV
        array = cells.plain_numbers
        if array is None or cells.marks - {mark}:
            numbers = _read_column(sheet, column, mark or POINT, proof)
            if not stated:
                _refuse_doubt(sheet, column, numbers, mark)
            array = np.array([numbers.get(cell, np.nan) for cell in cells.counts])[cells.codes]
        values[column] = array
    return values, common


def _proofs(cells: Cells) -> Iterator[_Proof]:
    for start in range(0, len(cells) if cells.marks else 0, _CELLS_AT_ONCE):
        text = cells.text[start : start + _CELLS_AT_ONCE]
        is_marked = pc.match_substring_regex(text, "[.,]")
        text = text.filter(pc.and_not(is_marked, pc.match_substring_regex(text, _EITHER)))
        for cell in text.to_pylist():
            marks = [mark for mark in (POINT, COMMA) if parse(cell, mark) is not None]
            if len(marks) == 1:
                yield _Proof(marks[0], cell)


def _read_column(sheet: Sheet, column: int, mark: str, proof: _Proof | None) -> dict[str, float]:
    numbers = {}
    for cell in filterfalse(is_missing, sheet.columns[column].counts):
        number = parse(cell, mark)
        if number is None:
            other = "spec.data.decimal"
            if proof:
                other = f'"{proof.cell}" in {sheet.locate(column, proof.cell).partition(",")[0]}'
            raise sheet.fault(column, cell, f"has another decimal mark than {other}")
        if abs(number) > LARGEST:
            raise sheet.fault(column, cell, "is too large for float32")
        numbers[cell] = number
    _refuse_mixed_units(sheet, column, numbers)
    return numbers


def _refuse_mixed_units(sheet: Sheet, column: int, cells: Iterable[str]) -> None:
    """Beside 12%, a bare 15 may mean 0.15 or 15."""
    unit = re.compile(f"%|{_CURRENCY}")
    if not unit.search("".join(cells)):
        return
    examples: dict[str, str] = {}
    for cell in cells:
        examples.setdefault("".join(unit.findall(cell)), cell)
    if "%" not in examples:
        examples.pop("", None)
    if len(examples) > 1:
        first, second, *_ = examples.values()
        raise sheet.fault(column, second, f'is not in the same unit as "{first}" above it')


def _refuse_doubt(sheet: Sheet, column: int, numbers: dict[str, float], mark: str | None) -> None:
    """Refuses a cell like `1,234`, unless `mark` and the rest of its column settle it."""
    suspects = {None: ".,", POINT: COMMA, COMMA: POINT}[mark]
    marked = [cell for cell in numbers if suspects[0] in cell or suspects[-1] in cell]
    other = POINT if mark == COMMA else COMMA
    doubtful = [cell for cell in marked if parse(cell, other) is not None]
    if not doubtful or (mark and len(doubtful) < len(marked)):
        return
    # Among fractions, or large numbers without a thousands mark, it is more likely a slip.
    rest = numbers.keys() - marked
    if mark and all(mark not in cell and abs(numbers[cell]) < 1000 for cell in rest):
        return
    cell = doubtful[0]
    low, high = sorted((parse(cell, POINT) or 0, parse(cell, COMMA) or 0), key=abs)
    cause = f"may be {low:g} or {high:g}; correct it, or set spec.data.decimal to point or comma"
    raise sheet.fault(column, cell, cause)
