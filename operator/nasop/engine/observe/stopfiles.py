"""The two stop files that a run obeys."""

import asyncio
from collections.abc import Callable

from nasop.engine.util import Clock
from nasop.store import Store
from nasop.store.stopfile import StopFile, read_stop_file


class StopFiles:
    def __init__(self, stores: list[Store], clock: Clock, interval: Callable[[], float]) -> None:
        self._stores = stores
        self._clock = clock
        self._interval = interval
        self._files: list[StopFile] = []
        self.next_read = 0.0

    @property
    def are_known(self) -> bool:
        return bool(self._files)

    @property
    def stopped_trials(self) -> frozenset[int]:
        """The trials that the first file, the run's own, names."""
        return self._files[0].trials if self._files else frozenset()

    def forget_if_old(self) -> None:
        """Nobody watches them once a run has succeeded, so they may change before it reopens."""
        if self._clock() > self.next_read + self._interval():
            self._files, self.next_read = [], 0.0

    async def read(self) -> None:
        self._files = await asyncio.to_thread(lambda: [read_stop_file(s) for s in self._stores])
        self.next_read = self._clock() + self._interval()

    def flags(self, before: list[str]) -> list[str]:
        """The files that say stop. One that cannot be read goes on saying what it did `before`."""
        return [f.url for f in self._files if (f.url in before if f.stop is None else f.stop)]

    def problems(self) -> list[str]:
        return [f"{file.url}: {file.problem}" for file in self._files if file.problem]
