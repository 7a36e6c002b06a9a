"""The state together with its journal: record events now, and commit them before acting."""

import asyncio
import json
import logging
import uuid
from collections.abc import Callable
from dataclasses import dataclass

from pydantic import TypeAdapter, ValidationError

from nasop.engine.state.events import Event
from nasop.engine.state.reducer import apply_event
from nasop.engine.state.state import State
from nasop.engine.util import Meter, timed
from nasop.store import Store, StoreError
from nasop.store.journal import Journal, JournalError

FORMAT = 2
# In batches. A reader fetches all since the snapshot, and a small run's snapshot costs little.
SNAPSHOT_EVERY = 1000
SMALL_SNAPSHOT_EVERY = 100
# Raise it with any change to State or the reducer. A snapshot of another layout is passed over.
SNAPSHOT_LAYOUT = 24

log = logging.getLogger(__name__)


class Outdated(Exception):
    """Another writer was first. The state is now theirs, and what was uncommitted is dropped."""


@dataclass
class _Batch:
    format: int
    id: str  # lets a writer tell its own batch from an equal one of another's
    events: list[Event]


@dataclass
class _Snapshot:
    layout: int
    state: State


_BATCH = TypeAdapter(_Batch)
_SNAPSHOT = TypeAdapter(_Snapshot)


def read_state(journal: Journal) -> State | None:
    """None for a run that does not exist yet."""
    return _load(journal)[0]


def catch_up(journal: Journal, state: State) -> None:
    """Applies what has been written since `journal` was last read."""
    position = journal.position
    for number, batch in enumerate(journal.catch_up(), position + 1):
        _replay(state, batch, number)


def append_events(journal: Journal, events: list[Event]) -> bool:
    """For a run that no engine has open. False if it was written to since `journal` was read."""
    return journal.append(_BATCH.dump_json(_Batch(FORMAT, uuid.uuid4().hex, events), by_alias=True))


def _load(journal: Journal) -> tuple[State | None, int]:
    """The state, and how many batches of it came from a snapshot."""
    snapshot, batches = journal.load()
    state = _parse_snapshot(snapshot) if snapshot else None
    if snapshot and state is None:
        _, batches = journal.load(use_snapshot=False)
    skipped = journal.position - len(batches)
    for number, batch in enumerate(batches, skipped + 1):
        state = _replay(state, batch, number)
    return state, skipped


def _parse_snapshot(data: bytes) -> State | None:
    try:
        snapshot = _SNAPSHOT.validate_json(data)
    except ValidationError:
        return None
    return snapshot.state if snapshot.layout == SNAPSHOT_LAYOUT else None


def _replay(state: State | None, batch: bytes, number: int) -> State | None:
    try:
        document = json.loads(batch)
        if document["format"] > FORMAT:
            raise JournalError(f"batch {number} of the journal was written by a newer nasop")
        for event in _BATCH.validate_python(document).events:
            state = apply_event(state, event)
    except (ValueError, LookupError, TypeError, AssertionError, RecursionError) as error:
        detail = str(error).partition("\n")[0] or "it does not follow from those before it"
        raise JournalError(f"batch {number} of the journal is damaged: {detail}") from None
    return state


class StateStore:
    """Events take effect in memory at once. All that pile up during a write share the next."""

    def __init__(self, store: Store, on_change: Callable[[], None], meter: Meter) -> None:
        self._meter = meter
        self._journal = Journal(store)
        self._on_change = on_change
        self._state: State | None = None
        self.epoch = 0  # how often the state has been loaded
        self.has_written = False
        self._stale = True
        self._queued: list[Event] = []
        self._offered: tuple[bytes, int] | None = None  # a batch, and `_recorded` at its end
        self._recorded = self._committed = 0
        self._snapshot_position = 0
        self._exchange: asyncio.Task[None] | None = None

    @property
    def exists(self) -> bool:
        return self._state is not None

    @property
    def state(self) -> State:
        assert self._state
        return self._state

    @property
    def is_committed(self) -> bool:
        return not self._stale and self._committed == self._recorded

    def record(self, *events: Event) -> None:
        for event in events:
            try:
                self._state = apply_event(self._state, event)
            except Exception:
                self._stale = True  # half an event may have been applied
                raise
            self._queued.append(event)
            self._recorded += 1
            self._on_change()

    async def commit(self) -> None:
        """Returns once all that is recorded is stored. Raises Outdated or StoreError."""
        wanted = self._recorded
        while self._stale or self._committed < wanted:
            await self._join()

    async def refresh(self) -> None:
        """Raises Outdated if another writer has been at work."""
        await self.commit()
        await self._join()

    async def close(self) -> None:
        """Leaves a snapshot behind, so that readers of a resting run need not replay it."""
        if self._exchange:
            await asyncio.wait([self._exchange])
        if self.is_committed and self._journal.position > self._snapshot_position + 20:
            await self._save_snapshot(self._snapshot())

    async def _join(self) -> None:
        """One exchange with the store at a time, shared by all who wait."""
        epoch = self.epoch
        if self._exchange is None or self._exchange.done():
            self._exchange = asyncio.create_task(self._exchange_once())
            # All who wait may be cancelled, and then nobody else would take its error.
            self._exchange.add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.shield(self._exchange)
        if self.epoch != epoch:
            raise Outdated

    async def _exchange_once(self) -> None:
        if not self._stale:
            if self._committed < self._recorded:
                await self._append()
            elif await asyncio.to_thread(self._journal.catch_up):
                self._stale = True
        if self._stale:
            self._state, self._snapshot_position = await asyncio.to_thread(_load, self._journal)
            self._queued, self._offered, self._committed = [], None, self._recorded
            self._stale = False
            self.epoch += 1
            self._on_change()

    async def _append(self) -> None:
        snapshot = None
        if self._offered is None:  # else the last try may have landed, so it is repeated as it was
            batch = _BATCH.dump_json(_Batch(FORMAT, uuid.uuid4().hex, self._queued), by_alias=True)
            self._queued, self._offered = [], (batch, self._recorded)
            every = min(max(SMALL_SNAPSHOT_EVERY, len(self.state.trials) // 20), SNAPSHOT_EVERY)
            if self._journal.position + 1 >= self._snapshot_position + every:
                snapshot = self._snapshot()  # only now is the state exactly that of the batches
        batch, recorded = self._offered
        with timed(self._meter, "store"):
            is_ours = await asyncio.to_thread(self._journal.append, batch)
        if not is_ours:
            self._stale = True
            return
        self._offered, self._committed, self.has_written = None, recorded, True
        if snapshot:
            await self._save_snapshot(snapshot)

    def _snapshot(self) -> bytes:
        self.state.trials.compress()
        return _SNAPSHOT.dump_json(_Snapshot(SNAPSHOT_LAYOUT, self.state), by_alias=True)

    async def _save_snapshot(self, snapshot: bytes) -> None:
        self._snapshot_position = self._journal.position
        try:
            await asyncio.to_thread(self._journal.save_snapshot, self._journal.position, snapshot)
        except StoreError as error:
            log.warning("No snapshot was saved, which only slows the next start: %s", error)
