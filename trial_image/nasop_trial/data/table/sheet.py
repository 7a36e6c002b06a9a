"""A table's cells, found among its titles, blank rows and empty columns."""

import csv
import io
import re
import sys
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from nasop.api.errors import did_you_mean, show
from nasop.api.units import counted
from nasop_trial.data.places import Place
from nasop_trial.data.source import Tick
from nasop_trial.data.table.text import read_text
from nasop_trial.errors import Invalid

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 100
_SUMMARY = re.compile(
    r"((grand |sub-?)?totals?|sum|summe|gesamt(summe)?|totaa?le?|average|mean) ?:?", re.IGNORECASE
)
_VISIBLE_ASCII = re.compile("[!-~]*")
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))


def tidy(cell: str) -> str:
    """Without the differences that nobody can see."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell).translate(_INVISIBLE)
    return " ".join(cell.split())


@dataclass(frozen=True)
class Sheet:
    origin: str
    delimiter: str
    header: list[str]
    columns: list[tuple[str, ...]]
    rows: list[tuple[int, int]]  # each sample's row as a spreadsheet counts, and its line

    def find(self, name: str, field: str) -> int:
        found = _matches(self.header, name)
        if len(found) == 1:
            return found[0]
        if found:
            columns = f"columns {found[0] + 1} and {found[1] + 1}"
            raise Invalid(f"{self.origin}: {columns} are both called {_quoted(name)}")
        hint = did_you_mean(name, filter(None, self.header))
        raise Invalid(f"{field}: {self.origin} has no column {_quoted(name)}{hint}")

    def locate(self, column: int, sample: int) -> str:
        name = self.header[column]
        return f"{_row(*self.rows[sample])}, column {_quoted(name) if name else column + 1}"

    def fault(self, column: int, cell: str, cause: str) -> Invalid:
        """Blames the first cell of `column` that holds `cell`."""
        where = self.locate(column, self.columns[column].index(cell))
        return Invalid(f"{self.origin}, {where}: {_quoted(cell) if cell else 'the cell'} {cause}")


def _quoted(cell: str) -> str:
    return f'"{cell}"' if cell.isprintable() and len(cell) < 80 else show(cell)


def read_sheet(
    file: Place, target: str, tick: Tick, *, holds_texts: bool = False, least_columns: int = 2
) -> Sheet:
    """The header is the row that names `target`, which also shows the delimiter."""
    lines = io.StringIO(read_text(file), newline="").readlines()
    delimiter, start = _find_header(lines, target, str(file), least_columns)
    if holds_texts and delimiter == "\t" and _is_unquoted(lines[start[1] - 1 :]):
        lines = ["\t".join(map(_in_quotes, line.rstrip("\r\n").split("\t"))) for line in lines]
    records = _records(lines, delimiter, start, str(file))
    _, header = next(records)
    width = max(column for column, name in enumerate(header) if name) + 1
    header = header[:width]

    rows, body = [], []
    for position, cells in records:
        if len(cells) < width or any(cells[width:]):
            count = len(cells) if len(cells) < width else _filled_width(cells)
            hint = f'; is a "{delimiter}" in a value not quoted?' if count > width else ""
            cause = f"it has {counted(count, 'cell')}, but the header names {width} columns{hint}"
            raise Invalid(f"{file}, {_row(*position)}: {cause}")
        if cells[:width] != header:  # files that were joined repeat it
            rows.append(position)
            body.append(cells[:width])
        if len(rows) % 1000 == 0:
            tick()
    if not body:
        raise Invalid(f"{file} has no rows below its header")
    sheet = Sheet(str(file), delimiter, header, list(zip(*body, strict=True)), rows)
    if not holds_texts:
        _refuse_summary(sheet)
    return sheet


def _is_unquoted(lines: list[str]) -> bool:
    """Whether these tab-separated rows, as is usual for texts, mean their quotation marks."""
    rows = [line.rstrip("\r\n").split("\t") for line in lines if line.strip()]
    opened = (cell for row in rows for cell in row if cell.startswith('"'))
    is_stray = any(
        len(cell) < 2 or _in_quotes(cell[1:-1].replace('""', '"')) != cell for cell in opened
    )
    return is_stray and len({*map(len, rows)}) == 1


def _in_quotes(cell: str) -> str:
    return '"' + cell.replace('"', '""') + '"'


def _row(row: int, line: int) -> str:
    return f"row {row}" if row == line else f"row {row} (line {line})"


def _filled_width(cells: Sequence[str]) -> int:
    return max((column + 1 for column, cell in enumerate(cells) if cell), default=0)


def _matches(header: Sequence[str], name: str) -> list[int]:
    name = tidy(name)
    exact = [column for column, cell in enumerate(header) if cell == name]
    return exact or [c for c, cell in enumerate(header) if cell.casefold() == name.casefold()]


def _find_header(
    lines: list[str], target: str, origin: str, least_columns: int
) -> tuple[str, tuple[int, int]]:
    """The delimiter, and the header's row and line."""
    hint = re.match(r'"?sep=(.)', lines[0], re.IGNORECASE) if lines else None
    samples = {mark: _sample(lines, mark) for mark in (hint[1] if hint else _DELIMITERS)}
    candidates = []
    for delimiter, rows in samples.items():
        for index, (position, cells) in enumerate(rows):
            if _matches(cells, target) and (named := sum(map(bool, cells))) >= least_columns:
                # A title may hold the name too, but the rows below it are wider.
                width, below = _filled_width(cells), rows[index + 1 : index + 6]
                fitting = sum(len(row) >= width >= _filled_width(row) for _, row in below)
                candidates.append((2 * fitting >= len(below), delimiter, position, named))
    if candidates:
        _, delimiter, position, _ = min(candidates, key=lambda c: (not c[0], c[2], -c[3]))
        return delimiter, position

    everything = [cells for rows in samples.values() for _, cells in rows]
    if not everything:
        raise Invalid(f"{origin} is empty")
    rows = max(samples.values(), key=_evenness)
    header = max((cells for _, cells in rows), key=_filled_width)
    if _filled_width(header) < 2:
        raise Invalid(f"{origin} has one column; part them by commas, semicolons, tabs or bars")
    advice = did_you_mean(target, filter(None, header))
    if any(re.fullmatch(r"[-+]?\d*[.,]?\d+", cell) for cell in header):
        advice = "; the file needs a header row that names its columns"
    raise Invalid(f"spec.data.target: {origin} has no column {_quoted(target)}{advice}")


def _evenness(rows: list[tuple[tuple[int, int], list[str]]]) -> int:
    """How many rows have the commonest width above one."""
    widths = [len(cells) for _, cells in rows if len(cells) > 1]
    return max(map(widths.count, widths), default=0)


def _sample(lines: list[str], delimiter: str) -> list[tuple[tuple[int, int], list[str]]]:
    """The first rows, read leniently, as a title need not be proper CSV."""
    rows = []
    with suppress(Invalid):
        records = _records(lines, delimiter, (1, 1), "", strict=False)
        for record in islice(records, _SAMPLE_ROWS):
            rows.append(record)
    return rows


def _records(
    lines: list[str], delimiter: str, start: tuple[int, int], origin: str, strict: bool = True
) -> Iterator[tuple[tuple[int, int], list[str]]]:
    """The rows that are not blank, each with its row and line."""
    row, line = start
    reader = csv.reader(
        islice(lines, line - 1, None), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    try:
        for record in reader:
            is_tidy = _VISIBLE_ASCII.fullmatch("".join(record))
            # Interned, as a large table repeats most of its cells.
            cells = list(map(sys.intern, record if is_tidy else map(tidy, record)))
            if any(cells):
                yield (row, line), cells
            row, line = row + 1, start[1] + reader.line_num
    except csv.Error as error:
        cause = f"a quotation mark is out of place or never closed ({error})"
        raise Invalid(f"{origin}, {_row(row, line)}: {cause}") from None


def _refuse_summary(sheet: Sheet) -> None:
    """A row of totals would pass for a sample with a category of its own."""
    for column, cells in enumerate(sheet.columns):
        if _SUMMARY.fullmatch(cells[-1]) and cells.count(cells[-1]) == 1:
            raise sheet.fault(column, cells[-1], "marks a row that sums up the others; delete it")
