"""Which task the targets stand for, and their encoding for it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nasop.api.data import Data, Task
from nasop.api.errors import SpecError, did_you_mean, show
from nasop_trial.data.arrays import as_float32
from nasop_trial.data.source import Part
from nasop_trial.errors import Invalid

_FEW = 20


@dataclass(frozen=True)
class Coding:
    task: Task
    outputs: int
    classes: list[str]  # the label that each output stands for; none in regression

    def encode(self, part: Part) -> NDArray[Any]:
        if self.task == "language":
            return part.targets
        if self.task == "regression":
            values = _columns(part)
            if values.dtype.kind == "U":
                cause = f"{show(values[0, 0])} is text, and regression needs numbers"
                raise Invalid(f"{part.origin}, {part.locate(0)}: {cause}")
            if values.shape[1] != self.outputs:
                counts = f"{values.shape[1]} target columns, but training has {self.outputs}"
                raise Invalid(f"{part.origin} has {counts}")
            return as_float32(values, part.origin, "target")
        labels, inverse = _distinct_labels(part)
        numbers = {label: number for number, label in enumerate(self.classes)}
        for index, label in enumerate(labels):
            if label not in numbers:
                sample = int(np.argmax(inverse == index))
                hint = did_you_mean(label, numbers) if len(numbers) <= _FEW else ""
                cause = f"the label {show(label)} is not one of the {self.outputs} classes{hint}"
                raise Invalid(f"{part.origin}, {part.locate(sample)}: {cause}")
        return np.array([numbers[label] for label in labels], dtype=np.int64)[inverse]


def choose_coding(train: Part, data: Data, classes: int | None) -> Coding:
    """`classes` is their number, if the labels are known to count from 0."""
    if classes and data.tokens:
        return Coding("language", classes, [])
    if classes:
        return Coding("classification", classes, list(map(str, range(classes))))
    if not data.text and (data.task or _infer_task(train, data)) == "regression":
        return Coding("regression", _columns(train).shape[1], [])
    labels = _distinct_labels(train)[0]
    if len(labels) < 2:
        raise Invalid(f"{train.origin}: every label is {show(labels[0])}; a classifier needs two")
    return Coding("classification", len(labels), labels)


def _infer_task(train: Part, data: Data) -> Task:
    values = _columns(train)
    if train.labels or values.dtype.kind == "U":
        return "classification"
    if values.shape[1] > 1:
        if _is_one_hot(values):
            raise _in_doubt(train, "one-hot rows")
        return "regression"
    if (values % 1 != 0).any() or data.outputs == 1:
        return "regression"
    distinct = np.unique(values)
    count, low, high = len(distinct), int(distinct[0]), int(distinct[-1])
    is_run = low in (0, 1) and high - low + 1 == count
    if data.outputs or count <= 2:
        return "classification"
    if count > len(values) / 2 and not is_run:
        return "regression"
    if (is_run and count <= _FEW) or (
        train.inputs.ndim == 4 and low in (0, 1) and high < 2 * count
    ):
        return "classification"
    if count > _FEW and (low not in (0, 1) or high >= 2 * count):
        return "regression"
    raise _in_doubt(train, f"{count} different whole numbers from {low} to {high}")


def _in_doubt(train: Part, what: str) -> SpecError:
    cause = f"the targets of {train.origin} are {what}, so set it to classification or regression"
    return SpecError("spec.data.task", f"is needed: {cause}")


def _columns(part: Part) -> NDArray[Any]:
    values = part.targets
    if values.dtype.kind not in "biufSU" or values.ndim > 2 or not values.size:
        raise Invalid(
            f"{part.origin}: the targets must be a label or a row of numbers for each sample,"
            f" not {values.dtype} of the shape {list(values.shape)}"
        )
    if values.dtype.kind == "f":
        as_float32(values, part.origin, "target")  # for its check
    elif values.dtype.kind == "S":
        values = np.char.decode(values, errors="backslashreplace")
    elif values.dtype.kind == "b":
        values = values.astype(np.uint8)
    return values.reshape(len(values), -1)


def _distinct_labels(part: Part) -> tuple[list[str], NDArray[np.intp]]:
    """In order, and each sample's place among them."""
    found, inverse = np.unique(part.labels or _labels(part), return_inverse=True)
    return list(map(_spelt, found.tolist())), inverse[part.targets] if part.labels else inverse


def _labels(part: Part) -> NDArray[Any]:
    values = _columns(part)
    if values.shape[1] > 1:
        if values.dtype.kind == "U" or not _is_one_hot(values):
            cause = f"needs one label for each sample, not {values.shape[1]}"
            raise Invalid(f"{part.origin}: classification {cause}")
        return np.asarray(values.argmax(axis=1))
    if values.dtype.kind == "f" and (broken := np.flatnonzero(values % 1)).size:
        cause = f"{values[broken[0], 0]} is no class label, as it is not a whole number"
        raise Invalid(f"{part.origin}, {part.locate(broken[0])}: {cause}")
    return values[:, 0]


def _is_one_hot(values: NDArray[Any]) -> bool:
    return bool(np.isin(values, (0, 1)).all() and (values.sum(axis=1) == 1).all())


def _spelt(label: str | int | float) -> str:
    return label if isinstance(label, str) else str(int(label))
