"""Predicts from a table's raw rows with the ONNX file in this folder.

    python predict.py FILE [--to OUT.csv]

It needs numpy, pyarrow and onnxruntime. `predict` also needs pandas.
"""

import argparse
import functools
import json
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import onnxruntime

from nasop_trial.prediction.frames import predict_frame
from nasop_trial.prediction.rows import Predictor

if TYPE_CHECKING:
    import pandas

FOLDER = Path(__file__).resolve().parent


def predict(rows: "pandas.DataFrame | str | os.PathLike[str]") -> "pandas.DataFrame":
    """A row of predictions for each row of a data frame, or of a CSV or Parquet file."""
    return predict_frame(_predictor(), rows)


@functools.cache
def _predictor() -> Predictor:
    session = onnxruntime.InferenceSession(
        FOLDER / "model.onnx", providers=["CPUExecutionProvider"]
    )
    names = json.loads((FOLDER / "model.json").read_bytes())["names"]
    return Predictor(lambda inputs: session.run(None, {"input": inputs})[0], names)


def main() -> None:
    parser = argparse.ArgumentParser(description="Write a prediction for each row, as CSV.")
    parser.add_argument("file", type=Path, help="a CSV or Parquet file")
    parser.add_argument("--to", type=Path, help="the default is standard output")
    given = parser.parse_args()
    try:
        if given.to and given.to.exists() and given.to.samefile(given.file):
            raise ValueError(f"--to would overwrite {given.file}; name another file")
        predictions = _predictor().predict(given.file)
        write = given.to.write_bytes if given.to else sys.stdout.buffer.write
        write(predictions.csv().encode())
    except (OSError, ValueError) as error:
        parser.exit(2, f"error: {error}\n")
    for warning in predictions.warnings:
        print(f"Warning: {warning}", file=sys.stderr)


if __name__ == "__main__":
    main()
