"""A table's header and cells, and where in its file each row lies."""

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from .cells import Cells
from .errors import TableError, column_hint, quoted, row_name
from .header import matches

_SUMMARY = re.compile(
    r"((grand |sub-?)?totals?|sum|summe|gesamt(summe)?|totaa?le?|average|mean) ?:?", re.IGNORECASE
)


@dataclass(frozen=True)
class Places:
    """Each sample's row as a spreadsheet counts, and its line."""

    rows: NDArray[np.int64]
    lines: NDArray[np.int64]

    def locate(self, column: str, sample: int) -> str:
        return f"{row_name(self.rows[sample], self.lines[sample])}, column {column}"


@dataclass(frozen=True)
class Sheet:
    origin: str
    delimiter: str | None  # None if the columns have types, as in Parquet
    header: list[str]
    columns: list[Cells]
    places: Places
    body: range  # all rows below the header, also those that are no samples

    def __len__(self) -> int:
        return len(self.places.rows)

    def filtered(self, kept: NDArray[np.bool_]) -> "Sheet":
        places = Places(self.places.rows[kept], self.places.lines[kept])
        return replace(self, columns=[c.filtered(kept) for c in self.columns], places=places)

    def find(self, name: str, field: str = "") -> int:
        found = matches(self.header, name)
        if len(found) == 1:
            return found[0]
        if found:
            columns = f"columns {found[0] + 1} and {found[1] + 1}"
            raise TableError(f"{self.origin}: {columns} are both called {quoted(name)}")
        cause = f"{self.origin} has no column {quoted(name)}{column_hint(name, self.header)}"
        raise TableError(f"{field}: {cause}" if field else cause)

    def title(self, column: int) -> str:
        return quoted(name) if (name := self.header[column]) else str(column + 1)

    def locate(self, column: int, cell: str) -> str:
        """The first cell of `column` that holds `cell`."""
        return self.places.locate(self.title(column), self.columns[column].index(cell))

    def fault(self, column: int, cell: str, cause: str) -> TableError:
        what = quoted(cell) if cell else "the cell"
        return TableError(f"{self.origin}, {self.locate(column, cell)}: {what} {cause}")

    def refuse_summary(self, categories: Mapping[int, Container[str]]) -> None:
        """A row of totals would pass for a sample. A known category may be such a word, though."""
        for column, cells in enumerate(self.columns if self.delimiter else []):
            last = cells[-1]
            is_word = _SUMMARY.fullmatch(last) and last not in categories.get(column, ())
            if is_word and cells.counts[last] == 1:
                raise self.fault(column, last, "marks a row that sums up the others; delete it")
