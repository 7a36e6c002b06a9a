"""The requests in a run's folder that its journal has yet to take in."""

import asyncio
from contextlib import suppress

from nasop.store import Store, StoreError
from nasop.store.requests import Request, read_requests


class Requests:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._found: list[Request | None] = []
        self.announced = 0  # how many the resource had told of before the latest reading

    async def read(self, announced: int) -> None:
        with suppress(StoreError):  # the stop files are read with them, and tell of it
            self._found += await asyncio.to_thread(read_requests, self._store, len(self._found))
            self.announced = announced

    def after(self, taken: int) -> list[Request | None]:
        return self._found[taken:]
