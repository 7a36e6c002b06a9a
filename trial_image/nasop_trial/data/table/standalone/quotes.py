"""Quotation marks in a CSV file. Arrow would take a stray one, and misread the rows after it."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .errors import TableError, row_name
from .header import Row, lines_of

LINE_BREAK = "\r\n|\r|\n"
_QUOTED = '"[^"]*(?:""[^"]*)*"'


def means_its_quotes(content: bytes) -> bool:
    """Whether the quotation marks in these tab-separated rows are text, as is usual for texts."""
    if b'"' not in content:
        return False
    rows = [line.rstrip("\r\n").split("\t") for line in lines_of(content) if line.strip()]
    opened = (cell for row in rows for cell in row if cell.startswith('"'))
    is_stray = not all(re.fullmatch(_QUOTED, cell) for cell in opened)
    return is_stray and len({*map(len, rows)}) == 1


def properly_quoted(content: bytes, delimiter: str, origin: str, header: Row) -> bytes:
    """Without the spaces before a cell, behind which Arrow would not see a quotation mark."""
    ends = rf"\x{ord(delimiter):02x}\r\n"
    if delimiter != " " and (b'"' not in content or _is_proper(content, ends)):
        return content
    inner_breaks = 0

    def mended(found: re.Match[bytes]) -> bytes:
        nonlocal inner_breaks
        if found["stray"]:
            breaks = _count_breaks(content[: found.start()])
            rows = breaks - inner_breaks
            where = row_name(header.number + rows, header.line + breaks)
            raise TableError(f"{origin}, {where}: a quotation mark is out of place or never closed")
        inner_breaks += _count_breaks(found[0])
        return found["cell"] or b""

    cell = rf'(?<![^{ends}])(?: *(?P<cell>{_QUOTED})(?![^{ends}])| *(?P<stray>")| +)'
    return re.sub(cell.encode(), mended, content)


def _is_proper(content: bytes, ends: str) -> bool:
    cell = f'(?:{_QUOTED}| *(?:[^" {ends}][^{ends}]*)?)'
    buffers = [None, pa.py_buffer(np.array([0, len(content)], np.int64)), pa.py_buffer(content)]
    whole = pa.Array.from_buffers(pa.large_binary(), 1, buffers)
    return bool(pc.match_substring_regex(whole, f"^(?:{cell}[{ends}])*{cell}$")[0].as_py())


def _count_breaks(text: bytes) -> int:
    return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")
