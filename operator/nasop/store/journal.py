"""A run's history: numbered batches that are never changed, and snapshots as a cache of them."""

import gzip
import re
import zlib
from concurrent.futures import ThreadPoolExecutor

from nasop.store.base import Store
from nasop.store.folder import FolderStore
from nasop.store.layout import JOURNAL, SNAPSHOTS

KEPT_SNAPSHOTS = 2
READERS = 16

_NUMBERED = re.compile(rf"{JOURNAL}/([0-9]{{10}})\.json|{SNAPSHOTS}/([0-9]{{10}})\.json\.gz")


class JournalError(Exception):
    """Part of the history is gone. Unlike a StoreError, it will not pass by waiting."""


class Journal:
    """Batches count from 1, and no two may be equal.

    A call that raises leaves `position` alone. Only `save_snapshot` and `newest` may run beside
    another call.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self.position = 0  # how many batches have been read or written

    def load(self, use_snapshot: bool = True) -> tuple[bytes | None, list[bytes]]:
        """The newest whole snapshot, if any, and all the batches after it."""
        snapshots = self._numbers(SNAPSHOTS)
        start, snapshot = self._newest_whole(snapshots) if use_snapshot else (0, None)
        numbers = self._numbers(JOURNAL, start)
        # A snapshot proves that its batches once existed.
        last = max(numbers + snapshots, default=0)
        if last and last not in numbers:
            raise self._gap(last)
        batches = self._fetch(start, last)
        self.position = last
        return snapshot, batches

    def catch_up(self) -> list[bytes]:
        """The batches that others have written after `position`."""
        first = self.store.get(_batch_key(self.position + 1))
        if first is None:
            return []
        start = self.position + 1
        last = max(self._numbers(JOURNAL, start), default=start)
        batches = [first, *self._fetch(start, last)]
        self.position = last
        return batches

    def append(self, batch: bytes) -> bool:
        """False if another writer was first. After a StoreError, offer the same batch again."""
        key = _batch_key(self.position + 1)
        if not self.store.create(key, batch) and self.store.get(key) != batch:
            return False
        self.position += 1
        return True

    def save_snapshot(self, position: int, data: bytes) -> None:
        """`data` stands for the first `position` batches."""
        self.store.put(_snapshot_key(position), gzip.compress(data, compresslevel=1))
        self.store.delete(map(_snapshot_key, self._numbers(SNAPSHOTS)[:-KEPT_SNAPSHOTS]))

    def oldest(self) -> bytes:
        """The first batch, which never changes."""
        return self._batch(1)

    def newest(self) -> bytes | None:
        """The last batch in the store."""
        start = max([self.position, *self._numbers(SNAPSHOTS)])
        last = max(self._numbers(JOURNAL, start), default=start)
        return self._batch(last) if last else None

    def _numbers(self, folder: str, start: int = 0) -> list[int]:
        """The numbers in `folder` from `start` on. Other files are not ours, and are skipped."""
        after = _batch_key(start - 1) if start else ""
        matches = map(_NUMBERED.fullmatch, self.store.keys(folder, after))
        return [int(match[1] or match[2]) for match in matches if match]

    def _newest_whole(self, snapshots: list[int]) -> tuple[int, bytes | None]:
        for position in reversed(snapshots):
            if packed := self.store.get(_snapshot_key(position)):
                try:
                    return position, gzip.decompress(packed)
                except (OSError, EOFError, zlib.error):
                    continue
        return 0, None

    def _fetch(self, start: int, last: int) -> list[bytes]:
        # By number and not from the listing, which can skip a batch that is written meanwhile.
        numbers = range(start + 1, last + 1)
        if len(numbers) < 2 or isinstance(self.store, FolderStore):  # threads only slow a disk
            return [self._batch(number) for number in numbers]
        batches: list[bytes] = []
        with ThreadPoolExecutor(READERS) as pool:
            for offset in range(0, len(numbers), 1000):
                batches += pool.map(self._batch, numbers[offset : offset + 1000])
        return batches

    def _batch(self, number: int) -> bytes:
        batch = self.store.get(_batch_key(number))
        if batch is None:
            raise self._gap(number)
        return batch

    def _gap(self, number: int) -> JournalError:
        return JournalError(
            f"the journal has a gap: {self.store.url}/{_batch_key(number)} is missing; "
            "restore it, or set a new spec.run to start afresh"
        )


def _batch_key(number: int) -> str:
    return f"{JOURNAL}/{number:010d}.json"


def _snapshot_key(position: int) -> str:
    return f"{SNAPSHOTS}/{position:010d}.json.gz"
