"""Finds a run in a store."""

import json
from collections.abc import Iterator
from contextlib import suppress

from nasop.api.errors import SpecError, did_you_mean
from nasop.engine.state.state import State
from nasop.engine.state.store import read_state
from nasop.store import FolderStore, Store, layout
from nasop.store.journal import Journal, JournalError


class NotFound(LookupError):
    """The message says what there is instead."""


class NotStarted(NotFound):
    """The runs' folders hold no journal, though perhaps a stop file."""

    def __init__(self, message: str, folders: list[Store]) -> None:
        super().__init__(message)
        self.folders = folders


def find_state(
    root: Store, namespace: str, name: str, run: str | None, other_than: str = ""
) -> tuple[Journal, State]:
    """The run's journal and state. Without `run`, those of the one whose spec was applied last."""
    names = root.folders(namespace)
    if name not in names:
        hint = did_you_mean(name, names)
        raise NotFound(f'{root.url} holds no experiment "{name}" in namespace {namespace}{hint}')
    runs = root.folders(f"{namespace}/{name}")
    if run is not None and run not in runs:
        raise NotFound(f'{name} has no run "{run}"{did_you_mean(run, runs)}')
    paths = [layout.run_folder(namespace, name, each) for each in runs if run in (None, each)]
    if paths == [other_than]:
        raise NotFound(f"that is this very run of {name}; name an earlier one")
    folders = [root.child(path) for path in paths if path != other_than]
    found = [(each, state) for each in map(Journal, folders) if (state := read_state(each))]
    if not found:
        raise NotStarted(f"{name} has not been started in {root.url}", folders)
    if other_than:  # a warm start has no use for a run that halted before its first trial
        found = [each for each in found if each[1].trials] or found
    return max(found, key=lambda each: each[1].applied)


def find_earlier(
    root: Store, own: str, name: str, run: str | None, field: str
) -> tuple[Journal, State]:
    """One that the spec of the run in the folder `own` names. Raises SpecError at `field`."""
    try:
        return find_state(root, own.split("/")[0], name, run, other_than=own)
    except (NotFound, JournalError) as error:
        raise SpecError(field, str(error)) from None


def check_store_exists(root: Store) -> None:
    """A mistyped folder would read as an empty store. Raises NotFound."""
    if isinstance(root, FolderStore) and not root.path.is_dir():
        raise NotFound(f"{root.url} does not exist")


def list_runs(root: Store, namespace: str) -> Iterator[tuple[str, str]]:
    """The name and the run of each folder, whether or not it holds a journal."""
    for name in root.folders(namespace):
        for run in root.folders(f"{namespace}/{name}"):
            yield name, run


def read_versions(store: Store) -> dict[str, list[str]]:
    with suppress(ValueError, TypeError, AttributeError, RecursionError):
        found = json.loads(store.get(layout.VERSIONS) or b"{}")
        return {name: list(map(str, values)) for name, values in found.items()}
    return {}
