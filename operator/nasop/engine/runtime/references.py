"""`${params.NAME}` and `${trial.NAME}`, and the values that they stand for."""

import re
from collections.abc import Iterator
from typing import Any

from nasop.engine.runtime.arguments import as_text
from nasop.space.values import Path, entries_on

REFERENCE = re.compile(r"\$\{(params|trial)\.([^{}]*+)\}")
_INDEX = re.compile(r"\[([0-9]+)\]")

Values = dict[str, Any]  # under "params" and "trial"


class InactiveError(Exception):
    """The cited value is in a branch that this trial did not take."""


def resolve(value: Any, values: Values) -> Any:
    """`value` with its references replaced. A text that is one reference takes on its type."""
    if isinstance(value, list):
        return [resolve(item, values) for item in value]
    if isinstance(value, dict):
        return {key: resolve(item, values) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    if whole := REFERENCE.fullmatch(value):
        return _look_up(whole, values)
    return REFERENCE.sub(lambda match: as_text(_look_up(match, values)), value)


def is_active(value: Any, values: Values) -> bool:
    try:
        resolve(value, values)
    except InactiveError:
        return False
    return True


def segments(path: str) -> Path:
    """`a[0].b` and `a.0.b` both give ("a", "0", "b")."""
    return tuple(_INDEX.sub(r".\1", path).split("."))


def strings(value: Any, path: str) -> Iterator[tuple[str, str]]:
    """Every text within `value`, keys included, with its field's path."""
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from strings(item, f"{path}[{index}]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}", str(key)
            yield from strings(item, f"{path}.{key}")


def _look_up(reference: re.Match[str], values: Values) -> Any:
    for value in _values_at(segments(reference[2]), values[reference[1]]):
        return value
    raise InactiveError


def _values_at(path: Path, value: Any) -> Iterator[Any]:
    if not path:
        yield value
    elif isinstance(value, list):
        yield from _values_at(path, {str(index): item for index, item in enumerate(value)})
    elif isinstance(value, dict):
        for item, rest in entries_on(path, value):
            yield from _values_at(rest, item)
