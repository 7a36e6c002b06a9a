"""One decision's values as numbers."""

import math
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from nasop.api.errors import SpecError
from nasop.space import Decision
from nasop.space.values import as_number

Floats = NDArray[np.float64]

# An ordered decision with more values than this is treated as continuous.
MAX_LEVELS = 1024
# The spread of a step along an ordered axis lies between these, on a log scale.
_SPREADS = math.log(0.01), math.log(0.4)
# The share of a normal that is left out at each end. Searchers favour the ends of an axis, which
# would otherwise lie eight standard deviations out.
_TAIL = 0.001
_BEYOND = 0.5


class Axis:
    """An ordered value is its place from 0 to 1, on the scale that it is drawn on.

    Any other is its index.
    """

    def __init__(self, decision: Decision) -> None:
        self.decision = decision
        self.size = size = decision.size
        self.is_ordered = decision.ordered and size != 1
        # Of an ordered decision with few values: these in rising order, and their places.
        self.values: list[float] = []
        self.levels: Floats | None = None
        # Of any other ordered one: the values met so far, by place. Computed anew, a value may be
        # off in its last digit, and a config that was tried would pass for a new one.
        self._met: dict[float, float] = {}
        if self.is_ordered and size and (size <= MAX_LEVELS or decision.kind == "choice"):
            self.values = sorted({decision.value_at(index) for index in range(size)})
            count = len(self.values)
            self.levels = (np.arange(count) + 0.5) / count
            if decision.log:
                self.levels = np.array([decision.share_of(value) for value in self.values])
            self._borders = (self.levels[1:] + self.levels[:-1]) / 2
            self._places = dict(zip(self.values, self.levels.tolist(), strict=True))

    def encode(self, value: object) -> float:
        if not self.is_ordered:
            return self.decision.index_of(value)
        number: float = self.decision.checked(value)
        if self.levels is not None:
            return float(self._places[number])
        place = self.decision.share_of(number)
        self._met[place] = number
        return place

    def place(self, value: object) -> float:
        """As `encode`, for any value. One out of range lies beyond an end, and any other is NaN."""
        with suppress(SpecError):
            return self.encode(value)
        if not self.is_ordered or (number := as_number(value)) is None:
            return math.nan
        if self.decision.kind == "choice":
            assert self.levels is not None
            return float(np.interp(number, self.values, self.levels, -_BEYOND / 3, 1 + _BEYOND / 3))
        share = self.decision.share_of(number) if number > 0 or not self.decision.log else -math.inf
        return min(max(share, -_BEYOND), 1 + _BEYOND)

    def decode(self, number: float) -> object:
        if not self.is_ordered:
            return self.decision.value_at(int(number))
        if self.levels is not None:
            return self.values[int(np.searchsorted(self._borders, number))]
        if number in self._met:
            return self._met[number]
        margin = _TAIL if self.decision.kind == "normal" else 0
        return self.decision.quantile(min(max(float(number), margin), 1 - margin))

    def at(self, shares: Floats) -> Floats:
        """Uniform shares from 0 to 1 give a random draw."""
        if not self.is_ordered:
            assert self.size
            return np.minimum(np.floor(shares * self.size), self.size - 1)
        if self.levels is None:
            return shares
        return self.levels[np.searchsorted(self._borders, shares)]

    def step(self, numbers: Floats, rng: np.random.Generator) -> Floats:
        """For each, another value: a near one if there is an order, and otherwise any."""
        count = len(numbers)
        if not self.is_ordered:
            assert self.size
            return (numbers + rng.integers(1, max(2, self.size), count)) % self.size
        shifts = rng.normal(size=count) * np.exp(rng.uniform(*_SPREADS, size=count))
        moved: Floats = np.clip(numbers + shifts, 0, 1)
        if self.levels is None:
            return moved
        old, new = np.searchsorted(self._borders, [numbers, moved])
        last = len(self.levels) - 1
        upwards = (old == 0) | ((shifts > 0) & (old < last))
        beside = np.clip(old + np.where(upwards, 1, -1), 0, last)
        return np.asarray(self.levels[np.where(new == old, beside, new)])
