"""All the runs that the UI can show."""

import threading
from contextlib import ExitStack

from nasop.api.status import Status
from nasop.client.source import Listed, Source
from nasop.engine.runtime import BackendError
from nasop.engine.state import NotFound, check_store_exists, list_runs
from nasop.engine.util import DaemonThreads
from nasop.store import FolderStore, Store, open_store
from nasop.store.journal import READERS, JournalError
from nasop.ui.live_run import LiveRun
from nasop.ui.origin import Origin, RunKey

KEPT_TRIALS = 50_000  # beyond which runs that have ended are dropped from memory
_FORBIDDEN = 403


class Catalog:
    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self._root = None if origin.store is None else open_store(origin.store)
        self._lock, self._listing = threading.Lock(), threading.Lock()
        self._runs: dict[RunKey, LiveRun] = {}
        self._connection = ExitStack()
        self._cluster: Source | None = None
        self._is_everywhere = origin.namespace is None

    def run(self, key: RunKey) -> LiveRun:
        with self._lock:
            if key not in self._runs:
                self._runs[key] = LiveRun(self.origin, key)
            return self._runs[key]

    def listed(self) -> list[Listed]:
        """Of every namespace that may be read, unless the user has named one."""
        with self._listing:
            self._free_memory(list(self._runs.values()))
            return self._on_cluster() if self._root is None else self._in_store(self._root)

    def close(self) -> None:
        for each in self._runs.values():
            each.close()
        self._connection.close()

    def _on_cluster(self) -> list[Listed]:
        if self._cluster is None:
            self._cluster = self._connection.enter_context(self.origin.open(self.origin.namespace))
        try:
            return self._cluster.experiments(self._is_everywhere)
        except BackendError as error:
            if self._is_everywhere and getattr(error, "status", None) == _FORBIDDEN:
                self._is_everywhere = False
                return self._on_cluster()
            self._cluster = None  # the kubeconfig is read anew, as after a login
            self._connection.close()
            raise

    def _in_store(self, root: Store) -> list[Listed]:
        """Unlike `Source.experiments`, it reads only what is new in each journal."""
        check_store_exists(root)
        namespaces = [self.origin.namespace] if self.origin.namespace else root.folders("")
        keys = [RunKey(each, *run) for each in namespaces for run in list_runs(root, each)]
        # No pool, whose threads would hold up Ctrl-C while a store does not answer.
        threads, at_once = DaemonThreads("ui"), 1 if isinstance(root, FolderStore) else READERS
        groups = (keys[start : start + at_once] for start in range(0, len(keys), at_once))
        statuses = [status for group in groups for status in threads.map(self._status_of, group)]
        return [Listed(*key, status) for key, status in zip(keys, statuses, strict=True) if status]

    def _status_of(self, key: RunKey) -> Status | None:
        try:
            return self.run(key).summary()
        except NotFound:
            return None
        except JournalError as error:  # which must not hide the others
            return Status(phase="Failed", reason="JournalDamaged", message=str(error))
        finally:
            self._free_memory([self.run(key)])

    def _free_memory(self, runs: list[LiveRun]) -> None:
        excess = sum(each.trials_in_memory for each in list(self._runs.values())) - KEPT_TRIALS
        for each in runs:
            if excess > 0:
                before = each.trials_in_memory
                each.unload()
                excess -= before - each.trials_in_memory
