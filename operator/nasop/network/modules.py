"""What is known of a module that only a worker can build: its choices, and its size.

The size is a polynomial in the values of a config's `model`, which the worker has fitted.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from nasop.space.choices import ChoicePoint

SIZES = "parameters", "flops"

Values = Mapping[str, Any]  # by path
# A value itself, or 1 if it equals another or is at least that.
Factor = tuple[str, Literal["times", "is", "from"], Any]
Term = tuple[float, list[Factor]]


@dataclass(frozen=True, kw_only=True)
class ModuleInfo:
    points: list[ChoicePoint] = field(default_factory=list)
    # Besides SIZES, those that a latency grows with. Empty if the run needs none beforehand.
    amounts: dict[str, list[Term]] = field(default_factory=dict)
    # For each of SIZES, the share by which it may be higher than its polynomial says.
    margins: dict[str, float] = field(default_factory=dict)
    encoder: dict[str, Any] = field(default_factory=dict)  # a pretrained one's dimensions
    problem: str = ""  # why it could not be built


class ModuleSize:
    """Of one config's module. It stands where a network made of layers has its graph."""

    def __init__(self, info: ModuleInfo, model: Mapping[str, Any]) -> None:
        self._info, self._values = info, values_in(model)
        self.parameters, self.flops = (
            round(evaluate(info.amounts[name], self._values) * (1 + info.margins.get(name, 0)))
            for name in SIZES
        )

    @cached_property
    def amounts(self) -> dict[str, float]:
        found = {name: evaluate(terms, self._values) for name, terms in self._info.amounts.items()}
        return {name: max(0, round(amount)) for name, amount in found.items()}


def values_in(model: Mapping[str, Any]) -> Values:
    """A list's own path gives its length."""

    def walk(path: str, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, dict | list):
            yield path, len(value)
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                yield from walk(f"{path}.{key}", item)
        else:
            yield path, value

    return dict(pair for key, value in model.items() for pair in walk(key, value))


def value_of(factor: Factor, values: Values) -> float:
    path, relation, other = factor
    if relation == "is":
        return path in values and values[path] == other
    if not isinstance(value := values.get(path), int | float):
        return 0
    return value if relation == "times" else value >= other


def evaluate(terms: list[Term], values: Values) -> float:
    return sum(
        coefficient * math.prod(value_of(factor, values) for factor in factors)
        for coefficient, factors in terms
    )
