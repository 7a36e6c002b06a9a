"""JSON values as they come back from the API server, and the limits on their size."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from nasop.api.errors import SpecError, child_path

MAX_BYTES = 2**20
"""Of a file, and of a document's text with its aliases expanded. etcd holds little more."""
MAX_DEPTH = 64
MAX_VALUES = 100_000

TOO_DEEP = f"is nested more than {MAX_DEPTH} levels deep"


def normalise(value: Any, path: str = "") -> Any:
    """A copy with sorted keys, no key whose value is null, and whole numbers as integers."""
    return _Copier(path).copy(value, path, depth=0)


def without_points(value: Any) -> Any:
    """A copy in which each whole float is an integer."""
    if isinstance(value, dict):
        return {key: without_points(item) for key, item in value.items()}
    if isinstance(value, list):
        return [without_points(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(Decimal(str(value)))  # int(1e23) is 99999999999999991611392
    return value


def number_text(number: int | float) -> str:
    """Without an exponent: argparse takes -1e-05 for an option, and YAML 1.1 1e-05 for text."""
    if isinstance(number, int) or abs(number) >= 1e21:  # there the API server keeps every float
        return str(without_points(number))
    text = f"{Decimal(str(number)):f}"
    return text if "." in text else f"{text}.0"


class _Copier:
    """Counts as it goes, because a few aliases can stand for a vast document."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._values = 0
        self._characters = 0

    def copy(self, value: Any, path: str, depth: int) -> Any:
        self._values += 1
        if self._values > MAX_VALUES:
            cause = f"the manifest has more than {MAX_VALUES:,} values, with its aliases expanded"
            raise SpecError(self._root, cause)
        if depth > MAX_DEPTH:
            raise SpecError(path, TOO_DEEP)
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):
            return self._text(value)
        if isinstance(value, int | float):
            return _number(value, path)
        if isinstance(value, list | tuple):
            return [self.copy(item, child_path(path, i), depth + 1) for i, item in enumerate(value)]
        if isinstance(value, Mapping) and all(isinstance(key, str) for key in value):
            return {
                self._text(key): self.copy(value[key], child_path(path, key), depth + 1)
                for key in sorted(value)
                if value[key] is not None
            }
        raise SpecError(path, "must be JSON: text, a number, a boolean, a list or a map by text")

    def _text(self, text: str) -> str:
        self._characters += len(text)
        if self._characters > MAX_BYTES:
            cause = f"the manifest is larger than {MAX_BYTES >> 20} MiB, with its aliases expanded"
            raise SpecError(self._root, cause)
        return re.sub("[\ud800-\udfff]", "\ufffd", text)


def _number(value: int | float, path: str) -> int | float:
    """Go holds an int64 or else a float, and writes a whole float below 1e21 as an integer."""
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return value
    real = float(Decimal(value))
    if not math.isfinite(real):
        raise SpecError(path, "must be a finite number: JSON has no NaN or infinity")
    return without_points(real) if abs(real) < 1e21 else real
