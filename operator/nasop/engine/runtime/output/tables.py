"""CSV, in a metrics file or in a program's output."""

import csv

from nasop.engine.runtime.output.numerals import MAX_PARSED, WHOLE_VALUE, Found, number

_NO_VALUE = ("", "NA", "N/A", "-")


class Table:
    """A header is a line with the objective as one of its cells. A blank cell is no report.

    For a new column, Lightning writes its whole file again. Those rows are not read twice.
    """

    def __init__(self, objective: str) -> None:
        self._objective = objective
        self._header: list[str] = []
        self._delimiter = ","
        self._first_row: dict[str, str] = {}
        self._rows = self._repeats_left = 0
        self._has_new_header = False

    def read(self, text: str, is_first_line: bool) -> list[Found] | None:
        """None if the line is no part of a table."""
        if self._objective in text and self._take_header(text, is_first_line):
            return []
        cells = _cells(text, self._delimiter) if self._header else []
        if not cells or len(cells) != len(self._header):
            return None
        row = dict(zip(self._header, cells, strict=True))
        values = {name: cell for name, cell in row.items() if WHOLE_VALUE.fullmatch(cell)}
        if not values or not (self._objective in values or row[self._objective] in _NO_VALUE):
            return None
        found = [Found(name, number(cell), is_informal=True) for name, cell in values.items()]
        return [] if self._is_repeat(found) else found

    def _take_header(self, text: str, is_first_line: bool) -> bool:
        for delimiter in "" if "=" in text else ",\t;":
            cells = _cells(text, delimiter) if is_first_line or delimiter in text else []
            if self._objective in cells and not any(map(WHOLE_VALUE.fullmatch, cells)):
                self._has_new_header |= cells != self._header
                self._header, self._delimiter = cells, delimiter
                return True
        return False

    def _is_repeat(self, found: list[Found]) -> bool:
        # As text, since NaN equals nothing; as floats, since pandas may rewrite 1 as 1.0.
        row = {f.name: str(f.value * 1.0) for f in found if isinstance(f.value, int | float)}
        if self._has_new_header:
            self._has_new_header = False
            if self._rows and row.items() >= self._first_row.items():
                self._repeats_left = self._rows
            else:
                self._first_row, self._rows, self._repeats_left = row, 0, 0
        if self._repeats_left:
            self._repeats_left -= 1
            return True
        self._rows += 1
        return False


def _cells(text: str, delimiter: str) -> list[str]:
    if len(text) > 4 * MAX_PARSED:
        return []
    try:
        rows = csv.reader([text], delimiter=delimiter, skipinitialspace=True)
        return [cell.strip() for cell in next(rows, [])]
    except csv.Error:
        return []
