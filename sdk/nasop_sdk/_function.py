"""Runs a function as a trial, and reports what it returns. nasop's launcher calls this."""

from __future__ import annotations

import faulthandler
import numbers
import os
import signal
from collections.abc import Callable, Mapping
from typing import Any

import nasop_sdk
from nasop_sdk import Trial, _from_environment, _line, _plain


def call(objective: Callable[[Trial], object]) -> None:
    """Once in a process. It raises whatever the function raises."""
    faulthandler.enable(2)
    nasop_sdk._is_function = True
    nasop_sdk._forget_trial()
    trial = _FunctionTrial()
    result = objective(trial)
    # The function may have made its own, as a Trainable does.
    _report_result(nasop_sdk._current or trial, result)


class _FunctionTrial(Trial):
    """It shows where it was if it is stopped unannounced, as for a timeout."""

    def __init__(self) -> None:
        super().__init__()
        _dump_on_sigterm()
        # A pool ends its workers with that signal.
        os.register_at_fork(after_in_child=lambda: faulthandler.unregister(signal.SIGTERM))

    def _await_answer(self, step: int) -> str:
        faulthandler.unregister(signal.SIGTERM)  # the signal may overtake the answer
        answer = super()._await_answer(step)
        if answer == "continue":
            _dump_on_sigterm()
        return answer


def _dump_on_sigterm() -> None:
    """faulthandler needs no help from Python, so this also works while C code hangs."""
    faulthandler.register(signal.SIGTERM, 2, chain=True)


def _report_result(trial: Trial, result: object) -> None:
    """It waits for no answer, since the trial is over either way."""
    if not trial._is_first_rank:
        return
    objective = _from_environment("NASOP_SIDECAR").get("metric")
    metrics = _as_metrics(result, objective)
    returned, last = _flat(metrics), _flat(trial._last_report)
    if objective is None:
        is_step = any(last.get(name) != value for name, value in returned.items())
    else:
        is_step = objective in returned and returned[objective] != last.get(objective)
    if is_step or returned.get("step", 0) > trial.step:
        trial._print(_line(trial._numbered(metrics)))
        return
    if not trial.step:
        wanted = f'"{objective}"' if objective else "a metric"
        raise ValueError(f"the function neither returned nor reported {wanted}")
    further = {
        name: value
        for name, value in returned.items()
        if name != "step" and (name not in last or last[name] != value)
    }
    if further:
        trial._print(_line({"amends": further}))


def _as_metrics(result: object, objective: str | None) -> dict[str, Any]:
    if result is None or isinstance(result, Mapping):
        return dict(_plain(result or {}, ""))
    number = result.tolist() if hasattr(result, "tolist") else result
    while number is not result and isinstance(number, list) and len(number) == 1:
        number = number[0]
    if isinstance(number, bool) or not isinstance(number, numbers.Number):
        raise TypeError(
            "the function must return a number, a dict of metrics, or None after its reports, "
            f"not {type(result).__name__}"
        )
    if objective is None:
        raise ValueError("the function returned a number, but no objective gives it a name")
    return {objective: _plain(number, objective)}


def _flat(metrics: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for name, value in metrics.items():
        if isinstance(value, Mapping):
            flat.update(_flat(value, f"{prefix}{name}/"))
        else:
            flat[prefix + name] = value
    return flat
