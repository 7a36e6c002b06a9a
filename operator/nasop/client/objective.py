"""The function that a caller gives as the objective."""

import functools
import hashlib
import inspect
import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from nasop.client.bytecode import code_fingerprint

Objective = Callable[[Any], object]


def check_objective(objective: Objective) -> None:
    """Raises TypeError unless a trial can call it."""
    if not callable(objective):
        raise TypeError(f"the objective must be a function, not {type(objective).__name__}")
    inner, name = _innermost(objective), name_of(objective).partition(":")[2]
    bodies = inner, type(inner).__call__
    if any(inspect.iscoroutinefunction(f) or inspect.isasyncgenfunction(f) for f in bodies):
        raise TypeError(f"the objective {name} is async; call it with asyncio.run in a plain one")
    if any(map(inspect.isgeneratorfunction, bodies)):
        raise TypeError(f"the objective {name} yields; call trial.report(...) for each step")
    try:
        # A decorator may fill in some of the arguments of what it wraps.
        inspect.signature(objective, follow_wrapped=False).bind(None)
    except TypeError as error:
        raise TypeError(
            f"the objective {name} must take one argument, the trial: {error}"
        ) from None
    except ValueError:
        pass  # it is written in C, and does not say


def name_of(objective: Objective) -> str:
    """`MODULE:NAME`, which is the same in every process."""
    inner = _innermost(objective)
    named = inner if hasattr(inner, "__qualname__") else type(inner)
    module = getattr(named, "__module__", None) or "__main__"
    return f"{module}:{named.__qualname__}".replace(" ", "_")


def digest_of(objective: Objective) -> str:
    """Of its code and the numbers and texts that it sees, but not of its data or its helpers."""
    inner, parts = _innermost(objective), []
    if inspect.isfunction(inner := getattr(inner, "__func__", inner)):
        with suppress(ValueError):  # an empty cell
            seen = inspect.getclosurevars(inner)
            values = [*seen.globals.values(), *seen.nonlocals.values(), *(inner.__defaults__ or ())]
            parts = [value for value in values if isinstance(value, int | float | str)]
        parts += [repr(code_fingerprint(inner.__code__))]
    return hashlib.sha256(repr(sorted(map(repr, parts))).encode(errors="replace")).hexdigest()


def refuse_within_trial(call: str) -> None:
    if "NASOP_PARAMS" in os.environ or "NASOP_FUNCTION" in os.environ:
        raise RuntimeError(
            f"nasop.{call} was called within a trial. If the trial has imported your script, "
            'put the call under `if __name__ == "__main__":`.'
        )


def _innermost(objective: Objective) -> Any:
    while isinstance(objective, functools.partial):
        objective = objective.func
    return objective
