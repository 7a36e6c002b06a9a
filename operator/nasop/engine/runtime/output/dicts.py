"""JSON objects and Python dicts in a program's output: several on a line, or one over several."""

import ast
import json
import re
import warnings
from collections.abc import Iterator
from typing import Any

from nasop.engine.runtime.output.numerals import (
    MAX_PARSED,
    WHOLE_VALUE,
    WRAPPER,
    Found,
    number,
    read_value,
)
from nasop.protocol import MAX_METRIC_NAME, MAX_METRICS
from nasop.records.lines import MAX_LINE_BYTES

_START = re.compile(r"""\{\s*+["']""")
_OPENING = re.compile(r"""\{\s*+(?:["']|$)""")
# The closing quote is optional, so that a stray one is not scanned from again and again.
_STRING = r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?"""
_BRACE = re.compile(rf"{_STRING}|[{{}}]")
_OBJECT = re.compile(rf"{_STRING}|(?P<object><[^<>]*+>)")
_EAGER_TENSOR = re.compile(r"<tf\.Tensor: shape=\(\), dtype=\w+, numpy=([-+.\w]+)>")
_CONTINUES = re.compile(r"""[\s"'}\]]""")


def cut_dicts(text: str, is_inside: bool) -> tuple[list[Found], str]:
    """What a line's dicts hold, and its other text. `is_inside` a dict of several lines."""
    if not ((start := _START.search(text)) and (end := text.rfind("}") + 1)):
        return [], text
    if (found := _read(text[start.start() : end])) is not None:
        before = text[: start.start()]
        return [] if _is_setting(before) else found, f"{before} ; {text[end:]}"
    found, rest, position = [], [], 0
    for _ in range(0 if is_inside else MAX_METRICS):
        if not (start := _START.search(text, position)):
            break
        end, depth = _scan(text, start.start(), 0)
        if depth:
            break
        before, inner = text[position : start.start()], _read(text[start.start() : end])
        found += [] if inner is None or _is_setting(before) else inner
        rest.append(text[position:end] if inner is None else before)
        position = end
    return found, " ; ".join([*rest, text[position:]])


class LongDicts:
    """Those that `pprint` and `json.dumps(indent=…)` spread over several lines."""

    def __init__(self) -> None:
        self._lines: list[str] = []
        self._size = self._depth = 0
        self._is_setting = False

    def continues(self, text: str) -> bool:
        return bool(self._depth and self._size < MAX_LINE_BYTES and _CONTINUES.match(text))

    def feed(self, text: str) -> list[Found]:
        """What the dict holds, if this line closes it."""
        if not self.continues(text):
            self._open(text)
            return []
        end, self._depth = _scan(text, 0, self._depth)
        self._lines.append(text[:end])
        self._size += end
        if self._depth or self._is_setting:
            return []
        return [each._replace(is_informal=True) for each in _read("\n".join(self._lines)) or []]

    def _open(self, text: str) -> None:
        position = self._depth = 0
        while not self._depth and (start := _OPENING.search(text, position)):
            before = text[position : start.start()]
            position, self._depth = _scan(text, start.start(), 0)
            if self._depth:
                self._lines, self._size = [text[start.start() :]], len(text)
                self._is_setting = _is_setting(before)


def _is_setting(before: str) -> bool:
    """As in args={…}."""
    return before.rstrip().endswith("=")


def _scan(text: str, start: int, depth: int) -> tuple[int, int]:
    """Where the braces are all closed, or else the line's end and how many are open there."""
    for token in _BRACE.finditer(text, start):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if not depth:
            return token.end(), 0
    return len(text), depth


def _read(text: str) -> list[Found] | None:
    as_json = _json_object(text)
    document = as_json or _python_dict(text)
    return None if document is None else list(_flatten(document, "", is_json=bool(as_json)))


def _flatten(document: dict[str, Any], prefix: str, is_json: bool) -> Iterator[Found]:
    for key, value in document.items():
        name = prefix + key
        if isinstance(value, dict):
            if len(name) < MAX_METRIC_NAME:
                yield from _flatten(value, f"{name}/", is_json)
        elif not isinstance(value, str):
            yield Found(name, int(value) if isinstance(value, bool) else value, is_json)
        elif WHOLE_VALUE.fullmatch(value.strip()):
            yield Found(name, number(value.strip()), is_json)
        elif found := read_value(name, value):
            yield found._replace(is_informal=True)


def _json_object(text: str) -> dict[str, Any] | None:
    try:
        document: dict[str, Any] = json.loads(text, parse_int=number, strict=False)
    except (ValueError, RecursionError):
        return None
    return document


def _python_dict(text: str) -> dict[str, Any] | None:
    """It is parsed, never run."""
    if len(text) > MAX_PARSED:
        return None
    for _ in range(3 if "<" in text else 0):  # <bound method f of <Net object>> nests
        text = _OBJECT.sub(_as_python, text)
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text, mode="eval").body
        return _literal(tree) if isinstance(tree, ast.Dict) else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _as_python(token: re.Match[str]) -> str:
    """An object's repr, such as <MeanBackward0>, is no Python."""
    if not token["object"]:
        return token[0]
    return tensor[1] if (tensor := _EAGER_TENSOR.fullmatch(token[0])) else "..."


def _literal(node: ast.expr) -> Any:
    """A map, or else text, which is a metric if it spells a number."""
    match node:
        case ast.Dict(keys, values):
            pairs = zip(keys, values, strict=True)
            named = ((k.value, v) for k, v in pairs if isinstance(k, ast.Constant))
            return {name: _literal(value) for name, value in named if isinstance(name, str)}
        case ast.Constant(str(text)):
            return text
        case ast.Call(function, [value]) if re.fullmatch(
            WRAPPER, f"{ast.unparse(function)}(", re.X
        ):
            items = value.elts if isinstance(value, ast.List) else [value]
            return _literal(items[0] if len(items) == 1 else value)
    return ast.unparse(node)
