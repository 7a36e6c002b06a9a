"""Warnings about values that are valid, and most likely not what their author meant."""

from collections.abc import Iterator
from typing import Any

from nasop.api.errors import child_path
from nasop.space.foreign import foreign_range
from nasop.space.syntax import sole_key

_SPELLINGS = {"true": ("y", "yes or on"), "false": ("n", "no or off")}


def foreign_ranges(value: Any, field: str) -> Iterator[str]:
    if sole_key(value) == "const":
        return
    if found := foreign_range(value):
        yield (
            f"{field} is a range in the syntax of {found.tuner}, which nasop takes for a constant "
            f"and does not search. To search it, {found.advice}; to keep it, wrap it in "
            "{const: ...}."
        )
        return
    for inner, item in _parts(value, field):
        # A choice among pairs of bounds is a search already.
        is_bounds = isinstance(item, dict) and item.keys() in ({"min", "max"}, {"low", "high"})
        if not (is_bounds and isinstance(value, list) and field.endswith(".choice")):
            yield from foreign_ranges(item, inner)


def boolean_keys(value: Any, field: str) -> Iterator[str]:
    if sole_key(value) == "const":
        return
    for key, (letter, words) in _SPELLINGS.items() if isinstance(value, dict) else ():
        if key in value:
            yield (
                f'{field} has a key named "{key}": YAML, as kubectl reads it, takes a bare key '
                f'{letter}, {words} for {key}. Put the name in quotes, as in "{letter}".'
            )
    for inner, item in _parts(value, field):
        yield from boolean_keys(item, inner)


def _parts(value: Any, field: str) -> list[tuple[str, Any]]:
    if isinstance(value, dict):
        return [(child_path(field, key), item) for key, item in value.items() if key != "expr"]
    items = value if isinstance(value, list) else []
    return [(child_path(field, index), item) for index, item in enumerate(items)]
