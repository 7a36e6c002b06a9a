"""An experiment's timings since the operator started, in Prometheus's buckets."""

import bisect
import itertools
from typing import get_args

from prometheus_client.utils import floatToGoString

from nasop.engine.util import Timing

_WAITS = (1, 5, 15, 60, 300, 1800, 7200, float("inf"))
_OPERATIONS = (0.003, 0.01, 0.03, 0.1, 0.3, 1, 10, float("inf"))


class Tally:
    def __init__(self, bounds: tuple[float, ...]) -> None:
        self._bounds = bounds
        self._counts = [0] * len(bounds)
        self.total = 0.0

    def add(self, seconds: float) -> None:
        self._counts[bisect.bisect_left(self._bounds, seconds)] += 1
        self.total += seconds

    def buckets(self) -> list[tuple[str, int]]:
        bounds = map(floatToGoString, self._bounds)
        return list(zip(bounds, itertools.accumulate(self._counts), strict=True))


class Timings(dict[Timing, Tally]):
    def __init__(self) -> None:
        for timing in get_args(Timing):
            self[timing] = Tally(_WAITS if timing == "queue" else _OPERATIONS)

    def meter(self, timing: Timing, seconds: float) -> None:
        self[timing].add(seconds)
