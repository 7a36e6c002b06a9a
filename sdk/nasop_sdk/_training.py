"""What every library's callback needs of the Trial: reports, a folder to save in, safe stops."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import nasop_sdk

# After this line, nasop takes steps from reports alone. Libraries print the objective too.
ANNOUNCEMENT = "nasop_sdk: a callback reports this trial's steps"


def announce() -> bool:
    """Whether the script runs under nasop, which is then told that a callback reports."""
    if "NASOP_PARAMS" not in os.environ:
        return False
    if not nasop_sdk._is_function:  # of which nasop reads nothing but reports
        sys.stdout.flush()
        os.write(1, f"\n{ANNOUNCEMENT}\n".encode())
    return True


class Training:
    """One call of `train` or `fit`, in one rank."""

    _has_reported = False

    @classmethod
    def begin(cls, is_first_rank: bool = True) -> Training | None:
        """None after an earlier training, to which the trial's steps and checkpoints belong."""
        if not cls._has_reported:
            return cls(is_first_rank)
        print("nasop_sdk: only a script's first training is reported", file=sys.stderr)
        return None

    def __init__(self, is_first_rank: bool) -> None:
        trial = nasop_sdk._current
        if trial is None or trial._stop._owner != nasop_sdk._this_process():  # a spawned rank
            trial = nasop_sdk.Trial()
        self.trial = trial
        self._is_first_rank = is_first_rank
        self._hold = ExitStack()
        # Ranks save together, so they need a folder whose name all know. It is not uploaded.
        self.draft = trial._folder / "draft.tmp" if trial._folder else None
        self._clear_draft()
        # Another trial's save, as from a warm start, gives weights and no place in the training.
        self.resumed = trial.restored if trial.step else None
        self.weights = None if trial.step else trial.restored

    def report(self, metrics: Mapping[str, Any], is_last: bool, step: int | None = None) -> bool:
        """Ends a step, with what is in `draft` as its checkpoint. Returns whether to train on."""
        Training._has_reported = True
        if not self._is_first_rank:
            return not is_last
        # The flag keeps a trial from being paused at its end, and resumed past it.
        flag = {"stop_flag": True} if is_last else {}
        numbered = {**metrics, **flag, "step": step or self.trial.step + 1}
        self.trial.report(numbered, self._move_draft)
        return not is_last and self.trial._answer != "finish"

    def hold_stops(self) -> None:
        self._hold.enter_context(self.trial._stop.deferred())

    def allow_stops(self) -> None:
        """Exits if a stop has come while they were held."""
        self._hold.close()

    def safe_point(self) -> None:
        self.allow_stops()
        self.hold_stops()

    def _move_draft(self, folder: Path) -> None:
        assert self.draft
        for path in list(self.draft.iterdir()):
            path.rename(folder / path.name)

    def _clear_draft(self) -> None:
        if self.draft and self._is_first_rank:
            shutil.rmtree(self.draft, ignore_errors=True)
            self.draft.mkdir(parents=True, exist_ok=True)
