"""From a table's rows to a row of predictions for each, in the user's labels and units."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nasop.records.spreadsheet import to_csv
from nasop_trial.data import TableError, encode_table

PREDICTION = "prediction"
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_ROWS_AT_ONCE, _TEXTS_AT_ONCE = 4096, 32


@dataclass(frozen=True)
class Predictions:
    table: pa.Table
    warnings: list[str]

    def csv(self) -> str:
        # Through text, or a float32's 0.9 would be written as 0.8999999761581421.
        columns = [
            each.cast(pa.string()).cast(pa.float64()) if each.type == pa.float32() else each
            for each in self.table.columns
        ]
        batches = pa.table(columns, self.table.column_names).to_batches(_ROWS_AT_ONCE)
        rows = (row for batch in batches for row in batch.to_pylist())
        return to_csv(self.table.column_names, rows)


@dataclass(frozen=True)
class Predictor:
    network: Callable[[NDArray[Any]], NDArray[np.float32]]  # gives logits, or the targets
    names: Mapping[str, Any]  # as a checkpoint records them

    def predict(self, table: str | os.PathLike[str] | pa.Table) -> Predictions:
        """Raises TableError, and OSError for a path."""
        origin = "the table" if isinstance(table, pa.Table) else os.fspath(table)
        encoded = encode_table(table, self.names, origin)
        size = _ROWS_AT_ONCE if "features" in self.names else _TEXTS_AT_ONCE
        starts = range(0, len(encoded.inputs), size)
        outputs = np.concatenate([self.network(encoded.inputs[at : at + size]) for at in starts])
        for row in encoded.rows[~np.isfinite(outputs).all(axis=1)][:1]:
            cause = "the model's output is not finite; is one of the row's values far too large?"
            raise TableError(f"{origin}, row {row}: {cause}")

        # A row that is no sample keeps its place, so that none below it moves up.
        samples = np.full(len(encoded.body), -1)
        samples[encoded.rows - encoded.body.start] = np.arange(len(outputs))
        warnings = list(encoded.warnings)
        if (gaps := np.flatnonzero(samples < 0)).size:
            warnings.append(
                f"{origin}: rows that are blank or repeat the header have an empty prediction:"
                f" {gaps.size:,}, starting with row {encoded.body[gaps[0]]}."
            )
        columns = self._columns(outputs)
        return Predictions(pa.table(columns).take(pa.array(samples, mask=samples < 0)), warnings)

    def _columns(self, outputs: NDArray[np.float32]) -> dict[str, Any]:
        if not (classes := self.names.get("labels") or self.names.get("classes")):
            if len(targets := self.names["targets"]) == 1:
                return {PREDICTION: outputs[:, 0]}
            return {f"{PREDICTION}_{name}": outputs[:, at] for at, name in enumerate(targets)}
        # A checkpoint holds all labels as text, and -1 as text would be guarded like a formula.
        are_numbers = all(map(_WHOLE_NUMBER.fullmatch, classes))
        labels = pa.array(map(int, classes) if are_numbers else classes)
        shares = np.exp(outputs - outputs.max(axis=1, keepdims=True))
        shares /= shares.sum(axis=1, keepdims=True)
        probabilities = {f"probability_{name}": shares[:, at] for at, name in enumerate(classes)}
        return {PREDICTION: labels.take(outputs.argmax(axis=1))} | probabilities
