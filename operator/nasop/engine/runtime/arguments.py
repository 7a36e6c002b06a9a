"""How values and flags are spelt on a command line."""

import json
import re
from typing import Any

from nasop.api.trial import FlagStyle
from nasop.api.values import number_text

# What Hydra reads as text without quotes around it.
_HYDRA_WORD = re.compile(r"(?!(?i:true|false|null|inf|nan)$)[A-Za-z_/][\w/.:@+-]*", re.ASCII)


def as_text(value: Any) -> str:
    """Text as it is, and all else as JSON."""
    return value if isinstance(value, str) else _json(value)


def flag_arguments(name: str, value: Any, style: FlagStyle) -> list[str]:
    if value is None and not style.writes_null:
        return []
    if style.syntax == "hydra":
        return [f"{name}={_hydra(value)}"]
    if isinstance(value, bool) and style.booleans != "value":
        return [f"--{name}"] if value else [f"--no-{name}"] * (style.booleans == "negated")
    if isinstance(value, list) and style.lists == "separate":
        return [f"--{name}", *map(as_text, value)]
    items = value if isinstance(value, list) and style.lists == "repeated" else [value]
    return [argument for item in items for argument in _pair(name, item, style)]


def _pair(name: str, value: Any, style: FlagStyle) -> list[str]:
    text = as_text(value)
    looks_like_option = isinstance(value, str) and text.startswith("-")
    if style.syntax == "space" and not looks_like_option:
        return [f"--{name}", text]
    return [f"--{name}={text}"]


def _json(value: Any) -> str:
    if isinstance(value, dict):
        pairs = (f"{json.dumps(key)}:{_json(value[key])}" for key in sorted(value))
        return f"{{{','.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{','.join(map(_json, value))}]"
    return number_text(value) if isinstance(value, float) else json.dumps(value)


def _hydra(value: Any) -> str:
    """Its override grammar is not JSON: keys take no quotes, and a bare comma starts a sweep."""
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{_hydra(value[key])}' for key in sorted(value))}}}"
    if isinstance(value, list):
        return f"[{','.join(map(_hydra, value))}]"
    if not isinstance(value, str) or _HYDRA_WORD.fullmatch(value):
        return as_text(value)
    # A backslash is an escape only before a quote, the closing one included.
    escaped = re.sub(r"(\\*)('|\Z)", lambda m: m[1] * 2 + ("\\'" if m[2] else ""), value)
    return f"'{escaped}'"
