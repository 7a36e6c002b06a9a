"""Times networks on a target, a chunk of them at a time."""

import math
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor, nn

from nasop.protocol import Timing
from nasop_trial.errors import Invalid, TrialError
from nasop_trial.targets.base import Target

# A chunk ends at so many networks, or once compiling and a first round have taken so long.
CHUNK, CHUNK_SECONDS = 25, 10.0


class Subject(NamedTuple):
    title: str  # for messages
    module: nn.Module
    example: Tensor


@dataclass
class _Compiled:
    title: str
    program: Any
    runs: list[float] = field(default_factory=list)
    rounds: list[float] = field(default_factory=list)  # the median of each


class Stopwatch:
    """The rounds of a chunk take turns, so that a busy moment spoils one round of each network.

    A shared CPU can be twice as slow for minutes on end. So a `reference` network runs between any
    two rounds, and they are scaled to a moment at which it takes `pace` milliseconds.
    """

    def __init__(
        self, target: Target, rounds: int, reference: Subject | None = None, pace: float = 1.0
    ) -> None:
        self._target, self._rounds, self.pace = target, rounds, pace
        self._home = tempfile.TemporaryDirectory()
        self._reference = reference and self._compile(reference, Path(self._home.name))

    @property
    def usual_pace(self) -> float:
        """What the reference network has taken so far, as a median."""
        rounds = self._reference.rounds if self._reference else []
        return float(np.median(rounds)) if rounds else self.pace

    def time(self, subjects: Iterable[Subject]) -> Iterator[list[Timing]]:
        waiting = iter(subjects)
        while chunk := self._chunk(waiting):
            yield [_summary(each) for each in chunk]

    def _chunk(self, waiting: Iterator[Subject]) -> list[_Compiled]:
        chunk: list[_Compiled] = []
        with tempfile.TemporaryDirectory() as scratch:
            end = time.monotonic() + CHUNK_SECONDS
            for subject in waiting:
                (folder := Path(scratch, str(len(chunk)))).mkdir()
                chunk.append(self._compile(subject, folder))
                self._round(chunk[-1:])
                if len(chunk) == CHUNK or time.monotonic() > end:
                    break
            for _ in range(1, self._rounds if chunk else 0):
                self._round(chunk)
        return chunk

    def _compile(self, subject: Subject, folder: Path) -> _Compiled:
        with _blaming(f"compile {subject.title}"):
            program = self._target.compile(subject.module, subject.example, folder)
        return _Compiled(subject.title, program)

    def _round(self, networks: list[_Compiled]) -> None:
        after = self._slowness()
        for network in networks:
            before, runs, after = after, self._measure(network), self._slowness()
            scaled = [run / math.sqrt(before * after) for run in runs]
            network.runs += scaled
            network.rounds.append(float(np.median(scaled)))

    def _slowness(self) -> float:
        if not (reference := self._reference):
            return 1.0
        reference.rounds.append(float(np.median(self._measure(reference))))
        return reference.rounds[-1] / self.pace

    def _measure(self, network: _Compiled) -> list[float]:
        with _blaming(f"measure {network.title}"):
            runs = [float(run) for run in self._target.measure(network.program)]
            if not (runs and all(0 < run < math.inf for run in runs)):
                raise Invalid(f"expected milliseconds above 0, not {runs[:5]}")
        return runs


def _summary(network: _Compiled) -> Timing:
    low, high = np.percentile(network.runs, [25, 75])
    return Timing(float(np.median(network.rounds)), float(high - low)).times(1)


@contextmanager
def _blaming(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = error if isinstance(error, TrialError) else f"{type(error).__name__}: {error}"
        raise Invalid(f"The target could not {what}: {cause}") from error
