"""Waits until experiments run again, once a stop flag has been cleared."""

import time
from contextlib import suppress
from dataclasses import dataclass

from nasop.api.status import Status
from nasop.api.units import format_duration
from nasop.client.flags import Outcome
from nasop.client.source import Source
from nasop.engine.runtime import BackendError
from nasop.engine.state import NotFound
from nasop.results import StoredRun
from nasop.store import FolderStore, StoreError, lock_run
from nasop.store.stopfile import read_stop_file

POLL_SECONDS = 0.5


class _CannotRun(Exception):
    """Waiting will not help."""


@dataclass(eq=False)
class Awaited:
    source: Source
    name: str
    run: str | None = None
    _found: StoredRun | None = None

    def look(self) -> tuple[bool, str]:
        """Whether the wait is over, and the news."""
        live = self.source.live_status(self.name)
        status = live or self._stored().status()
        if status.phase == "Succeeded":
            return True, "has succeeded, and has nothing left to run."
        if status.phase == "Failed":
            raise _CannotRun(status.message)
        if status.reason != "Unseen" and (flags := self._flags(status, is_live=bool(live))):
            raise _CannotRun(f"it is still stopped by {', '.join(flags)}.")
        if not live and not self._stored().is_from_cluster and self._is_left(status):
            raise _CannotRun("its `nasop run` has ended. Start that again.")
        is_running = status.reason in ("TrialsRunning", "Profiling")
        return is_running, "is running." if is_running else status.message

    def _is_left(self, status: Status) -> bool:
        """The journal of a killed `nasop run` says for minutes that its trials are running."""
        if status.phase == "Stopped" or status.reason == "Unattended":
            return True
        store = self._stored().store
        with suppress(StoreError), lock_run(store):
            return isinstance(store, FolderStore)
        return False

    def _stored(self) -> StoredRun:
        if self._found:
            self._found.refresh()
        self._found = self._found or self.source.find(self.name, self.run)
        return self._found

    def _flags(self, status: Status, is_live: bool) -> list[str]:
        """The stop files are read anew, as the status lags behind them by seconds."""
        seen = status.stopped_by.split(", ") if status.stopped_by else []
        on_resource = [flag for flag in seen if flag.startswith(("spec.stop", "annotation "))]
        if is_live and seen == on_resource:
            return seen
        try:
            found = self._stored()
        except (NotFound, StoreError, BackendError):  # the user may have no right to the store
            return seen
        files = map(read_stop_file, (found.store, found.root))
        return on_resource + [f.url for f in files if (f.url in seen if f.stop is None else f.stop)]


def await_running(experiments: dict[str, Awaited], timeout: float) -> Outcome:
    """Each is called by its key."""
    outcome, deadline, waiting = Outcome(), time.monotonic() + timeout, dict(experiments)
    while waiting:
        is_late = time.monotonic() >= deadline
        for label, awaited in list(waiting.items()):
            try:
                is_over, news = awaited.look()
            except (_CannotRun, NotFound) as error:
                outcome.failures.append(f"{label} cannot run: {error}")
                del waiting[label]
                continue
            except (StoreError, BackendError) as error:
                is_over, news = False, str(error)
            if is_over:
                outcome.messages.append(f"{label} {news}")
            elif is_late:
                waited = format_duration(timeout)
                outcome.failures.append(f"{label} does not run after {waited}: {news}")
            if is_over or is_late:
                del waiting[label]
        time.sleep(POLL_SECONDS if waiting else 0)
    return outcome
