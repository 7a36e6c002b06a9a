"""Bad input, told the same way by `nasop validate` and in an experiment's status."""

import difflib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from nasop.api.scalars import read_scalar

M = TypeVar("M", bound=BaseModel)

_KINDS = {
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "string": "text",
    "list": "a list",
    "tuple": "a list",
    "dict": "a map",
    "model": "a map",
}
_CAUSES = {
    "missing": "is required",
    "greater_than": "must be above {gt}, not {value}",
    "greater_than_equal": "must be at least {ge}, not {value}",
    "less_than": "must be below {lt}, not {value}",
    "less_than_equal": "must be at most {le}, not {value}",
    "int_from_float": "must be a whole number, not {value}",
    "finite_number": "must be a finite number",
    "too_short": "has {actual_length} items, and needs at least {min_length}",
    "too_long": "has {actual_length} items, and may have at most {max_length}",
    "string_too_short": "must not be empty",
    "string_too_long": "may have at most {max_length} characters",
}


class SpecError(Exception):
    """nasop refuses a manifest, a file or an edit.

    `path` names the field, as in `spec.model.layers[1].dense.units`. `cause` says what is wrong.
    """

    def __init__(self, path: str, cause: str) -> None:
        super().__init__(f"{path}: {cause}" if path else cause)
        self.path = path
        self.cause = cause


class FieldError(ValueError):
    """For a validator to blame a part of the value that it checks; `field` is relative to it."""

    def __init__(self, field: str, cause: str) -> None:
        super().__init__(cause)
        self.field = field


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The tail of a message about an unknown `word`: the nearest known one, or else all."""
    by_lower = {name.lower(): name for name in known}
    keys = word.split(".")
    flipped = [key for key in keys if _as_bare_key(key) != key]
    if flipped and ".".join(map(_as_bare_key, keys)).lower() in by_lower:
        key = flipped[0]
        return f'; YAML reads a bare key {key} as {_as_bare_key(key)}, so quote it: "{key}"'
    if near := difflib.get_close_matches(word.lower(), by_lower):
        # Swapped letters are the likeliest slip, and difflib makes too much of them.
        nearest = min(near, key=lambda name: sorted(name) != sorted(word.lower()))
        return f'; did you mean "{by_lower[nearest]}"?'
    return f"; expected one of {', '.join(sorted(by_lower.values()))}" if by_lower else ""


def _as_bare_key(word: str) -> str:
    value = read_scalar(word, None, plain=True)
    return show(value) if isinstance(value, bool) else word


def child_path(path: str, step: str | int) -> str:
    if isinstance(step, int):
        return f"{path}[{step}]"
    if not step.isprintable():
        step = json.dumps(step)
    return f"{path}.{step}" if path and step else path or step


def show(value: object) -> str:
    """A value as a message quotes it: on one line, and short."""
    text = json.dumps(value, default=repr)
    return text if len(text) <= 80 else f"{text[:77]}..."


def validate(model: type[M], value: object, path: str = "") -> M:
    """`value` as a `model`, or a SpecError for its first fault. `path` is where `value` lies."""
    try:
        return model.model_validate(value)
    except ValidationError as invalid:
        faults = invalid.errors(include_url=False)
    # A misspelt field also leaves the intended one missing, and the spelling is the cause.
    fault = min(faults, key=lambda fault: fault["type"] != "extra_forbidden")
    for step in _steps(value, fault):
        path = child_path(path, step)
    if isinstance(error := fault.get("ctx", {}).get("error"), FieldError):
        path = child_path(path, error.field)
    raise SpecError(path, _cause(model, fault))


def _steps(value: Any, fault: Mapping[str, Any]) -> Iterator[str | int]:
    """The fault's location, less the steps that pydantic adds for the members of a union."""
    for step in fault["loc"]:
        if isinstance(value, Mapping) and step in value:
            yield str(step)
            value = value[step]
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            yield step
            value = value[step]
    if fault["type"] == "missing":
        yield fault["loc"][-1]


def _cause(model: type[BaseModel], fault: Mapping[str, Any]) -> str:
    kind, value, context = fault["type"], fault["input"], fault.get("ctx", {})
    if kind == "extra_forbidden":
        *parents, name = fault["loc"]
        return f"unknown field{did_you_mean(str(name), _fields_at(model, parents))}"
    if kind == "literal_error":
        known = context["expected"].replace(" or ", ", ").replace("'", "").split(", ")
        return f"unknown value {show(value)}{did_you_mean(str(value), known)}"
    if kind == "value_error":
        return str(context["error"])
    if kind in _CAUSES:
        limits = {name: str(limit).removesuffix(".0") for name, limit in context.items()}
        return _CAUSES[kind].format(value=show(value), **limits)
    if kind.endswith(("_type", "_parsing")) and (wanted := _KINDS.get(kind.split("_")[0])):
        return _wrong_kind(wanted, value)
    return str(fault["msg"]).replace("Input should", "must")


def _wrong_kind(wanted: str, value: object) -> str:
    """Names the value's kind alone, as the value may be a secret."""
    kinds = {str: "text", bool: "a boolean", int: "a number", float: "a number"}
    kinds |= {list: "a list", dict: "a map", type(None): "null"}
    cause = f"must be {wanted}, not {kinds.get(type(value), type(value).__name__)}"
    if wanted == "text" and isinstance(value, int | float):
        return f"{cause}; put it in quotes"
    if isinstance(value, str) and (value.isdigit() or value in ("true", "false")):
        return f"{cause}; write it without quotes"
    return cause


def _fields_at(model: type[BaseModel], location: Sequence[str | int]) -> dict[str, Any]:
    fields = _fields(model)
    for step in location:
        if isinstance(step, str) and step in fields:
            fields = _fields(fields[step])
    return fields


def _fields(annotation: Any) -> dict[str, Any]:
    """The fields of the models that a type is built from, by the names that users write."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return {
            field.alias or name: field.rebuild_annotation()
            for name, field in annotation.model_fields.items()
        }
    # `ShapedLike` names its model in an annotation.
    parts = (_fields(getattr(part, "model", part)) for part in get_args(annotation))
    return {name: kind for part in parts for name, kind in part.items()}
