"""Locks a run for one `nasop run`, and clears away what a killed one has left."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from nasop.backends.local import (
    WorkerFolder,
    discard_workers,
    left_behind,
)
from nasop.store import FolderStore, Store, StoreError, lock_run
from nasop.store.files import remove_temporaries
from nasop.store.journal import Journal


@contextmanager
def locked_folder(store: Store, endpoint: str | None) -> Iterator[Path]:
    """Locks the run's folder on this machine. For S3, one in the cache stands in."""
    home = store if isinstance(store, FolderStore) else FolderStore(_cache_folder(store, endpoint))
    with ExitStack() as stack:
        try:
            stack.enter_context(lock_run(home))
        except StoreError as error:
            raise StoreError(str(error) if home is store else f"{store.url}: {error}") from None
        if (home is not store or left_behind(home.path)) and Journal(store).newest() is None:
            discard_workers(home.path)  # the run has been deleted since
            if home is not store:
                home.delete(home.keys(""))  # what its programs saved
        if any(map(_writes_to_store, left_behind(home.path))):
            stack.callback(remove_temporaries, home.path)
        else:
            remove_temporaries(home.path)
        yield home.path


def _writes_to_store(worker: WorkerFolder) -> bool:
    """The built-in trainer does so itself. A program's sidecar has died with its runner."""
    record = worker.read()
    return bool(record and not record.is_program and worker.is_in_use())


def _cache_folder(store: Store, endpoint: str | None) -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    cache = Path(os.environ.get("NASOP_CACHE") or caches / "nasop")
    server = endpoint or os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    return cache / "runs" / hashlib.sha256(os.fsencode(f"{server} {store.url}")).hexdigest()[:16]
