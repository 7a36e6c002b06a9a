"""Numbers, and values that carry their unit."""

import math
import re
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, WithJsonSchema

from nasop.api.checks import Matches
from nasop.api.errors import show

_DIGITS = r"([0-9]+(\.[0-9]*)?|\.[0-9]+)"
_EXPONENT = r"[eE][-+]?[0-9]{1,3}"
NUMBER = rf"[-+]?{_DIGITS}({_EXPONENT})?"

_MILLISECONDS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}
_SPAN = r"([0-9]+(?:\.[0-9]+)?)(ms|s|m|h|d)"
_DURATION_CAUSE = "must be a duration with its unit (ms, s, m, h or d), such as 90s or 1h30m"

_LATENCY_UNITS = {"us": Decimal("0.001"), "ms": Decimal(1), "s": Decimal(1000)}
NUMBER_OR_LATENCY = rf"({NUMBER}|{_DIGITS}(us|ms|s))"

_SCALES = {
    "m": Decimal("0.001"),
    **{suffix: Decimal(1000**power) for power, suffix in enumerate("kMGTPE", start=1)},
    **{f"{suffix}i": Decimal(1024**power) for power, suffix in enumerate("KMGTPE", start=1)},
}
QUANTITY = rf"{_DIGITS}([KMGTPE]i|[mkMGTPE]|{_EXPONENT})?"
_QUANTITY_CAUSE = "must be a Kubernetes quantity, such as 2, 500m or 4Gi"


def seconds(duration: str) -> float:
    if not re.fullmatch(f"({_SPAN})+", duration):
        raise ValueError(_DURATION_CAUSE)
    spans = re.findall(_SPAN, duration)
    return float(sum(Decimal(count) * _MILLISECONDS[unit] for count, unit in spans) / 1000)


def milliseconds(value: Any) -> float | None:
    """Of a latency such as `500us` or `5ms`. None for anything else."""
    match = re.fullmatch(f"{_DIGITS}(us|ms|s)", value) if isinstance(value, str) else None
    return float(Decimal(match[1]) * _LATENCY_UNITS[match[3]]) if match else None


def format_duration(seconds: float) -> str:
    """A valid duration such as `1h30m`: to the second, or below one to the millisecond."""
    if 0 < (milliseconds := round(seconds * 1000)) < 1000:
        return f"{milliseconds}ms"
    left, text = max(round(seconds), 0), ""
    for unit in "dhms":
        count, left = divmod(left, _MILLISECONDS[unit] // 1000)
        text += f"{count}{unit}" if count else ""
    return text or "0s"


def counted(count: int, noun: str) -> str:
    """`1 trial`, or `1,200 trials`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def amount(quantity: int | float | str) -> float:
    """A Kubernetes quantity in cores or bytes."""
    if not isinstance(quantity, str):
        return float(quantity)
    if not (match := re.fullmatch(QUANTITY, quantity)):
        raise ValueError(_QUANTITY_CAUSE)
    return float(Decimal(match[1]) * _SCALES[match[3]] if match[3] in _SCALES else quantity)


def unquote_number(value: Any) -> Any:
    """`"1e-3"` as 0.001, since PyYAML takes even a bare `1e-3` for text and tools then quote it."""
    return float(value) if isinstance(value, str) and re.fullmatch(NUMBER, value) else value


def number_schema(pattern: str = NUMBER, title: str = "number", **limits: float) -> WithJsonSchema:
    """Admits a number, or text that matches `pattern`."""
    return WithJsonSchema(
        {"type": ["number", "string"], "title": title, "pattern": f"^{pattern}$", **limits}
    )


def _refuse_bare_number(value: Any) -> Any:
    if not isinstance(value, bool) and isinstance(unquote_number(value), int | float):
        raise ValueError(f"needs a unit: write {value}s, {value}m or {value}h")
    return value


def _quantity(value: Any) -> int | float | str:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        raise ValueError(_QUANTITY_CAUSE)
    if not 0 < amount(value) < math.inf:
        raise ValueError(f"must be above 0 and finite, not {show(value)}")
    return value


def _enough_memory(quantity: int | float | str) -> int | float | str:
    if amount(quantity) < 2**20:
        raise ValueError(f"{show(quantity)} is less than 1Mi; write the unit as in 512Mi or 4Gi")
    return quantity


Number = Annotated[float, BeforeValidator(unquote_number), number_schema()]
DurationOrZero = Annotated[
    str,
    Field(max_length=32, title="duration"),
    Matches(f"({_SPAN})+", _DURATION_CAUSE),
    BeforeValidator(_refuse_bare_number),
]
Duration = Annotated[DurationOrZero, Matches(".*[1-9].*", "must be longer than zero")]
Quantity = Annotated[
    int | float | str,
    PlainValidator(_quantity),
    number_schema(QUANTITY, "quantity", exclusiveMinimum=0),
]
Memory = Annotated[Quantity, AfterValidator(_enough_memory)]
