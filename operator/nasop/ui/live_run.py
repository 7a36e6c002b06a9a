"""A run that is kept in memory, and brought up to date as the page asks for it."""

import itertools
import math
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from nasop.api.status import Status
from nasop.client.source import Source
from nasop.engine.state import NotFound
from nasop.report.findings import Findings
from nasop.results import FINAL_PHASES
from nasop.store import layout
from nasop.store.journal import Journal
from nasop.ui.origin import UNREADABLE, Origin, RunKey
from nasop.ui.snapshot import Snapshot

FRESH_SECONDS = 0.5
KEPT_SECONDS = 300  # for which a run stays in memory after it was last seen, at the least
_ANALYSIS_SHARE = 0.1  # of the time, at most
_FIRST_BATCH = f"{layout.JOURNAL}/{1:010d}.json"
# They begin with the time, so that a page that outlives the server takes none for one it has.
_versions = itertools.count(time.time_ns())


class LiveRun:
    """Requests come on threads, and read the state only within `reading`."""

    def __init__(self, origin: Origin, key: RunKey) -> None:
        self.origin, self.key = origin, key
        self.status: Status | None = None
        self.is_current = True  # on a cluster, only an experiment's current run can be steered
        self.problem: Exception | None = None  # why the latest refresh failed
        self.findings_version = 0
        self._lock, self._analysis = threading.RLock(), threading.Lock()
        self._connection = ExitStack()
        self._source: Source | None = None
        self._snapshot: Snapshot | None = None
        self._unloaded: Journal | None = None  # of a state that has been dropped
        self._identity: bytes | None = None
        self._refreshed = self._seen = self._next_analysis = -math.inf
        self._findings: tuple[int, Findings] | None = None

    @contextmanager
    def reading(self) -> Iterator[Snapshot]:
        """Raises one of UNREADABLE if the run has never been read."""
        with self._lock:
            self._seen = time.monotonic()
            if self._snapshot is None:
                self.refresh()
            if self._snapshot is None:
                assert self.problem
                raise self.problem.with_traceback(None)
            yield self._snapshot

    @property
    def source(self) -> Source:
        with self._lock:
            if self._source is None:
                self._source = self._connection.enter_context(self.origin.open(self.key.namespace))
            return self._source

    def refresh(self) -> None:
        """A failure is kept as `problem`, beside what was read before."""
        with self._lock:
            is_loaded = self._snapshot or self.problem
            if is_loaded and time.monotonic() < self._refreshed + FRESH_SECONDS:
                return
            # The analysis reads the state without the lock, so as to hold up no other reader.
            if not self._analysis.acquire(blocking=False):
                return
            try:
                self._read()
                self.problem = None
            except UNREADABLE as error:
                self.problem = error
                if isinstance(error, NotFound):
                    self._snapshot = self._findings = None
                self.close()  # a tunnel or a key may be what has failed
            finally:
                self._refreshed = time.monotonic()
                self._analysis.release()

    def summary(self) -> Status:
        """For the list of a store's runs. Raises one of UNREADABLE."""
        with self._lock:
            if not (self._unloaded and self.status) or self._has_news(self._unloaded):
                self.refresh()
            if self.problem:
                raise self.problem.with_traceback(None)
            assert self.status
            return self.status

    @property
    def trials_in_memory(self) -> int:
        return len(snapshot.run.state.trials) if (snapshot := self._snapshot) else 0

    def unload(self) -> None:
        """Frees the memory of a run that has ended, unless it was seen lately."""
        with self._lock:
            is_over = self.status and self.status.phase in FINAL_PHASES
            is_unseen = time.monotonic() > self._seen + KEPT_SECONDS
            if self._snapshot and is_over and is_unseen and not self._analysis.locked():
                self._unloaded = self._snapshot.run.journal
                self._snapshot = self._findings = None
                self.close()

    def findings(self, may_be_stale: bool = False) -> Findings:
        """Those of a running search are renewed only every so often."""
        if (known := self._findings) and (may_be_stale or not self._is_analysis_due()):
            return known[1]
        with self.reading() as snapshot:
            is_ours = self._analysis.acquire(blocking=False)
        if not is_ours:
            with self._analysis:  # another request is at it
                pass
            return self.findings(may_be_stale=True)
        try:
            began = time.monotonic()
            self._findings = known = snapshot.version, Findings.of(snapshot.run)
            self._next_analysis = began + (time.monotonic() - began) / _ANALYSIS_SHARE
        finally:
            self._analysis.release()
        return known[1]

    def close(self) -> None:
        self._source = None
        self._connection.close()

    def _is_analysis_due(self) -> bool:
        snapshot, known = self._snapshot, self._findings
        if snapshot is None or known is None:
            return True
        is_over = self.status and self.status.phase in FINAL_PHASES
        is_time = is_over or time.monotonic() >= self._next_analysis
        return bool(known[0] != snapshot.version and is_time)

    def _read(self) -> None:
        is_connected, snapshot = self._source is not None, self._snapshot
        live = self.source.live_status(self.key.name)  # first, so that it is never the newer
        live = live if live and self.key.is_subject_of(live) else None
        self.is_current = self.origin.store is not None or live is not None
        if live or not snapshot:
            self.status = live
        if is_connected and snapshot and _identity_of(snapshot.run.journal) == self._identity:
            position = snapshot.run.journal.position
            snapshot.run.refresh()
            if snapshot.run.journal.position != position:
                snapshot = Snapshot(snapshot.run, next(_versions), snapshot.charts.read_curves)
        else:
            run = self.source.find(self.key.name, self.key.run)
            self._identity, self._findings, self._unloaded = _identity_of(run.journal), None, None
            snapshot = Snapshot(run, next(_versions), {})
        self._snapshot, self.status = snapshot, live or snapshot.run.status()
        if self._is_analysis_due():
            self.findings_version = snapshot.version

    def _has_news(self, journal: Journal) -> bool:
        probe = Journal(journal.store)
        probe.position = journal.position
        return _identity_of(journal) != self._identity or bool(probe.catch_up())


def _identity_of(journal: Journal) -> bytes | None:
    """A batch begins with a random id, which tells a run from one that was made in its place."""
    return journal.store.get(_FIRST_BATCH, 100)
