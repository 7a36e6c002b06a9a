"""Progress for a pipe or a log: a line for each trial."""

import math
import time

from nasop.api.status import Status
from nasop.client.display.formatting import as_text
from nasop.client.display.progress import Progress, in_one_line, notes_on, progress_line
from nasop.engine.state import State
from nasop.results import StoredRun

PRINT_EVERY, PRINT_PROFILE_EVERY = 30.0, 10.0


class LineProgress(Progress):
    def __init__(self, name: str, since: float) -> None:
        super().__init__(name, since)
        self._printed_at = -math.inf
        self._printed_trials: int | None = None

    def show(self, run: StoredRun, status: Status) -> None:
        self._print_finished(run.state, status)
        self._print_progress(run.state, status)
        self._print_notes(status)
        self._print_warnings(status)

    def _show_last(self, run: StoredRun, status: Status) -> None:
        self._print_finished(run.state, status)

    def _print_finished(self, state: State, status: Status) -> None:
        if self._printed_trials is None:
            self._printed_trials = 0
            self._print(f"{self._name}: results are kept in {status.storage}")
        metric = state.spec.objectives[0].metric
        for trial in (state.trials[number] for number in state.finished[self._printed_trials :]):
            if trial.worker is not None and status.phase in ("Pending", "Running"):
                break  # the last lines of its log are yet to come
            self._printed_trials += 1
            score = trial.metrics.get(metric)
            result = "" if score is None else f" {as_text(metric)}={as_text(score)}"
            why = f" {trial.cause}: {trial.message}" if trial.cause else ""
            if self._is_earlier(trial):
                why = f" (earlier){in_one_line(why)}"
            self._print(f"Trial {trial.number} {trial.state}{result}{why}")

    def _print_progress(self, state: State, status: Status) -> None:
        every = PRINT_PROFILE_EVERY if status.reason == "Profiling" else PRINT_EVERY
        if time.monotonic() > self._printed_at + every:
            self._printed_at = time.monotonic()
            best = (
                status.best
                and f"  trial {status.best.number} leads with {as_text(status.best.score)}"
            )
            self._print(f"{status.phase}  {progress_line(state, status)}{best or ''}")

    def _print_notes(self, status: Status) -> None:
        notes = notes_on(status)
        for note in notes:
            if note not in self._printed_notes:
                self._print(note)
        self._printed_notes = notes
