"""What each run of a namespace takes up, and whether anything uses it."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from nasop.backends.local import left_behind
from nasop.client.old_runs import references
from nasop.client.old_runs.references import Reference
from nasop.engine.decide import outranked
from nasop.engine.runtime import BackendError
from nasop.engine.state import State, list_runs, read_state
from nasop.engine.state.events import CheckpointsSwept
from nasop.results import FINAL_PHASES, StoredRun
from nasop.store import FolderStore, Store, StoreError, layout, lock_run
from nasop.store.journal import Journal, JournalError

# An engine with running trials writes at least once a minute, unless the store is away.
SILENCE_SECONDS = 3600
_WEIGHTS = re.compile(r"trials/([0-9]+)/(?:checkpoints|saves|program)/")
_HISTORY = re.compile(rf"({layout.JOURNAL}|{layout.SNAPSHOTS})/[0-9]{{10}}\.json(\.gz)?")

Experiments = Callable[[str], list[dict[str, Any]]]  # those of a namespace; raises BackendError


@dataclass(eq=False)
class Surveyed:
    """It holds no state, of which a namespace's would not fit into memory."""

    namespace: str
    name: str
    run: str
    journal: Journal
    size: int
    weights: Counter[int]  # bytes, by trial
    phase: str = "Unreadable"
    last_active: float | None = None
    problem: str | None = None  # with its journal
    in_use: str | None = None
    is_from_cluster: bool = True
    references: set[Reference] = field(default_factory=set)
    spare: list[CheckpointsSwept] = field(default_factory=list)  # what a trim would remove

    @property
    def label(self) -> str:
        return f"{self.name}/{self.run}"

    def to_json(self) -> dict[str, Any]:
        """These keys are public."""
        return {
            "namespace": self.namespace,
            "name": self.name,
            "run": self.run,
            "phase": self.phase,
            "lastActive": self.last_active,
            "bytes": self.size,
            "checkpointBytes": self.weights.total(),
            "inUse": self.in_use,
        }


def survey(root: Store, namespace: str, ask: Experiments, keep: int = 1) -> list[Surveyed]:
    """A folder without a journal is no run, and is left out."""
    folders = list_runs(root, namespace)
    runs = [found for each in folders if (found := _survey_run(root, namespace, *each, keep))]
    if runs and not isinstance(root, FolderStore):  # which no operator uses
        _mark_named(runs, namespace, ask)
    return runs


@contextmanager
def exclusively(store: Store) -> Iterator[None]:
    """Keeps `nasop run` out of a folder. Raises StoreError if that or a worker is in there."""
    with lock_run(store):
        workers = left_behind(store.path) if isinstance(store, FolderStore) else []
        if any(worker.is_in_use() for worker in workers):
            raise StoreError(f"the trials of a killed `nasop run` are still ending: {store.url}")
        yield


def _survey_run(root: Store, namespace: str, name: str, run: str, keep: int) -> Surveyed | None:
    journal = Journal(root.child(layout.run_folder(namespace, name, run)))
    sizes, weights = journal.store.sizes(""), Counter[int]()
    if not any(map(_HISTORY.fullmatch, sizes)):
        return None
    for key, size in sizes.items():
        if match := _WEIGHTS.match(key):
            weights[int(match[1])] += size
    found = Surveyed(namespace, name, run, journal, sum(sizes.values()), weights)
    try:
        if (state := read_state(journal)) is None:
            return None
    except JournalError as error:
        found.problem = str(error)
        return found
    stored = StoredRun(root, journal, state)
    found.phase, found.is_from_cluster = stored.status().phase, stored.is_from_cluster
    seen = (attempt.seen for _, attempt in state.all_open_attempts())
    found.last_active = max(
        state.applied, state.progressed, *seen, *(t.ended for t in state.trials)
    )
    found.references, found.spare = references.of_state(state), _spare(state, keep, weights)
    if found.phase not in FINAL_PHASES and _is_going_on(journal.store, found.last_active):
        found.in_use = "it is going on"
    return found


def _is_going_on(store: Store, last_active: float) -> bool:
    if not isinstance(store, FolderStore):
        return time.time() < last_active + SILENCE_SECONDS
    try:
        with exclusively(store):
            return False
    except StoreError:
        return True


def _spare(state: State, keep: int, weights: Counter[int]) -> list[CheckpointsSwept]:
    """Also what an interrupted trim has left. A test score lasts only as long as its checkpoint."""
    doomed = outranked(state, keep)
    doomed |= {t.number for t in state.trials if t.was_swept and t.outcome and not t.checkpoints}
    return [
        CheckpointsSwept(
            trial=trial.number,
            revision=trial.checkpoint_revision,
            removed=[each.folder for each in trial.checkpoints],
        )
        for trial in (state.trials[number] for number in sorted(doomed))
        if not trial.test and (trial.checkpoints or trial.number in weights)
    ]


def _mark_named(runs: list[Surveyed], namespace: str, ask: Experiments) -> None:
    try:
        bodies = ask(namespace)
    except BackendError as error:
        for run in runs:
            if run.is_from_cluster and not run.in_use:
                run.in_use = f"its cluster may still name it, and cannot be asked ({error})"
        return
    for body in bodies:
        for reference in references.of_experiment(body):
            for run in runs:
                if reference.is_to(run.name, run.run) and not run.in_use:
                    name = body["metadata"]["name"]
                    run.in_use = f"the experiment {name} names it in {reference.field}"
