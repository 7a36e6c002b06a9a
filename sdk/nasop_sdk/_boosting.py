"""What the callbacks for boosted trees share: which rounds are steps, and the rounds' scores."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from nasop_sdk._training import Training

_HISTORY_FILE = "history.json"


def check_interval(every: int | None) -> None:
    if every is not None and (type(every) is not int or every < 1):
        raise ValueError(f"every must be a whole number of rounds above 0, not {every!r}")


class Rounds:
    """A step's number is its count of rounds."""

    def __init__(self, training: Training, every: int | None) -> None:
        self._training, self._every = training, every
        self.restored = restored = training.trial.restored
        # For each round, its scores as [dataset, metric, value, ...]. Early stopping is told them
        # again after resuming.
        self.history: list[list[Any]] = (
            json.loads((restored / _HISTORY_FILE).read_text()) if restored else []
        )

    @property
    def is_due(self) -> bool:
        """A save takes longer as the model grows, so by default they get rarer.

        The clock has no say, since a scheduler compares trials at the same rounds.
        """
        done = len(self.history)
        return done % (self._every or max(10, 10 ** (len(str(done // 2)) - 1))) == 0

    def report(
        self, save: Callable[[Path], object], is_last: bool = False, kept: int | None = None
    ) -> bool:
        """Whether to train on. `kept` counts the saved rounds, if early stopping drops some."""
        training, history = self._training, self.history[:kept]
        if len(self.history) <= training.trial.step:
            return False
        if not history[-1]:
            raise ValueError("nasop's callback reports evaluations: give training a validation set")
        metrics = {f"{dataset}/{metric}": value for dataset, metric, value, *_ in history[-1]}
        with training.trial._stop.deferred():
            if training.draft:
                save(training.draft)
                (training.draft / _HISTORY_FILE).write_text(json.dumps(history))
            return training.report({**metrics, "rounds": len(history)}, is_last, len(self.history))
