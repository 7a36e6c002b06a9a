"""A run's trials by number. In a long run, ended ones lie compressed until they are read."""

import base64
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple, TypeVar, overload

from pydantic import TypeAdapter

from nasop.engine.state.work import TrialState, TrialSummary

T = TypeVar("T")

SEGMENT = 256  # trials
RECENT_SEGMENTS = 8  # that are never compressed

_SEGMENT = TypeAdapter(list[TrialState])
_SUMMARIES = TypeAdapter(list[TrialSummary])
_summarize = attrgetter(*TrialSummary._fields)


class _Compressed(NamedTuple):
    trials: str
    summaries: str


@dataclass(eq=False, kw_only=True)
class Trials(Sequence[TrialState]):
    """A trial takes 5 kB as objects and a twentieth of that compressed, as in a snapshot."""

    length: int = 0
    expanded: dict[int, list[TrialState]] = field(default_factory=dict)  # by segment
    compressed: dict[int, _Compressed] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._read = self._expand

    def __len__(self) -> int:
        return self.length

    @overload
    def __getitem__(self, number: int) -> TrialState: ...
    @overload
    def __getitem__(self, number: slice) -> list[TrialState]: ...
    def __getitem__(self, number: int | slice) -> TrialState | list[TrialState]:
        if isinstance(number, slice):
            return [self[each] for each in range(self.length)[number]]
        if not 0 <= number < self.length:
            number = range(self.length)[number]
        segment, place = divmod(number, SEGMENT)
        return (self.expanded.get(segment) or self._read(segment))[place]

    def __iter__(self) -> Iterator[TrialState]:
        for segment in range(-(-self.length // SEGMENT)):
            yield from self.expanded.get(segment) or self._read(segment)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def summary(self, number: int) -> TrialState | TrialSummary:
        """It is far quicker to read than a compressed trial."""
        segment, place = divmod(number, SEGMENT)
        return (self.expanded.get(segment) or _summaries(self.compressed[segment].summaries))[place]

    def append(self, trial: TrialState) -> None:
        """The last segment is never compressed."""
        self.expanded.setdefault(self.length // SEGMENT, []).append(trial)
        self.length += 1

    def compress(self) -> None:
        """Whoever holds such a trial keeps a copy, which later events do not change."""
        recent = (self.length - 1) // SEGMENT - RECENT_SEGMENTS
        for segment, trials in list(self.expanded.items()):
            if segment <= recent and all(t.outcome and t.worker is None for t in trials):
                summaries = [TrialSummary(*_summarize(trial)) for trial in trials]
                self.compressed[segment] = _Compressed(
                    _compress(_SEGMENT, trials), _compress(_SUMMARIES, summaries)
                )
                del self.expanded[segment]

    @contextmanager
    def only_reading(self) -> Iterator[None]:
        """To go through many without keeping them expanded. A change to one would be lost."""
        outer, self._read = self._read, lru_cache(8)(self._decode)
        try:
            yield
        finally:
            self._read = outer

    def _expand(self, segment: int) -> list[TrialState]:
        return self.expanded.setdefault(segment, self._decode(segment))

    def _decode(self, segment: int) -> list[TrialState]:
        return _decompress(_SEGMENT, self.compressed[segment].trials)


@lru_cache(8)
def _summaries(compressed: str) -> list[TrialSummary]:
    return _decompress(_SUMMARIES, compressed)


def _compress(adapter: TypeAdapter[T], value: T) -> str:
    return base64.b64encode(zlib.compress(adapter.dump_json(value, by_alias=True), 1)).decode()


def _decompress(adapter: TypeAdapter[T], compressed: str) -> T:
    return adapter.validate_json(zlib.decompress(base64.b64decode(compressed)))
