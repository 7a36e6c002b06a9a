"""Static 8-bit quantisation, and the accuracy that it costs."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
import torch
from onnxruntime import quantization

from nasop.network import INPUT
from nasop_trial.data import Dataset
from nasop_trial.export.runtime import open_session, run_session
from nasop_trial.model import Model, Sums

BATCH = 64
_QUANTISED = ["Conv", "Gemm", "MatMul", "Add", "Relu", "Concat", "MaxPool", "AveragePool"]


class _Batches(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, model: Model, inputs: Any) -> None:
        self._batches = iter(_batches(model, inputs))

    def get_next(self) -> dict[str, Any] | None:
        return next(({INPUT: batch.numpy()} for batch in self._batches), None)


def quantise(
    model: Model, source: Path, target: Path, dataset: Dataset, samples: int, spared: list[str]
) -> dict[str, Any]:
    """Calibrates on training samples, and scores both files on the validation samples."""
    calibration = dataset.train.inputs[:samples]
    logging.disable(logging.WARNING)  # it gives advice on the root logger
    try:
        # This folds each batch norm into its convolution.
        quantization.quant_pre_process(source, target, skip_symbolic_shape=True)
        quantization.quantize_static(
            target,
            target,
            _Batches(model, calibration),
            op_types_to_quantize=_QUANTISED,
            nodes_to_exclude=spared,
            per_channel=True,
            # Unsigned activations times weights of 7 bits cannot overflow on a CPU without VNNI.
            activation_type=quantization.QuantType.QUInt8,
            reduce_range=True,
        )
    finally:
        logging.disable(logging.NOTSET)
    return {
        "calibrationSamples": len(calibration),
        "validationSamples": len(dataset.validation.targets),
        "float32": _score(model, source, dataset),
        "int8": _score(model, target, dataset),
    }


def _score(model: Model, path: Path, dataset: Dataset) -> dict[str, float]:
    session, sums, samples = open_session(path), Sums(model), dataset.validation
    expected = torch.split(torch.from_numpy(samples.targets), BATCH)
    for inputs, targets in zip(_batches(model, samples.inputs), expected, strict=True):
        pair = run_session(session, inputs), targets
        sums.add(*map(model.targets, pair) if model.targets else pair)
    return sums.means(None)


def _batches(model: Model, inputs: Any) -> Any:
    kind = np.int64 if model.info.task == "language" else np.float32
    for start in range(0, len(inputs), BATCH):
        yield torch.from_numpy(inputs[start : start + BATCH].astype(kind))
