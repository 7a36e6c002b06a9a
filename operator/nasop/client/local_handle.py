"""Runs an experiment on this machine, and reads it afterwards."""

import copy
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from nasop.api.errors import SpecError
from nasop.api.experiment import Experiment
from nasop.api.status import Status
from nasop.backends.local import LocalBackend
from nasop.client.foreground import local_store, run_in_foreground
from nasop.client.handle import Handle
from nasop.client.local import NAMESPACE, Result, check_runnable, is_bad_input
from nasop.results import FINAL_PHASES, StoredRun, find_run
from nasop.store import Store, StoreError, layout
from nasop.store.journal import Journal

T = TypeVar("T")


class LocalHandle(Handle):
    """It gives what the engine knew at its end, until the run has gone on in the store."""

    def __init__(self, experiment: Experiment, root: Store, result: Result) -> None:
        self.name, self.namespace = experiment.metadata.name, NAMESPACE
        self._root, self._run = root, experiment.spec.run
        self._journal = _journal_of(experiment, root)
        self._result = result
        self._last_batch = self._journal.newest() if result.is_stored else None

    def __repr__(self) -> str:
        return f"<nasop run at {self._journal.store.url}>"

    def status(self) -> Status:
        later = self._later_run()
        return later.status() if later else self._result.status

    def _read(self, reader: Callable[[StoredRun], T]) -> T | None:
        found = self._later_run() or self._result.run
        return copy.deepcopy(reader(found)) if found else None

    def _later_run(self) -> StoredRun | None:
        if self._journal.newest() == self._last_batch:
            return None
        return find_run(self._root, self.namespace, self.name, self._run)


def run_to_handle(
    experiment: Experiment, store: str | Path | None, launcher: str | None, digest: str
) -> Handle:
    """`launcher` is the socket of a server of the trials' function, and `digest` its digest."""
    check_runnable(experiment.spec)
    try:
        root, _ = local_store(experiment.spec, store)
    except StoreError as error:
        raise SpecError("store", str(error)) from None
    version = digest and f"function@{digest[:12]}"
    backend = partial(LocalBackend, launcher=launcher, function_version=version)
    result = run_in_foreground(experiment, store, backend)
    if is_bad_input(result.status):
        path, _, cause = (message := result.status.message).partition(": ")
        raise SpecError(path, cause) if cause and " " not in path else SpecError("", message)
    if result.status.phase not in FINAL_PHASES:  # after a second Ctrl-C
        raise KeyboardInterrupt
    if version and result.run:
        _warn_if_changed(result.run, version)
    return LocalHandle(experiment, root, result)


def _warn_if_changed(found: StoredRun, version: str) -> None:
    """Also where no trial has run, and so the status cannot tell of it."""
    if found.state.code_versions and all(version not in each for each in found.state.code_versions):
        warnings.warn(
            f"The function has changed since {found.name} ran. Its stored trials keep the scores "
            "of the old one. To start afresh, give another name or spec.run.",
            stacklevel=4,
        )


def _journal_of(experiment: Experiment, root: Store) -> Journal:
    folder = layout.run_folder(NAMESPACE, experiment.metadata.name, experiment.spec.run)
    return Journal(root.child(folder))
