"""Which whole numbers are floats. The API server drops the point of 2.0, so other values tell."""

from collections.abc import Iterator
from typing import Any

from nasop.api.values import without_points
from nasop.space.values import MAX_WHOLE, as_number

# The keys and indexes that lead to a number within a value.
Position = tuple[str | int, ...]

_FLOAT_RANGES = ("uniform", "logUniform", "normal", "logNormal")
# What these give is not for a choice around them to change.
_OPAQUE = (*_FLOAT_RANGES, "int", "logInt", "list", "param", "expr", "const")


def choice_with_points(items: list[Any]) -> list[Any]:
    """The items, with a float wherever another item can have a fraction in the same position."""
    positions = {position for item in items for position in fractions_in(item)}
    return [with_points(item, positions) for item in items] if positions else items


def fractions_in(value: Any, at: Position = ()) -> Iterator[Position]:
    """Where `value`, as a manifest has it, can be fractional."""
    if isinstance(value, float) and not value.is_integer():
        yield at
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from fractions_in(item, (*at, index))
    elif isinstance(value, dict):
        keyword, body = next(iter(value.items())) if len(value) == 1 else (None, None)
        if keyword == "choice" and isinstance(body, list):
            for item in body:
                yield from fractions_in(item, at)
        elif keyword == "const":
            yield from fractions_in(body, at)
        elif keyword in _FLOAT_RANGES and isinstance(body, list):
            is_stepped = len(body) == 3
            if not is_stepped or any((as_number(number) or 0) % 1 for number in body[::2]):
                yield at
        else:
            for key, item in value.items():
                yield from fractions_in(item, (*at, key))


def with_points(value: Any, positions: set[Position], at: Position = ()) -> Any:
    """A copy in which the whole numbers at these positions are floats."""
    if isinstance(value, list):
        return [with_points(item, positions, (*at, index)) for index, item in enumerate(value)]
    if isinstance(value, dict):
        keyword, body = next(iter(value.items())) if len(value) == 1 else (None, None)
        if keyword == "choice" and isinstance(body, list):
            return {keyword: [with_points(item, positions, at) for item in body]}
        if keyword in _OPAQUE:
            return value
        return {key: with_points(item, positions, (*at, key)) for key, item in value.items()}
    is_whole = type(value) is int and abs(value) <= MAX_WHOLE
    return float(value) if is_whole and at in positions else value


def points_only_at(value: Any, positions: set[Position]) -> Any:
    return with_points(without_points(value), positions)
