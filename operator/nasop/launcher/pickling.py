"""Packs a function for a new interpreter, where the caller cannot be forked."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from functools import partial


def pickled(function: object, hazard: str) -> bytes:
    """Raises ValueError, which names what cannot be pickled. `hazard` says why it must be."""
    try:
        return _dumps(function)
    except Exception as error:
        culprits = dict.fromkeys(_culprits(function, {id(function)}))
        raise ValueError(
            f"The function has to be pickled for a new process, as {hazard}. "
            f"But {', '.join(culprits) or 'it'} cannot be pickled ({error}). "
            "Make that inside the function."
        ) from error


def _dumps(value: object) -> bytes:
    import cloudpickle

    return bytes(cloudpickle.dumps(value))


def _culprits(function: object, seen: set[int]) -> Iterator[str]:
    for name, value in _variables(function).items():
        if id(value) in seen:
            continue
        seen.add(id(value))
        try:
            _dumps(value)
        except Exception:
            deeper = list(_culprits(value, seen)) if inspect.isroutine(value) else []
            yield from deeper or [f"`{name}`, a {type(value).__name__},"]


def _variables(function: object) -> dict[str, object]:
    if isinstance(function, partial):
        arguments = {f"args[{index}]": value for index, value in enumerate(function.args)}
        return {"func": function.func, **arguments, **function.keywords}
    if inspect.isfunction(function):
        used = inspect.getclosurevars(function)
        return {**used.globals, **used.nonlocals}
    owner = getattr(function, "__self__", function)
    return {f"self.{name}": value for name, value in getattr(owner, "__dict__", {}).items()}
