"""Carries out a trim or a deletion. Either can be cut short and repeated. Raises StoreError."""

import shutil
from concurrent.futures import ThreadPoolExecutor

from nasop.client.old_runs.plan import Step
from nasop.client.old_runs.survey import Surveyed, exclusively
from nasop.engine.state import append_events
from nasop.engine.state.events import Event
from nasop.store import FolderStore, Store, StoreError, layout
from nasop.store.checkpoints import trial_keys
from nasop.store.files import explained

THREADS = 16


def trim(step: Step) -> None:
    """The journal comes first, so that the run never offers a checkpoint that is gone."""
    store = step.run.journal.store
    with exclusively(store):
        _record(step.run, list(step.swept))
        for event in step.swept:
            _delete(store, trial_keys(store, event.trial))
            _delete(store, store.keys(layout.program_folder(event.trial)))


def delete(step: Step) -> None:
    store = step.run.journal.store
    with exclusively(store):
        if not step.run.problem:
            _record(step.run, [])
        # Without its first batch no engine opens it, and with its last it is still listed.
        *batches, last = store.keys(layout.JOURNAL) or store.keys(layout.SNAPSHOTS)
        store.delete([key for key in store.keys(layout.SNAPSHOTS) + batches[:1] if key != last])
        _delete(store, [key for key in store.keys("") if key != last])
        store.delete([last])
        if isinstance(store, FolderStore):
            with explained("delete", store.path):
                shutil.rmtree(store.path)  # with what is no key


def _record(run: Surveyed, events: list[Event]) -> None:
    """In S3, which has no lock, this also finds out if the run has been taken up meanwhile."""
    if not append_events(run.journal, events):
        raise StoreError(f"{run.label} has changed just now, and was left alone")


def _delete(store: Store, keys: list[str]) -> None:
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(store.delete, (keys[start::THREADS] for start in range(THREADS))))
