"""Reports and checkpoints for LightGBM: add `**nasop_callback()` to `train` or `fit`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import lightgbm
from lightgbm.callback import CallbackEnv, EarlyStopException

from nasop_sdk._boosting import Rounds, check_interval
from nasop_sdk._training import Training, announce

__all__ = ["nasop_callback"]

MODEL_FILE = "model.txt"
_Callback = Callable[[Any], None]


def nasop_callback(
    callbacks: Iterable[_Callback] = (), init_model: Any = None, every: int | None = None
) -> dict[str, Any]:
    """The arguments `callbacks` and `init_model`, as no callback can load a model by itself.

    It reports and saves at intervals of `every` rounds. Outside nasop it adds nothing.
    """
    check_interval(every)
    training = Training.begin() if announce() else None
    if not training:
        return {"callbacks": list(callbacks), "init_model": init_model}
    rounds = Rounds(training, every)
    ours = _Reporter(rounds, list(callbacks))
    return {
        "callbacks": [_BeforeRound(ours.before_round), ours],
        "init_model": str(rounds.restored / MODEL_FILE) if rounds.restored else init_model,
    }


class _BeforeRound:
    before_iteration = True

    def __init__(self, call: _Callback) -> None:
        self._call = call

    def __call__(self, env: Any) -> None:
        self._call(env)


class _Reporter:
    """Calls the script's callbacks as in one unbroken training.

    LightGBM itself would add all the rounds again to a restored model, and count from there.
    """

    def __init__(self, rounds: Rounds, callbacks: list[_Callback]) -> None:
        self._rounds = rounds
        callbacks.sort(key=lambda each: getattr(each, "order", -1))
        self._before = [each for each in callbacks if getattr(each, "before_iteration", False)]
        self._after = [each for each in callbacks if each not in self._before]
        self._first = 0  # the rounds of the script's own `init_model`

    def before_round(self, env: Any) -> None:
        history = self._rounds.history
        if env.iteration == env.begin_iteration:
            if not isinstance(env.model, lightgbm.Booster):
                raise TypeError("nasop's callback saves one model, so it cannot go with cv")
            self._first = max(0, env.begin_iteration - len(history))
            self._after += _early_stopping_in(env.params)
        for callback in self._before:
            callback(self._at(env, len(history), None))

    def __call__(self, env: Any) -> None:
        rounds, history, results = self._rounds, self._rounds.history, env.evaluation_result_list
        total, restored = env.end_iteration - env.begin_iteration, len(history)
        try:
            if env.iteration == env.begin_iteration:
                for index, scores in enumerate(history[:total]):
                    self._after_round(env, index, [_like(results, score) for score in scores])
            if restored < total:
                history.append(
                    [[each[0], each[1], float(each[2]), bool(each[3])] for each in results]
                )
                self._after_round(env, restored, results)
        except EarlyStopException as stop:
            self._report(env, is_last=True, best=stop.best_iteration)
            raise
        is_last = len(history) >= total
        if not (is_last or rounds.is_due) or self._report(env, is_last):
            return
        if env.iteration + 1 < env.end_iteration:
            raise EarlyStopException(self._first + len(history) - 1, results)

    def _after_round(self, env: Any, index: int, results: list[Any]) -> None:
        for callback in self._after:
            callback(self._at(env, index, results))

    def _at(self, env: Any, index: int, results: list[Any] | None) -> Any:
        return CallbackEnv(
            model=env.model,
            params=env.params,
            iteration=self._first + index,
            begin_iteration=self._first,
            end_iteration=self._first + env.end_iteration - env.begin_iteration,
            evaluation_result_list=results,
        )

    def _report(self, env: Any, is_last: bool, best: int | None = None) -> bool:
        count = -1 if best is None else best + 1
        return self._rounds.report(
            lambda folder: env.model.save_model(folder / MODEL_FILE, num_iteration=count),
            is_last,
            kept=None if best is None else count - self._first,
        )


def _like(results: list[Any], score: list[Any]) -> Any:
    """Scores are plain tuples before LightGBM 4.7, and named ones since."""
    kind = type(results[0])
    return tuple(score) if kind is tuple else kind(*score)


def _early_stopping_in(params: dict[str, Any]) -> list[_Callback]:
    """LightGBM makes its own of these parameters, which would know nothing of restored rounds."""
    if (patience := params.get("early_stopping_round") or 0) <= 0:
        return []
    first_only = params.get("first_metric_only", False)
    min_delta = params.get("early_stopping_min_delta", 0.0)
    return [lightgbm.early_stopping(patience, first_only, verbose=False, min_delta=min_delta)]
