"""What all the parts of one run's loop work with."""

from dataclasses import dataclass, field

from nasop.engine.observe.observed import ObservedState
from nasop.engine.observe.observer import Observer
from nasop.engine.runtime import Backend
from nasop.engine.state import State, StateStore
from nasop.engine.state import events as e
from nasop.engine.util import Meter, clip, printable
from nasop.protocol import StoreAddress
from nasop.store import Store

MAX_WARNING_KINDS = 32


@dataclass(frozen=True)
class RunContext:
    state_store: StateStore
    observer: Observer
    backend: Backend
    root: Store
    store: Store  # the run's own folder
    address: StoreAddress
    meter: Meter
    warnings: dict[str, str] = field(default_factory=dict)  # the latest from each source

    @property
    def state(self) -> State:
        """Another object once the journal has been loaded again, which raises `epoch`."""
        return self.state_store.state

    @property
    def epoch(self) -> int:
        return self.state_store.epoch

    def now(self) -> float:
        return self.observer.clock()

    def observed(self) -> ObservedState:
        return self.observer.observed()

    def record(self, *events: e.Event) -> None:
        self.state_store.record(*events)

    def warn(self, kind: str, message: str) -> None:
        """Records a warning for the rest of the run, unless it has one of that kind."""
        known = self.state.warnings
        if kind not in known and len(known) < MAX_WARNING_KINDS:
            self.record(e.Warned(at=self.now(), kind=kind, message=clip(printable(message))))

    def note_code(self, number: int) -> None:
        """Records which version of its script or image a worker runs, if that is news."""
        worker = self.state.workers.get(number)
        if worker and (version := self.backend.code_version(number)) not in (None, worker.code):
            assert version is not None
            self.record(e.CodeSeen(worker=number, version=version))

    async def commit(self) -> None:
        await self.state_store.commit()
