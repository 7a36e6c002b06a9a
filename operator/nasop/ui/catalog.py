"""All the runs that the UI can show."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from nasop.api.status import Status
from nasop.client.source import Listed, Source
from nasop.engine.runtime import BackendError
from nasop.engine.state import NotFound
from nasop.store import FolderStore, Store, open_store
from nasop.store.journal import READERS, JournalError
from nasop.ui.live_run import LiveRun
from nasop.ui.origin import Origin, RunKey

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
            found = self._on_cluster() if self._root is None else self._in_store(self._root)
            for each in list(self._runs.values()):
                each.rest()
            return found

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
        if isinstance(root, FolderStore) and not root.path.is_dir():
            raise NotFound(f"{root.url} does not exist")
        keys = [
            RunKey(namespace, name, run)
            for namespace in (
                [self.origin.namespace] if self.origin.namespace else root.folders("")
            )
            for name in root.folders(namespace)
            for run in root.folders(f"{namespace}/{name}")
        ]
        with ThreadPoolExecutor(1 if isinstance(root, FolderStore) else READERS) as pool:
            statuses = list(pool.map(self._status_of, keys))
        return [Listed(*key, status) for key, status in zip(keys, statuses, strict=True) if status]

    def _status_of(self, key: RunKey) -> Status | None:
        try:
            return self.run(key).summary()
        except NotFound:
            return None
        except JournalError as error:  # which must not hide the others
            return Status(phase="Failed", reason="JournalDamaged", message=str(error))
        finally:
            self.run(key).rest()
