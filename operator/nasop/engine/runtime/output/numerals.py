"""How a program spells a metric's value."""

import re
from typing import Any, NamedTuple

from nasop.api.goals import LATENCY

# The most that Python's parser or a user's pattern is given of a line.
MAX_PARSED = 16 << 10

# Repeats are possessive throughout, which keeps matching linear. Lightning's bar writes `nan.0`.
NUMBER = r"""(?ai: (?>
    [+-]? (?: (?: \d++ \.?+ \d*+ | \.\d++ ) (?: e[+-]?\d++ )? | (?: nan|infinity|inf ) (?:\.0)? )
) )"""
VALUE = rf"(?: {NUMBER} | (?ai: true | false | none | null ) )"
WRAPPER = r"(?: (?:tf\.)?[Tt]ensor | (?:Device)?[Aa]rray | np\.\w++ | Decimal ) \("
UNIT = r"""(?:
    [a-zA-Z]*+/(?:s|sec|it|step|batch|epoch|sample|img) | [mnuµμ]?s | secs? | seconds | min | h
    | [kKMGT]?i?B | dB | [kKMG] | [MGT]?FLOP[sS]? | [MG]MACs | fps | FPS | [mk]?(?:W|J|Hz|Wh)
    | [mck]?m | px | bpc | x | %
) (?! [\w/|] | \.\w )"""

_WORDS = {"true": 1, "false": 0, "none": None, "null": None}
_FACTORS = {"k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9}
_MILLISECONDS: dict[str, float] = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 1e3),
    **dict.fromkeys(("us", "µs", "μs"), 1e-3),
    "min": 6e4,
    "ms": 1,
    "ns": 1e-6,
}
TIME_APART = re.compile(rf" ({'|'.join(_MILLISECONDS)})(?![\w/]| ?[=:])")
WHOLE_VALUE = re.compile(VALUE, re.VERBOSE)
_DRESSED_VALUE = re.compile(
    rf"""(?:{WRAPPER})?+ [(\["']*+ (?P<value>{VALUE}) (?: (?P<gap>\ )? (?P<unit>{UNIT}) )?
    [-)\]}}"',;.|\s\x08]*+""",
    re.VERBOSE,
)


class Found(NamedTuple):
    name: str
    value: int | float | list[Any] | None
    is_json: bool = False
    # In a form that is also common in prose and settings, such as `name: value`.
    is_informal: bool = False
    unit: str | None = None  # that was left off


def number(text: str) -> int | float | None:
    """Of text that matches VALUE."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    # A longer integer would overflow wherever it met a float.
    if text.lstrip("+-").isdigit() and len(text) < 300:
        return int(text)
    return float(text.removesuffix(".0"))


def measured(name: str, text: str, unit: str | None, is_apart: bool = False) -> Found:
    """1.2M is a number, and the spec's `latency` is in milliseconds. Other units are left off."""
    value = number(text)
    factors = ({} if is_apart else _FACTORS) | (_MILLISECONDS if name == LATENCY else {})
    if unit in factors and value is not None:
        return Found(name, float(f"{value * factors[unit]:.15g}"))
    return Found(name, value, unit=unit)


def read_value(name: str, text: str) -> Found | None:
    """Of text that is one value, perhaps with a unit, brackets or punctuation around it."""
    match = _DRESSED_VALUE.fullmatch(text.strip())
    return measured(name, match["value"], match["unit"], bool(match["gap"])) if match else None
