"""What a target does."""

import platform
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from torch import Tensor, nn

# Each goes on for at least so many runs, and at least so many seconds.
WARM_UP, TIMED = (2, 0.002), (5, 0.008)


class Target(ABC):
    """A device to time networks on. Subclass it, and name your class in `hardware.target`.

    It is made with `hardware.settings` as keyword arguments. Any exception ends the profile. Set
    `drifts` if its speed changes with other work, as that of a shared CPU does.
    """

    drifts = False

    @abstractmethod
    def compile(self, module: nn.Module, example: Tensor, folder: Path) -> Any:
        """Gives what `measure` takes. `example` is one batch, and `folder` is this network's."""

    @abstractmethod
    def measure(self, compiled: Any) -> Sequence[float]:
        """Times one round. Returns the milliseconds of one or more runs, after any warm-up."""

    def device(self) -> str:
        """Names the device. An interrupted profile goes on only where this name is the same."""
        return type(self).__name__


def time_runs(run: Callable[[], object]) -> list[float]:
    """Warms up, and gives the milliseconds of each of the runs after that."""
    for count, seconds in WARM_UP, TIMED:
        times: list[float] = []
        end = time.perf_counter() + seconds
        while (start := time.perf_counter()) < end or len(times) < count:
            run()
            times.append(1000 * (time.perf_counter() - start))
    return times


def processor() -> str:
    with suppress(OSError):
        if found := re.search(
            r"(?m)^(model name|Model)\s*: (.+)", Path("/proc/cpuinfo").read_text()
        ):
            return found[2]
    return platform.machine()
