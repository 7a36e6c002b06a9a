"""What metrics and losses need to know of the classes: the positive one, and their weights."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nasop.api.data import Data
from nasop.api.errors import SpecError, did_you_mean, show
from nasop_trial.data.splits import Split

_FEW = 20
# YAML turns each of these words into a boolean, unless it is in quotes.
_BOOLEANS = {"true": ("true", "yes", "y", "on"), "false": ("false", "no", "n", "off")}
_POSITIVE = ("1", "true", "yes")


def positive_class(data: Data, classes: list[str], targets: NDArray[Any]) -> int | None:
    """None unless there are two. `targets` are all of them, so that the folds agree."""
    if len(classes) != 2:
        return None
    if (given := data.positive) is not None:
        label = str(given).lower() if isinstance(given, bool) else str(given)
        return _find(label, classes, "spec.data.positive")
    usual = [number for number, label in enumerate(classes) if label.casefold() in _POSITIVE]
    return usual[0] if usual else int(2 * targets.sum() <= len(targets))


def class_weights(
    wanted: str | dict[str, float], classes: list[str], targets: NDArray[Any]
) -> NDArray[np.float32]:
    """Their mean over `targets` is 1, so they leave the learning rate's meaning alone."""
    counts, weights = np.bincount(targets, minlength=len(classes)), np.ones(len(classes))
    if isinstance(wanted, str):
        weights /= np.maximum(counts, 1)
    else:
        for label, weight in wanted.items():
            weights[_find(label, classes, "spec.training.classWeights")] = weight
    return np.asarray(weights / np.average(weights, weights=counts), np.float32)


def require_two_classes(
    data: Data, classes: list[str], targets: NDArray[Any], split: Split
) -> None:
    """Raises SpecError if a fold is validated on one class alone."""
    for fold in range(split.folds):
        if cause := _one_class(classes, targets[split.rows(fold)[1]]):
            field, where, cure = (
                ("folds", f"fold {fold + 1}", "use fewer folds")
                if data.folds
                else ("validation", "the validation set", "hold out more samples")
            )
            cure += "" if data.stratify or data.time else ", or set data.stratify"
            raise SpecError(f"spec.data.{field}", f"{where} {cause}; {cure}")


def require_two_test_classes(classes: list[str], targets: NDArray[Any]) -> None:
    if cause := _one_class(classes, targets):
        raise SpecError("spec.data.test", f"the test set {cause}")


def _one_class(classes: list[str], targets: NDArray[Any]) -> str | None:
    if (targets != targets[0]).any():
        return None
    metrics = "ROC AUC, average precision, F1 and balanced accuracy"
    return f"has only the class {show(classes[targets[0]])}, and {metrics} need two"


def _find(label: str, classes: list[str], field: str) -> int:
    if label in classes:
        return classes.index(label)
    if label.isdecimal() and (number := str(int(float(label)))) in classes:
        return classes.index(number)  # a table's 007 is the class 7
    alike = [n for n, name in enumerate(classes) if name.casefold() in _BOOLEANS.get(label, ())]
    if len(alike) == 1:
        return alike[0]
    hint = did_you_mean(label, classes) if len(classes) <= _FEW else ""
    raise SpecError(field, f"{show(label)} is not one of the {len(classes)} classes{hint}")
