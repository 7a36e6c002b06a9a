"""The ways in which a line of text can hold metrics. All take time in proportion to its length."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

import re2

from nasop.api.errors import SpecError
from nasop.protocol import MAX_METRIC_NAME, MAX_METRICS

# The most that Python's parser or a user's pattern is given of a line.
MAX_PARSED = 16 << 10
MAX_PATTERN_STEPS = 1000

# Repeats are possessive throughout, which keeps matching linear.
_WORDS = {"true": 1, "false": 0, "none": None, "null": None}
_VALUE = r"""(?ai: (?>
    [+-]? (?: (?: \d++ \.?+ \d*+ | \.\d++ ) (?: e[+-]?\d++ )? | nan | infinity | inf )
    | true | false | none | null
) )"""
_WRAPPER = r"(?: (?:tf\.)?[Tt]ensor | [Aa]rray | np\.\w++ | Decimal ) \("
_WRAPPER_END = r"(?= \) | ,\ *+[a-z] )"
_PAIR_VALUE = rf"""
    \s*+ = \s*+ (?:
        {_WRAPPER} \[++ \s*+ (?P<listed>{_VALUE}) \s*+ \]++ {_WRAPPER_END}
        | {_WRAPPER} '? (?P<wrapped>{_VALUE}) '? {_WRAPPER_END}
        | (?P<quote>["']) (?P<quoted>{_VALUE}) (?P=quote)
        # Not the mere start of 3abc, 3/10, 1.2.3, 1,234 or 12:30.
        | (?P<plain>{_VALUE}) (?! [\w/*^=+-] | [,:']\d | \.++\d | \.\w )
    )
"""
_OPTION = r"(?<![\w-]) --? [^\W\d] \S*+"
_NAME = r"\w++ (?: [./@-] \w++ )*+"
_WHOLE_VALUE = re.compile(_VALUE, re.VERBOSE)
_DICT_START = re.compile(r"""\{\s*+["']""")


class Found(NamedTuple):
    name: str
    value: int | float | list[Any] | None
    is_json: bool = False


class UsualFormats:
    """`name=value` pairs, and among them one JSON object or a Python dict."""

    def __init__(self, names: Sequence[str]) -> None:
        """These names are found even if they hold a space or a bracket."""
        chosen = "|".join(map(re.escape, names))
        self._pairs = re.compile(
            rf"{_OPTION} | (?P<name> (?:{chosen}) (?=\s*+=) | {_NAME} ) (?:{_PAIR_VALUE})?",
            re.VERBOSE,
        )

    def may_match(self, line: bytes) -> bool:
        return b"=" in line or b"{" in line

    def read(self, text: str) -> Iterator[Found]:
        known: dict[str, Any] = {}
        if (start := _DICT_START.search(text)) and (end := text.rfind("}") + 1):
            before, inner = text[: start.start()], text[start.start() : end]
            as_json = _json_object(inner)
            if (document := as_json or _python_dict(inner)) is not None:
                text = f"{before} ; {text[end:]}"
                known = {} if before.rstrip().endswith("=") else document  # args={…} is a setting
                yield from _flatten(known, "", is_json=bool(as_json))
        for match in self._pairs.finditer(text):
            value = match["plain"] or match["wrapped"] or match["listed"] or match["quoted"]
            if value and match["name"] not in known:
                yield Found(match["name"], _number(value))


class Patterns:
    """The user's. RE2 never backtracks, so none can hang the operator."""

    def __init__(self, patterns: Sequence[str]) -> None:
        """Raises SpecError."""
        self._patterns = [
            _compile(pattern, f"spec.trial.metrics.patterns[{index}]")
            for index, pattern in enumerate(patterns)
        ]

    def may_match(self, line: bytes) -> bool:
        return len(line) <= MAX_PARSED

    def read(self, text: str) -> Iterator[Found]:
        for pattern in self._patterns:
            for match in islice(pattern.finditer(text), MAX_METRICS):
                pairs = match.groupdict() or {match[1]: match[2]}
                if pairs.keys() == {"name", "value"}:
                    pairs = {pairs["name"]: pairs["value"]}
                for name, value in pairs.items():
                    if name and value and _WHOLE_VALUE.fullmatch(value.strip()):
                        yield Found(name.strip(), _number(value.strip()))


def _compile(pattern: str, field: str) -> Any:
    options = re2.Options()
    options.log_errors = False
    try:
        compiled = re2.compile(pattern, options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        hint = "RE2 has no look-around and no back-references"
        raise SpecError(field, f"is no regular expression: {cause} ({hint})") from None
    if not compiled.groupindex and compiled.groups < 2:
        cause = "needs a group named after a metric, (?P<loss>…), or two: a name and its value"
        raise SpecError(field, cause)
    if compiled.programsize > MAX_PATTERN_STEPS:
        raise SpecError(field, "is too large; use * or + in place of long counted repeats")
    return compiled


def _flatten(document: dict[str, Any], prefix: str, is_json: bool) -> Iterator[Found]:
    for key, value in document.items():
        name = prefix + key
        if isinstance(value, dict):
            if len(name) < MAX_METRIC_NAME:
                yield from _flatten(value, f"{name}/", is_json)
        elif not isinstance(value, str):
            yield Found(name, int(value) if isinstance(value, bool) else value, is_json)
        elif _WHOLE_VALUE.fullmatch(value.strip()):
            yield Found(name, _number(value.strip()), is_json)


def _json_object(text: str) -> dict[str, Any] | None:
    try:
        document: dict[str, Any] = json.loads(text, parse_int=_number, strict=False)
    except (ValueError, RecursionError):
        return None
    return document


def _python_dict(text: str) -> dict[str, Any] | None:
    """It is parsed, never run."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text, mode="eval").body if len(text) <= MAX_PARSED else None
        return _literal(tree) if isinstance(tree, ast.Dict) else None
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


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
            _WRAPPER, f"{ast.unparse(function)}(", re.X
        ):
            return _literal(value)
    return ast.unparse(node)


def _number(text: str) -> int | float | None:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    # A longer integer would overflow wherever it met a float.
    return int(text) if text.lstrip("+-").isdigit() and len(text) < 300 else float(text)
