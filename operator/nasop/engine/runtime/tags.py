"""A trial's readable name."""

import json
import re
import zlib
from collections.abc import Mapping
from typing import Any

from nasop.api.values import without_points
from nasop.engine.runtime.references import segments

MAX_TAG = 120
# How a trial's values are spelt, which must not change while it lives: its records' folder is
# named by its tag. In format 1, a tag has four decimals, and a program gets 1.0 as 1.
VALUE_FORMAT = 2

_MAX_WORD = 32


def trial_tag(number: int, decisions: Mapping[str, Any], value_format: int = VALUE_FORMAT) -> str:
    """Such as `7_lr=0.0010,units=256`, and safe as a file name."""
    tag, separator = str(number), "_"
    for path, value in sorted(decisions.items()):
        keys = [key for key in segments(path) if not key.isdigit()] or [path]
        shown = _rounded(value)[:_MAX_WORD] if value_format == 1 else _distinct(value)
        longer = f"{tag}{separator}{_safe(keys[-1])[:_MAX_WORD]}={shown}"
        if len(longer) > MAX_TAG:  # whole pairs only: a cut number would mislead
            break
        tag, separator = longer, ","
    return tag


def _rounded(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4f}"
    if isinstance(value, str):
        return _safe(value)
    return _safe(json.dumps(without_points(value), sort_keys=True, separators=(",", ":")))


def _distinct(value: Any) -> str:
    text = _rounded(value)
    if isinstance(value, float) and (float(text) != value or len(text) > _MAX_WORD):
        # In full if it was written by hand, and a draw as tables show it.
        written = f"{value:.12g}"
        return (written if float(written) == value else f"{value:.6g}").replace("+", "")
    if len(text) <= _MAX_WORD:
        return text
    return f"{text[: _MAX_WORD - 9]}-{zlib.crc32(text.encode()):08x}"


def _safe(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", text)
