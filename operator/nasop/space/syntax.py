"""Tells decisions from plain data, and both from likely typos."""

import difflib
import math
from typing import Any

from nasop.api.errors import SpecError, did_you_mean, show
from nasop.space.foreign import foreign_range
from nasop.space.nodes import MAX_VALUES
from nasop.space.ranges import RANGES

DECISIONS = ("choice", *RANGES, "list", "param", "expr", "const")
STRUCTURES = ("repeat", "optional", "permutation")
MAX_DEPTH = 64

# Short keywords are left out: "init" is no misspelling of "int".
_DISTINCTIVE = ("choice", "uniform", "loguniform", "normal", "lognormal")
# What other tuners write beside a range or a choice.
_FOREIGN_SETTINGS = {"step", "q", "log", "base", "weights", "ordered", "default"}
# These are also everyday keys, as in {name: gaussian, normal: [0, 1]}.
_EVERYDAY = ("int", "normal")
_ESCAPE = "write a plain map of this form as {const: ...}"
_HINTS = {
    "step": "a step is the third item of a range",
    "default": "a value to try first belongs in search.initial",
}


def check_json(document: Any, root: str) -> None:
    """Refuses what JSON cannot hold, and what is too large or deep to walk."""
    pending = [(document, root, 0)]
    for _ in range(MAX_VALUES):
        if not pending:
            return
        value, field, depth = pending.pop()
        if depth > MAX_DEPTH:
            raise SpecError(field, f"is nested more than {MAX_DEPTH} deep")
        if isinstance(value, dict):
            for key, item in value.items():
                if not isinstance(key, str) or "\0" in key:
                    raise SpecError(field, f"a key must be plain text, not {show(key)}")
                pending.append((item, f"{field}.{key}", depth + 1))
        elif isinstance(value, list):
            pending += [(item, f"{field}[{i}]", depth + 1) for i, item in enumerate(value)]
        elif isinstance(value, float) and not math.isfinite(value):
            raise SpecError(field, f"expected a finite number, not {value}")
        elif not isinstance(value, str | int | float | None):
            raise SpecError(field, f"expected a JSON value, not a {type(value).__name__}")
    raise SpecError(root, f"holds more than {MAX_VALUES:,} values")


def sole_key(value: Any) -> str | None:
    return next(iter(value)) if isinstance(value, dict) and len(value) == 1 else None


def check_named(value: Any, field: str) -> None:
    key = sole_key(value)
    if key is not None and key not in DECISIONS:
        if not difflib.get_close_matches(key, DECISIONS) and (found := foreign_range(value)):
            cause = f"unknown decision {show(key)}, in the syntax of {found.tuner}; {found.advice}"
            raise SpecError(field, f"{cause} ({_ESCAPE})")
        raise _unknown_decision(key, field)


def check_plain_map(value: dict[str, Any], field: str) -> None:
    """Refuses a map that is no decision but was very likely meant as one."""
    lists = [key for key in value.keys() - _FOREIGN_SETTINGS if isinstance(value[key], list)]
    if len(lists) != 1:
        return
    [key] = lists
    others = value.keys() - {key}
    if key in ("choice", *RANGES) and (key not in _EVERYDAY or others <= _FOREIGN_SETTINGS):
        extra = min(others)
        hint = _HINTS.get(extra, _ESCAPE)
        raise SpecError(f"{field}.{extra}", f"{key} takes no other field beside it; {hint}")
    if not others and difflib.get_close_matches(key.lower(), _DISTINCTIVE, cutoff=0.82):
        raise _unknown_decision(key, field)


def show_name(name: Any) -> str:
    """For a value that should have been a name."""
    hint = "; YAML reads a bare y, n, on or off as a boolean, so quote the name"
    return show(name) + (hint if isinstance(name, bool) else "")


def fields_of(
    value: Any, field: str, required: tuple[str, ...], optional: tuple[str, ...]
) -> dict[str, Any]:
    if not isinstance(value, dict):
        wanted = " and ".join(required) or f"any of {', '.join(optional)}"
        raise SpecError(field, f"expected a map with {wanted}, not {show(value)}")
    for key in sorted(value.keys() - {*required, *optional}):
        hint = did_you_mean(key, required + optional)
        raise SpecError(f"{field}.{key}", f"unknown field{hint}")
    for key in required:
        if key not in value:
            raise SpecError(f"{field}.{key}", "is required")
    return value


def _unknown_decision(key: str, field: str) -> SpecError:
    return SpecError(
        field, f"unknown decision {show(key)}{did_you_mean(key, DECISIONS)} ({_ESCAPE})"
    )
