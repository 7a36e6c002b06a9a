"""Plain values as source text."""

import math
import os
import re
from collections.abc import Callable
from typing import Any

SCALARS = (type(None), type(...), bool, int, float, complex, str, bytes, range, slice)
CONTAINERS = (tuple, list, set, frozenset, dict)
MAX_LENGTH = 10_000

_SECRET = re.compile("(TOKEN|SECRET|PASSWORD|_KEY)$", re.IGNORECASE)
_SHORTEST_SECRET = 8


def is_plain(value: Any, depth: int = 0) -> bool:
    """Subclasses are not, as they would come back as their base."""
    if type(value) not in CONTAINERS:
        return type(value) in SCALARS
    items = [*value, *value.values()] if type(value) is dict else value
    return depth < 20 and all(is_plain(item, depth + 1) for item in items)


def literal(value: Any, text_of: Callable[[Any], str]) -> str:
    """`text_of` writes its parts, and the built-in types that make it."""
    kind = type(value)
    if kind is dict:
        return "{" + ", ".join(f"{text_of(k)}: {text_of(v)}" for k, v in value.items()) + "}"
    if kind is list:
        return f"[{', '.join(map(text_of, value))}]"
    if kind is tuple:
        return f"({', '.join(map(text_of, value))}{',' * (len(value) == 1)})"
    if kind in (set, frozenset):  # whose order differs from process to process
        return f"{text_of(kind)}({text_of(sorted(value, key=repr))})"
    if kind in (range, slice):
        return f"{text_of(kind)}{text_of((value.start, value.stop, value.step))}"
    if kind is complex or (kind is float and not math.isfinite(value)):
        return f"{text_of(kind)}({str(value)!r})"
    return repr(value)


def secret_in(text: str) -> str | None:
    """The environment variable whose value it holds, if that looks like a secret."""
    for name, value in sorted(os.environ.items()):
        if _SECRET.search(name) and len(value) >= _SHORTEST_SECRET and value in text:
            return name
    return None
