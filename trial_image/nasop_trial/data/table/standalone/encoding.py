"""From raw rows to a trained model's inputs."""

import gzip
import os
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .errors import TableError
from .features import compact, expand, is_numeric, refuse_missing, remarks
from .files import read_sheet, sheet_of
from .numbers import check_numbers, read_numbers
from .sheet import Sheet
from .tokens import load_tokenizer, tokenize


class Encoded(NamedTuple):
    inputs: NDArray[Any]
    rows: NDArray[np.int64]  # where each lies in the file, as a spreadsheet counts
    warnings: list[str]
    body: range  # all rows below the header, also those that are no samples


def encode_table(
    table: str | os.PathLike[str] | bytes | pa.Table,
    names: Mapping[str, Any],
    origin: str | None = None,
) -> Encoded:
    """An input for each row of a CSV or Parquet file, of its bytes, or of an Arrow table.

    `names` is what the checkpoint records, and `origin` what messages call the table.
    Raises TableError, and OSError for a path.
    """
    warnings: list[str] = []
    features = names.get("features") or [{"name": names["text"]}]
    if isinstance(table, str | os.PathLike):
        table, origin = Path(table).read_bytes(), origin or str(table)
    origin = origin or "the table"
    if isinstance(table, bytes):
        sheet = read_sheet(
            _unpacked(table, origin),
            origin,
            features[0]["name"],
            "",
            warnings.append,
            holds_texts="features" not in names,
            least_columns=min(2, len(features)),
        )
    else:
        sheet = sheet_of(table, origin)
    if not len(sheet):
        raise TableError(f"{origin} has no rows")
    if "features" not in names:
        texts = sheet.columns[sheet.find(names["text"])].text.to_pylist()
        inputs = tokenize(load_tokenizer(names["tokenizer"]), texts)
        return Encoded(inputs, sheet.places.rows, warnings, sheet.body)
    refuse_summary(sheet, names)
    values = compact(sheet, features, numbers_of(sheet, names)[0])
    for feature in (each for each in features if not each.keys() & {"fill", "categories"}):
        advice = "fill it in, as this model has no value to put there"
        refuse_missing(sheet, sheet.find(feature["name"]), advice)
    warnings += remarks(sheet, features)
    return Encoded(expand(features, values), sheet.places.rows, warnings, sheet.body)


def refuse_summary(sheet: Sheet, names: Mapping[str, Any]) -> None:
    """In a table that is read like the training file, and may end on any of its categories."""
    known = {sheet.find(each["name"]): each.get("categories", ()) for each in names["features"]}
    target = {name.casefold() for name in names.get("targets", ())}
    labels = (at for at, name in enumerate(sheet.header) if name.casefold() in target)
    sheet.refuse_summary(known | {at: sheet.columns[at].counts for at in labels})


def numbers_of(
    sheet: Sheet, names: Mapping[str, Any], targets: Sequence[int] = ()
) -> tuple[dict[int, NDArray[np.float64]], str | None]:
    """The numeric features and the `targets` by column, and the decimal mark that they show."""
    columns = [*(sheet.find(f["name"]) for f in names["features"] if is_numeric(f)), *targets]
    for column in columns:
        check_numbers(sheet, column)
    decimal = names.get("decimal", {})
    shows_no_delimiter = sheet.delimiter and len(sheet.header) == 1
    is_alike = shows_no_delimiter or decimal.get("delimiter") == sheet.delimiter
    seen = decimal.get("seen") if is_alike else None
    return read_numbers(sheet, columns, decimal.get("stated"), seen)


def _unpacked(content: bytes, origin: str) -> bytes:
    try:
        return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except (OSError, EOFError, zlib.error) as error:
        raise TableError(f"{origin} is truncated or damaged: {error}") from None
