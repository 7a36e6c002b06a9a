"""The checkpoint folders of a run's programs, on this machine."""

import heapq
import shutil
from functools import partial
from pathlib import Path

from nasop.engine.state import State, rank
from nasop.store import layout


class ProgramFolders:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._present: set[int] | None = None  # looked for when first needed
        self._reviewed: object = None

    def path(self, trial: int) -> Path:
        return self._home / layout.program_folder(trial)

    def scratch(self, trial: int) -> Path:
        """Its sidecar's."""
        return self._home / layout.sidecar_folder(trial)

    def make(self, trial: int) -> Path:
        self.path(trial).mkdir(parents=True, exist_ok=True)
        self.scratch(trial).mkdir(exist_ok=True)
        if self._present is not None:
            self._present.add(trial)
        return self.path(trial)

    def remove(self, trial: int) -> None:
        for folder in self.scratch(trial), self.path(trial):
            shutil.rmtree(folder, ignore_errors=True)
        if self._present is not None:
            self._present.discard(trial)

    def remove_copies(self) -> None:
        """Those that a sidecar was uploading when it was killed. None may be running."""
        for path in self._home.glob(f"{layout.sidecar_folder('*')}/tmp*/"):
            shutil.rmtree(path, ignore_errors=True)

    def outranked(self, state: State) -> list[int]:
        """The trials whose folder `checkpoints.keepTop` has no place for."""
        top, kept = state.spec.checkpoints.keep_top, len(state.finished_with_checkpoints)
        situation = top, len(state.finished), kept, list(state.workers)
        if top is None or situation == self._reviewed:
            return []
        self._reviewed = situation
        if self._present is None:
            self._present = {t.number for t in state.trials if self.path(t.number).exists()}
        ended = [trial for number in self._present if (trial := state.trials[number]).outcome]
        # If the upload of one of the best has failed, its folder is the only copy.
        best = {trial.number for trial in heapq.nsmallest(top, ended, partial(rank, state))}
        return [
            t.number
            for t in ended
            if t.worker is None and not t.checkpoints and t.number not in best
        ]
