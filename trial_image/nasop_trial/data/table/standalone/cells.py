"""One column of a table. Arrow works on all its cells, and Python only on the different ones."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from .errors import TableError
from .threads import by_rows

LARGEST = float(np.finfo(np.float32).max)
FORMULA_ERROR = "#(N/A|[A-Z/0]+[!?]|#+)"
# In the syntax that Python and Arrow share.
_MISSING = (
    f"^(|[-?.\u2013\u2014]+|(?i:n/?a|nan|null|none|[-+]?inf(inity)?)|NaT|<NA>|#NV|{FORMULA_ERROR})$"
)
_TICKS_A_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u2060\ufeff"))

is_missing = re.compile(_MISSING).match


def tidy(cell: str) -> str:
    """Without the differences that nobody can see."""
    if not cell.isascii():
        cell = unicodedata.normalize("NFC", cell).translate(_INVISIBLE)
    return " ".join(cell.split())


def tidied(text: pa.ChunkedArray) -> pa.ChunkedArray:
    if _is_visible_ascii(text) or _is_visible_ascii(text := pc.ascii_trim_whitespace(text)):
        return text
    distinct = pc.unique(text)
    odd = distinct.filter(pc.match_substring_regex(distinct, "[^ -~]|  "))
    if not len(odd):
        return text
    mended = pa.array(list(map(tidy, odd.to_pylist())), pa.string())
    return pc.coalesce(pc.take(mended, pc.index_in(text, odd)), text)


def contains(text: pa.ChunkedArray, character: str) -> bool:
    """Whether any cell has this ASCII character."""
    return any(ord(character) in chunk.tobytes() for chunk in _bytes(text))


def _is_visible_ascii(text: pa.ChunkedArray) -> bool:
    return all(chunk.min() > ord(" ") and chunk.max() <= ord("~") for chunk in _bytes(text))


def _bytes(text: pa.ChunkedArray) -> Iterator[NDArray[np.uint8]]:
    """Each chunk's cells in one piece, which is far quicker to search than cell by cell."""
    for chunk in filter(len, text.chunks):
        _, offsets, data = chunk.buffers()
        ends = np.frombuffer(offsets, np.int32, chunk.offset + len(chunk) + 1)
        if (start := ends[chunk.offset]) < ends[-1]:
            yield np.frombuffer(data, np.uint8)[start : ends[-1]]


class Cells:
    """`values` are a CSV file's tidy text, or of any type if `where` names them for messages."""

    def __init__(self, values: pa.ChunkedArray, where: str = "") -> None:
        if pa.types.is_dictionary(values.type):
            values = values.cast(values.type.value_type)
        if pa.types.is_duration(values.type):  # its unit depends on who wrote it
            ticks = values.cast(pa.int64()).cast(pa.float64(), safe=False)
            values = pc.divide(ticks, _TICKS_A_SECOND[values.type.unit])
        self._values, self._where, self.is_typed = values, where, bool(where)
        checks = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal
        self.is_numeric_type = any(check(values.type) for check in checks)

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, sample: int) -> str:
        return str(self.text[int(sample)].as_py())

    def filtered(self, kept: NDArray[np.bool_]) -> "Cells":
        return Cells(self._values.filter(kept), self._where)

    def head(self, count: int) -> list[str]:
        return list(Cells(self._values[:count], self._where).text.to_pylist())

    def index(self, cell: str) -> int:
        return int(pc.index(self.text, cell).as_py())

    @cached_property
    def marks(self) -> set[str]:
        """Which of the point and the comma occur."""
        return {mark for mark in ".," if not self.is_numeric_type and contains(self.text, mark)}

    @cached_property
    def text(self) -> pa.ChunkedArray:
        """An empty cell is ""."""
        values = self._values
        if not self._where:
            return values
        try:
            if pa.types.is_floating(values.type):
                values = pc.if_else(pc.is_nan(values), None, values)
            elif pa.types.is_timestamp(values.type):
                values = values.cast(pa.timestamp(values.type.unit))  # in UTC
            return tidied(values.cast(pa.string()).fill_null(""))
        except pa.ArrowException:
            cause = "not numbers, text or dates; leave it out with spec.data.features"
            raise TableError(f"{self._where} holds {values.type}, {cause}") from None

    @cached_property
    def _dictionary(self) -> pa.DictionaryArray:
        return self.text.dictionary_encode().combine_chunks()

    @cached_property
    def codes(self) -> NDArray[np.int32]:
        """Each cell's place in `counts`."""
        return np.asarray(self._dictionary.indices)

    @property
    def distinct(self) -> pa.Array:
        return self._dictionary.dictionary

    @cached_property
    def counts(self) -> dict[str, int]:
        """Of the different cells, from the top down."""
        return dict(zip(self.distinct.to_pylist(), np.bincount(self.codes).tolist(), strict=True))

    @cached_property
    def missing(self) -> NDArray[np.bool_]:
        """Which cells stand for a missing number or date."""
        if self.plain_numbers is not None:
            return np.isnan(self.plain_numbers)
        return np.asarray(pc.match_substring_regex(self.distinct, _MISSING))[self.codes]

    @cached_property
    def plain_numbers(self) -> NDArray[np.float64] | None:
        """The quick way through the usual column; None if any cell needs a closer look.

        A missing number is NaN. A point or a comma is taken for the decimal mark.
        """
        if self.is_numeric_type:
            numbers = np.asarray(self._values.cast(pa.float64(), safe=False))
            numbers = np.where(np.isinf(numbers), np.nan, numbers)
            return None if (abs(numbers) > LARGEST).any() else numbers
        text = self.text
        if "," in self.marks:
            if "." in self.marks:
                return None
            text = pc.replace_substring(text, ",", ".")
        if (whole := _cast(text)) is not None:
            return whole
        gaps = pc.match_substring_regex(self.text, _MISSING)
        return _cast(pc.if_else(gaps, None, text))


def _cast(text: pa.ChunkedArray) -> NDArray[np.float64] | None:
    """None unless each cell is null or a finite number that a float32 holds."""
    numbers = np.empty(len(text))

    def fill(rows: slice) -> bool:
        numbers[rows] = part = np.asarray(text[rows].cast(pa.float64()))
        return bool(np.count_nonzero(abs(part) <= LARGEST) + text[rows].null_count == len(part))

    try:
        return numbers if all(by_rows(fill, len(text), 1 << 17)) else None
    except pa.ArrowInvalid:
        return None
