"""Predictions as a pandas data frame."""

import os
import warnings
from contextlib import suppress
from typing import TYPE_CHECKING

import pyarrow as pa

from .rows import PREDICTION, Predictor

if TYPE_CHECKING:
    import pandas


def predict_frame(
    predictor: Predictor, rows: "pandas.DataFrame | str | os.PathLike[str]"
) -> "pandas.DataFrame":
    """A data frame keeps its index. What the encoder remarks on becomes a UserWarning."""
    import pandas

    if isinstance(rows, str | os.PathLike):
        predictions, index = predictor.predict(rows), None
    elif isinstance(rows, pandas.DataFrame):
        columns = [_as_arrow(column) for _, column in rows.items()]
        predictions = predictor.predict(pa.table(columns, list(map(str, rows.columns))))
        index = rows.index
    else:
        raise TypeError(f"expected a data frame or a file's path, not {type(rows).__name__}")
    for warning in predictions.warnings:
        warnings.warn(warning, stacklevel=3)
    frame = predictions.table.to_pandas()
    # pandas reads such a column as booleans, which would equal none of the texts.
    if sorted(map(str.lower, predictor.names.get("classes", []))) == ["false", "true"]:
        frame[PREDICTION] = frame[PREDICTION].str.lower().map({"false": False, "true": True})
    return frame if index is None else frame.set_axis(index)


def _as_arrow(column: "pandas.Series") -> pa.Array:
    with suppress(pa.ArrowException, OverflowError):
        array = pa.array(column, from_pandas=True)
        values = array.dictionary if pa.types.is_dictionary(array.type) else array
        if getattr(values.type, "extension_name", "") != "pandas.interval":
            return array
    # It mixes types or holds the bins of `pandas.cut`, so it is read as a file's cells.
    return pa.array(column.map(str, na_action="ignore").astype("string"), from_pandas=True)
