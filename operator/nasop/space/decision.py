"""One open question in a space, as a searcher sees it."""

import math
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from statistics import NormalDist
from typing import Any, Literal

from nasop.api.errors import SpecError, did_you_mean, show
from nasop.space.values import MAX_WHOLE, as_number, canonical

# Keeps a normal draw finite: about eight standard deviations from the mean.
_TAIL = 1e-15


@dataclass(frozen=True, kw_only=True)
class Decision:
    """One value that a searcher chooses.

    A path names the same decision, with the same domain, in every candidate of a space.
    """

    path: str
    # Where the manifest declares it. The copies in a `repeat` or `list` share this.
    field: str
    kind: Literal["choice", "int", "float", "normal"]
    # Whether values that are near as numbers can be expected to behave alike.
    ordered: bool = True
    # A choice's values as written; {"option": k} stands for an item that is not a plain value.
    options: tuple[Any, ...] = ()
    # The least and greatest values; with a step, both lie on it.
    low: float = -math.inf
    high: float = math.inf
    step: float | None = None
    log: bool = False
    # Of a normal's value or, with `log`, of its logarithm.
    mean: float = 0.0
    sd: float = 1.0

    @cached_property
    def size(self) -> int | None:
        """How many values there are; None if it is continuous."""
        if self.kind == "choice":
            return len(self.options)
        if self.step is None:
            return 1 if self.low == self.high else None
        return round((exact(self.high) - exact(self.low)) / exact(self.step)) + 1

    @cached_property
    def is_whole(self) -> bool:
        """Whether it is a range that never gives a fraction."""
        if self.kind == "choice" or self.size is None or max(-self.low, self.high) > MAX_WHOLE:
            return False
        return self.low % 1 == 0 and (self.step or 0) % 1 == 0

    def value_at(self, index: int) -> Any:
        """The value numbered `index`, from 0 up to `size`."""
        if self.kind == "choice":
            return self.options[index]
        if self.step is None:
            return self.low
        if self.kind == "int":
            return self.low + index * self.step
        return float(exact(self.low) + index * exact(self.step))

    def index_of(self, value: Any) -> int:
        """The inverse of `value_at`. Raises SpecError for a value that is never drawn."""
        if self.kind == "choice":
            index = self._indexes.get(_identity(value))
            if index is None:
                raise SpecError(self.path, f"{show(value)} is not an option{self._hint(value)}")
            return index
        number = self._within_bounds(value)
        if self.step is None:
            return 0
        steps = (exact(number) - exact(self.low)) / exact(self.step)
        # The slack lets in 0.30000000000000004, as another library may compute it.
        if abs(steps - round(steps)) > 1e-9 and self.value_at(round(steps)) != number:
            raise SpecError(
                self.path, f"{show(value)} is not {self.low} plus a multiple of {self.step}"
            )
        return round(steps)

    def checked(self, value: Any) -> Any:
        """`value` as it is recorded. Raises SpecError for one that is never drawn."""
        if self.size is None:
            return float(self._within_bounds(value))
        return self.value_at(self.index_of(value))

    def quantile(self, share: float) -> Any:
        """The value for a `share` from 0 to 1. A uniform share gives a random draw."""
        if self.size is not None and (self.size == 1 or not self.log):
            return self.value_at(min(int(share * self.size), self.size - 1))
        if self.kind == "normal":
            below, up_to = self.shares_at_bounds
            share = min(max(below + share * (up_to - below), _TAIL), 1 - _TAIL)
            value = NormalDist(self.mean, self.sd).inv_cdf(share)
            value = math.exp(value) if self.log else value
        elif self.log:
            # The end steps get as wide a share as rounding gives the others.
            margin = (self.step or 0) / 2
            low, high = math.log(self.low - margin), math.log(self.high + margin)
            value = math.exp(low + share * (high - low))
        else:
            value = (1 - share) * self.low + share * self.high
        value = min(max(value, self.low), self.high)
        return self.value_at(round((value - self.low) / self.step)) if self.step else value

    def share_of(self, value: float) -> float:
        """The inverse of `quantile`, for a range of more than one value."""
        if self.kind == "normal":
            below, up_to = self.shares_at_bounds
            scaled = (math.log(value) if value > 0 else -math.inf) if self.log else value
            return (NormalDist(self.mean, self.sd).cdf(scaled) - below) / (up_to - below)
        margin = (self.step or 0) / 2
        # Halved, so that the widest range of floats does not overflow.
        scale = math.log if self.log else lambda number: number / 2
        low, high = scale(self.low - margin), scale(self.high + margin)
        return (scale(value) - low) / (high - low) if high > low else 0.5

    @cached_property
    def shares_at_bounds(self) -> tuple[float, float]:
        """How much of the unbounded normal lies below `low`, and below `high`."""
        low, high = self.low, self.high
        if self.log:
            low, high = (math.log(end) if end > 0 else -math.inf for end in (low, high))
        normal = NormalDist(self.mean, self.sd)
        return normal.cdf(low), normal.cdf(high)

    @cached_property
    def _indexes(self) -> dict[Any, int]:
        indexes = {_identity(option): i for i, option in reversed(list(enumerate(self.options)))}
        # A manifest loses a key whose value is null, so there {} stands for it.
        return ({_identity({}): indexes[None]} if None in indexes else {}) | indexes

    def _within_bounds(self, value: Any) -> float:
        number = as_number(value)
        if number is None:
            raise SpecError(self.path, f"expected a number, not {show(value)}")
        slack = (self.step or 0) * 1e-9
        if not self.low - slack <= number <= self.high + slack:
            raise SpecError(self.path, f"{show(value)} is outside [{self.low}, {self.high}]")
        return number

    def _hint(self, value: Any) -> str:
        if isinstance(value, str) and all(isinstance(option, str) for option in self.options):
            return did_you_mean(value, self.options)
        more = ", ..." if len(self.options) > 12 else ""
        return f"; expected one of {', '.join(map(show, self.options[:12]))}{more}"


def for_manifest(decisions: dict[str, Any]) -> dict[str, Any]:
    return {path: {} if value is None else value for path, value in decisions.items()}


def exact(number: float) -> Decimal:
    """The number as it was written, so that three steps of 0.1 make 0.3."""
    return Decimal(str(number))


def _identity(value: Any) -> Any:
    """A hashable stand-in that keeps true apart from 1."""
    if isinstance(value, bool):
        return (value,)
    return (canonical(value),) if isinstance(value, (list, dict)) else value
