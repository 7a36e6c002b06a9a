"""Reports and checkpoints for XGBoost: add `NasopCallback()` to the callbacks."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from xgboost import Booster
from xgboost.callback import TrainingCallback

from nasop_sdk._boosting import Rounds, check_interval
from nasop_sdk._training import Training, announce

__all__ = ["NasopCallback"]

MODEL_FILE = "model.ubj"


class NasopCallback(TrainingCallback):  # type: ignore[misc]
    """Reports and saves at intervals of `every` rounds. Outside nasop it does nothing.

    No callback can tell XGBoost at which round to begin. So after resuming, the restored rounds
    pass again without training, and early stopping and schedules see what they saw before.
    """

    def __init__(self, every: int | None = None) -> None:
        super().__init__()
        check_interval(every)
        self.every = every
        self._is_on = announce()
        self._rounds: Rounds | None = None

    def before_training(self, model: Any) -> Any:
        if not self._is_on:
            return model
        if not isinstance(model, Booster):
            raise TypeError("nasop's callback saves one model, so it cannot go with xgboost.cv")
        if training := Training.begin():
            self._rounds = Rounds(training, self.every)
            self._model, self._log = model, {}  # type: Any, dict[str, Any]
            self._initial = model.num_boosted_rounds()  # those of `xgb_model`
            self._restored = len(self._rounds.history)
        return model

    def before_iteration(self, model: Any, epoch: int, evals_log: dict[str, Any]) -> bool:
        """Reports here, as only now is it known that the round before was not the last."""
        if not (rounds := self._rounds):
            return False
        self._log = evals_log
        if epoch == 0 and rounds.restored:
            settings = model.save_config()  # loading resets them
            model.load_model(rounds.restored / MODEL_FILE)
            model.load_config(settings)
            model.update = lambda *_, **__: None
            model.eval_set = self._restored_scores
        if epoch == self._restored:
            self._end_replay()
        if epoch > self._restored:
            self._record()
            if rounds.is_due:
                return not rounds.report(lambda folder: _save(model, folder))
        return False

    def after_training(self, model: Any) -> Any:
        if not (rounds := self._rounds):
            return model
        self._end_replay()
        self._record()
        final, kept = self._model, None
        best = int(final.attr("best_iteration") or -1)
        if best >= self._initial and _can_drop_rounds(final):
            final, kept = final[: best + 1], best + 1 - self._initial
        self._rounds = self._model = None  # an estimator is pickled with its callbacks
        rounds.report(lambda folder: _save(final, folder), is_last=True, kept=kept)
        return model

    def _restored_scores(self, evals: Any, iteration: int = 0, *_: Any, **__: Any) -> str:
        assert self._rounds
        scores = (f"{data}-{name}:{value}" for data, name, value in self._rounds.history[iteration])
        return "\t".join([f"[{iteration}]", *scores])

    def _end_replay(self) -> None:
        for name in "update", "eval_set":
            vars(self._model).pop(name, None)

    def _record(self) -> None:
        """Adds the newest round, unless it is there already."""
        assert self._rounds
        history = self._rounds.history
        logs = [(data, *each) for data, named in self._log.items() for each in named.items()]
        if not logs or len(logs[0][2]) > len(history):
            history.append([[data, name, float(values[-1])] for data, name, values in logs])


def _save(model: Any, folder: Path) -> None:
    """Without early stopping's marks, by which an estimator would predict with fewer rounds."""
    marks = {name: model.attr(name) for name in ("best_iteration", "best_score")}
    model.set_attr(**dict.fromkeys(marks))
    model.save_model(folder / MODEL_FILE)
    model.set_attr(**marks)


def _can_drop_rounds(model: Any) -> bool:
    """With dart and gblinear, later rounds change what earlier ones have learnt."""
    booster = json.loads(model.save_config())["learner"]["gradient_booster"]
    dropout = booster.get("dart_train_param", {})
    drops = float(dropout.get("rate_drop", 0)) or int(dropout.get("one_drop", 0))
    return booster["name"] == "gbtree" and not drops
