"""A table's faults, and how messages name its parts."""

import difflib
import json
from collections.abc import Iterable


class TableError(ValueError):
    """A table that cannot be read, or that could be misread."""


def quoted(cell: str) -> str:
    """On one line, and short."""
    short = cell if len(cell) < 80 else f"{cell[:76]}..."
    return f'"{short}"' if short.isprintable() else json.dumps(short)


def row_name(row: int, line: int) -> str:
    return f"row {row}" if row == line else f"row {row} (line {line})"


def column_hint(name: str, header: Iterable[str]) -> str:
    """The tail of a message about a column that is not there."""
    by_lower = {cell.lower(): cell for cell in header if cell}
    if near := difflib.get_close_matches(name.lower(), by_lower, 1):
        return f"; did you mean {quoted(by_lower[near[0]])}?"
    return f"; expected one of {', '.join(sorted(by_lower.values()))}"


def listed(items: list[str], most: int = 4) -> str:
    rest = len(items) - most
    return ", ".join(items[:most]) + (f" and {rest:,} more" if rest > 0 else "")
