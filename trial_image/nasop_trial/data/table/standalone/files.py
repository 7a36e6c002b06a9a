"""Reads a CSV or Parquet file with Arrow, and drops the rows that are no samples."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pyarrow import csv

from .cells import Cells, contains, tidied, tidy
from .errors import TableError, row_name
from .header import filled_width, find_header, lines_of
from .quotes import LINE_BREAK, means_its_quotes, properly_quoted
from .sheet import Places, Sheet
from .text import as_utf8
from .threads import in_threads

_BLOCK_BYTES, _LONGEST_ROW = 1 << 20, 1 << 26
_TAIL_BYTES = 1 << 16  # in which empty lines at the end are counted
_STAND_IN = "\x01"  # for a delimiter beyond ASCII, which Arrow does not take


class _Rows(NamedTuple):
    """Those of one width."""

    indexes: NDArray[np.int64]  # from 0 for the header
    columns: list[pa.ChunkedArray]


def read_sheet(
    content: bytes,
    origin: str,
    name: str,
    field: str,
    say: Callable[[str], None],
    *,
    holds_texts: bool = False,
    least_columns: int = 2,
) -> Sheet:
    """The header is the row that has `name`, which the manifest gives in `field`."""
    if content.startswith(b"PAR1") and b"\0" in content:
        return _read_parquet(content, origin)
    content = as_utf8(content, origin, say)
    delimiter, first = find_header(content, origin, name, field, least_columns)
    content = content[len("".join(islice(lines_of(content), first.line - 1)).encode()) :]
    mark = delimiter if delimiter.isascii() else _STAND_IN
    if mark != delimiter:
        content = content.replace(delimiter.encode(), mark.encode())
    quote = None if holds_texts and mark == "\t" and means_its_quotes(content) else '"'
    if quote:
        content = properly_quoted(content, mark, origin, first)
    try:
        groups = _parse(content, len(first.cells), mark, quote)
    except pa.ArrowInvalid as error:
        raise TableError(f"{origin} cannot be read as CSV: {error}") from None
    tail = content[-_TAIL_BYTES:]
    empty_lines = len(tail[len(tail.rstrip(b"\r\n")) :].splitlines()[1:])
    lines = first.line + _line_offsets(groups, has_quotes=b'"' in content)
    del content
    for _, columns in groups:
        if mark != delimiter:
            columns[:] = (pc.replace_substring(column, mark, delimiter) for column in columns)
        columns[:] = in_threads(tidied, columns)
    places = Places(first.number + np.arange(len(lines)), lines)
    body = range(first.number + 1, first.number + len(lines) - empty_lines)
    return _assemble(groups, origin, delimiter, places, body)


def sheet_of(table: pa.Table, origin: str) -> Sheet:
    # pandas stores an index that has no name as such a column.
    kept = [n for n in table.column_names if not re.fullmatch(r"__index_level_\d+__", n)]
    named = [(n, c) for n, c in zip(table.column_names, table.columns, strict=True) if n in kept]
    columns = [Cells(column, f'{origin}: the column "{name}"') for name, column in named]
    rows = np.arange(1, len(table) + 1)
    return Sheet(
        origin, None, list(map(tidy, kept)), columns, Places(rows, rows), range(1, len(table) + 1)
    )


def _read_parquet(content: bytes, origin: str) -> Sheet:
    from pyarrow import parquet  # slow to import

    try:
        table = parquet.ParquetFile(pa.BufferReader(content)).read()
    except (pa.ArrowException, OSError) as error:
        raise TableError(f"{origin} is truncated or damaged: {error}") from None
    if not len(table):
        raise TableError(f"{origin} has no rows")
    return sheet_of(table, origin)


def _parse(content: bytes, width: int, delimiter: str, quote: str | None) -> list[_Rows]:
    """Arrow takes rows of one width, so those of each other width are parsed on their own."""
    others: dict[int, dict[int, str]] = defaultdict(dict)

    def set_aside(row: Any) -> str:
        others[row.actual_columns][row.number - 1] = row.text
        return "skip"

    def columns_of(text: bytes, count: int, is_quick: bool = False) -> list[pa.ChunkedArray]:
        names = list(map(str, range(count)))
        table = csv.read_csv(
            pa.BufferReader(text),
            # Threads would lose the numbers of the rows that are set aside.
            csv.ReadOptions(
                use_threads=is_quick,
                block_size=_BLOCK_BYTES if is_quick else _LONGEST_ROW,
                column_names=names,
            ),
            csv.ParseOptions(
                delimiter=delimiter,
                quote_char=quote or False,
                newlines_in_values=b'"' in text,
                ignore_empty_lines=False,
                invalid_row_handler=None if is_quick else set_aside,
            ),
            csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )
        return list(table.columns)

    try:
        usual = columns_of(content, width, is_quick=True)
    except pa.ArrowInvalid:  # a row has another width, or is longer than a block
        usual = columns_of(content, width)
    groups = [
        _Rows(np.array([*rows]), columns_of("\n".join([*rows.values(), ""]).encode(), count))
        for count, rows in others.items()
    ]
    aside = [index for rows in others.values() for index in rows]
    return [_Rows(np.delete(np.arange(len(usual[0]) + len(aside)), aside), usual), *groups]


def _line_offsets(groups: list[_Rows], has_quotes: bool) -> NDArray[np.int64]:
    spans = np.ones(sum(len(group.indexes) for group in groups), np.int64)
    for indexes, columns in groups if has_quotes else []:
        for column in (c for c in columns if contains(c, "\n") or contains(c, "\r")):
            spans[indexes] += np.asarray(pc.count_substring_regex(column, LINE_BREAK))
    return np.cumsum(spans) - spans


def _assemble(
    groups: list[_Rows], origin: str, delimiter: str, places: Places, body: range
) -> Sheet:
    top = next(columns for indexes, columns in groups if 0 in indexes[:1])
    header = [column[0].as_py() for column in top]
    width = filled_width(header)
    header, samples, misfits = header[:width], [], []
    for indexes, columns in groups:
        is_short = len(columns) < width
        for at in np.flatnonzero(~_equal(columns if is_short else columns[width:], len(indexes)))[
            :1
        ]:
            cells = [column[int(at)].as_py() for column in columns]
            misfits.append((indexes[at], len(cells) if is_short else filled_width(cells)))
        if not is_short:
            # Files that were joined repeat the header.
            columns, count = columns[:width], len(indexes)
            kept = ~(_equal(columns, count) | _equal(columns, count, header))
            samples.append(_Rows(indexes[kept], [_filtered(column, kept) for column in columns]))
    if misfits:
        index, count = min(misfits)
        hint = f'; is a "{delimiter}" in a value not quoted?' if count > width else ""
        cause = f"it has {count} cell{'s' * (count > 1)}, but the header names {width} columns"
        where = row_name(places.rows[index], places.lines[index])
        raise TableError(f"{origin}, {where}: {cause}{hint}")
    if not (samples := [group for group in samples if len(group.indexes)]):
        raise TableError(f"{origin} has no rows below its header")
    indexes, columns = samples[0] if len(samples) == 1 else _merged(samples)
    places = Places(places.rows[indexes], places.lines[indexes])
    return Sheet(origin, delimiter, header, list(map(Cells, columns)), places, body)


def _equal(
    columns: list[pa.ChunkedArray], count: int, cells: Sequence[str] | None = None
) -> NDArray[np.bool_]:
    """Which of the `count` rows have these cells, or else are blank."""
    found = np.ones(count, bool)
    for column, cell in zip(columns, cells or [""] * len(columns), strict=True):
        if not len(left := np.flatnonzero(found)):
            break
        span = slice(int(left[0]), int(left[-1]) + 1)
        found[span] &= np.asarray(pc.equal(column[span], cell))
    return found


def _filtered(column: pa.ChunkedArray, kept: NDArray[np.bool_]) -> pa.ChunkedArray:
    """Without a copy, if only the header goes."""
    return column[1:] if not kept[:1].any() and kept[1:].all() else column.filter(kept)


def _merged(groups: list[_Rows]) -> _Rows:
    indexes = np.concatenate([group.indexes for group in groups])
    order = np.argsort(indexes)
    parts = zip(*(group.columns for group in groups), strict=True)
    columns = [pa.chunked_array([c for part in each for c in part.chunks]) for each in parts]
    return _Rows(indexes[order], [column.take(order) for column in columns])
