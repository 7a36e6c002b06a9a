"""Messages to and from JSON. Unknown fields are skipped, so either side may be the newer."""

import dataclasses
import enum
import functools
import json
import types
import typing
from typing import Any, Literal, TypeVar

T = TypeVar("T")

_field_types = functools.cache(typing.get_type_hints)


def encode(message: Any) -> bytes:
    return json.dumps(message, separators=(",", ":"), default=_fields_of).encode()


def decode(kind: type[T], data: bytes) -> T:
    """Raises ValueError, naming the field, unless `data` is a `kind`."""
    try:
        return typing.cast(T, _convert(kind, json.loads(data), kind.__name__))
    except RecursionError:
        raise ValueError(f"{kind.__name__}: nested too deeply") from None


def _fields_of(message: Any) -> dict[str, Any]:
    """Without the deep copy that `asdict` makes."""
    return {field.name: getattr(message, field.name) for field in dataclasses.fields(message)}


def _convert(kind: Any, value: Any, path: str) -> Any:
    if kind is Any or type(value) is kind:
        return value
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is float and type(value) is int and value.bit_length() < 1000:
        return float(value)
    if origin is Literal and value in arguments:
        return value
    if origin is list and isinstance(value, list):
        return [_convert(arguments[0], item, f"{path}[{i}]") for i, item in enumerate(value)]
    if origin is dict and isinstance(value, dict):
        return {k: _convert(arguments[1], item, f"{path}.{k}") for k, item in value.items()}
    if origin in (types.UnionType, typing.Union):
        return value if type(value) in arguments else _convert(arguments[0], value, path)
    if isinstance(kind, enum.EnumType) and value in list(kind):
        return kind(value)
    if dataclasses.is_dataclass(kind) and isinstance(value, dict):
        return _build(kind, value, path)
    raise ValueError(f"{path}: unexpected value {value!r:.60}")


def _build(kind: Any, value: dict[str, Any], path: str) -> Any:
    known = _field_types(kind)
    fields = {k: _convert(known[k], v, f"{path}.{k}") for k, v in value.items() if k in known}
    try:
        return kind(**fields)
    except TypeError as error:
        raise ValueError(f"{path}: {error}") from None
