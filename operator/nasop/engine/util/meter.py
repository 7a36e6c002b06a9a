"""How long things take, for whoever wants to know."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

# queue: from a trial's being given to a worker until that worker runs.
Timing = Literal["queue", "reconcile", "store", "suggest"]
Meter = Callable[[Timing, float], None]


def unmetered(timing: Timing, seconds: float) -> None:
    pass


@contextmanager
def timed(meter: Meter, timing: Timing) -> Iterator[None]:
    began = time.perf_counter()
    try:
        yield
    finally:
        meter(timing, time.perf_counter() - began)


Clock = Callable[[], float]
