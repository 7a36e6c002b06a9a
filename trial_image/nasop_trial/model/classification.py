"""A classifier's metrics that are no means over samples, and so need all its outputs at once."""

import numpy as np
from torch import Tensor


def class_metrics(logits: Tensor, targets: Tensor, positive: int | None) -> dict[str, float]:
    """Of the `positive` class, or else the mean over the classes that occur, each against the rest.

    At least two must occur.
    """
    from sklearn import metrics  # which takes a second

    # In float32, the probabilities of confident outputs would all round to 1, and tie.
    probabilities, truth = logits.cpu().double().softmax(1).numpy(), targets.cpu().numpy()
    predicted, present = probabilities.argmax(1), np.unique(truth)
    scored = present if positive is None else [positive]
    against_rest = [(truth == each, probabilities[:, each]) for each in scored]
    found = {
        "roc_auc": np.mean([metrics.roc_auc_score(*pair) for pair in against_rest]),
        "average_precision": np.mean([metrics.average_precision_score(*p) for p in against_rest]),
        "f1": metrics.f1_score(
            truth, predicted, labels=None if positive is None else scored, average="macro"
        ),
        # balanced_accuracy_score is this, but warns when a class that is absent is predicted.
        "balanced_accuracy": metrics.recall_score(
            truth, predicted, labels=present, average="macro"
        ),
    }
    return {name: float(value) for name, value in found.items()}
