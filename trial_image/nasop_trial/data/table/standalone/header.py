"""Finds a CSV file's delimiter and its header, below any titles."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from .cells import tidy
from .errors import TableError, column_hint, quoted

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 100


class Row(NamedTuple):
    number: int  # as a spreadsheet counts
    line: int
    cells: list[str]


def lines_of(content: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(content), "utf-8", newline="")


def matches(header: Sequence[str], name: str) -> list[int]:
    name = tidy(name)
    exact = [column for column, cell in enumerate(header) if cell == name]
    return exact or [c for c, cell in enumerate(header) if cell.casefold() == name.casefold()]


def filled_width(cells: Sequence[str]) -> int:
    return max((column + 1 for column, cell in enumerate(cells) if cell), default=0)


def find_header(
    content: bytes, origin: str, name: str, field: str, least_columns: int
) -> tuple[str, Row]:
    """The delimiter and the header, which is the row that has `name`."""
    hint = re.match(r'"?sep=(.)', next(lines_of(content), ""), re.IGNORECASE)
    samples = {mark: _sample(content, mark) for mark in (hint[1] if hint else _DELIMITERS)}
    candidates = []
    for delimiter, rows in samples.items():
        for index, row in enumerate(rows):
            if matches(row.cells, name) and (named := sum(map(bool, row.cells))) >= least_columns:
                # A title may hold the name too, but the rows below it are wider.
                width, below = filled_width(row.cells), rows[index + 1 : index + 6]
                fitting = sum(len(r.cells) >= width >= filled_width(r.cells) for r in below)
                candidates.append(((2 * fitting < len(below), row[:2], -named), delimiter, row))
    if candidates:
        return min(candidates, key=lambda candidate: candidate[0])[1:]

    if not any(samples.values()):
        raise TableError(f"{origin} is empty")
    rows = max(samples.values(), key=_evenness)
    header = max((row.cells for row in rows), key=filled_width, default=[])
    if filled_width(header) < least_columns:
        raise TableError(f"{origin} has one column; part them by commas, semicolons, tabs or bars")
    advice = column_hint(name, header)
    if any(re.fullmatch(r"[-+]?\d*[.,]?\d+", cell) for cell in header):
        advice = "; the file needs a header row that names its columns"
    raise TableError(f"{field}: {origin} has no column {quoted(name)}{advice}".removeprefix(": "))


def _evenness(rows: list[Row]) -> int:
    """How many rows have the commonest width above one."""
    widths = [len(row.cells) for row in rows if len(row.cells) > 1]
    return max(map(widths.count, widths), default=0)


def _sample(content: bytes, delimiter: str) -> list[Row]:
    return list(islice(_leniently(content, delimiter), _SAMPLE_ROWS))


def _leniently(content: bytes, delimiter: str) -> Iterator[Row]:
    """The rows that are not blank. Arrow needs their width, which titles do not share."""
    reader, line = csv.reader(lines_of(content), delimiter=delimiter, skipinitialspace=True), 1
    with suppress(csv.Error):
        for number, record in enumerate(reader, 1):
            if any(cells := list(map(tidy, record))):
                yield Row(number, line, cells)
            line = reader.line_num + 1
