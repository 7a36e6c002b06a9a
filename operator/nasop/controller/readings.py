"""The values of one experiment's gauges and counters."""

from collections.abc import Iterator
from typing import get_args

from nasop.api.status import Phase, Status
from nasop.api.units import seconds
from nasop.engine.observe import last_progress, shares_left, spent
from nasop.engine.reconcile import Run
from nasop.protocol import Cause

# More would say nothing that a dashboard could show, and cost Prometheus memory.
MAX_SLOTS = 32

Reading = tuple[str, tuple[str, ...], float]  # a metric's name, its own labels' values, its value


class Reader:
    """Remembers, for one run, what must not jump between two scrapes."""

    def __init__(self, storage: str | None) -> None:
        self.storage = storage
        self._gpu_seconds = 0.0
        self._slots: dict[int, int] = {}  # by trial

    def read_status(self, status: Status) -> Iterator[Reading]:
        """All that is known of a run that rests, whose journal is not even loaded."""
        for phase in get_args(Phase):
            yield "experiment_phase", (phase,), status.phase == phase
        for state, count in status.trials.model_dump(exclude={"total"}).items():
            yield "trials", (state.capitalize(),), count
        failed = {failure.cause: failure.trials for failure in status.failures}
        for cause in Cause:
            yield "failed_trials", (cause.value,), failed.get(cause, 0)
        yield "waiting_trials", (), sum(wait.trials for wait in status.waiting)
        if status.best:
            yield "best_objective", (), status.best.score
        if status.spent:
            # An attempt can turn out to have ended earlier. Prometheus would take that for a reset.
            self._gpu_seconds = max(self._gpu_seconds, status.spent.gpu_hours * 3600)
            yield "gpu_seconds", (), self._gpu_seconds
            for use, hours in status.spent.gpu_hours_by_use:
                yield "gpu_use_seconds", (use,), hours * 3600
            if status.forecast:
                left = seconds(status.forecast.duration) - seconds(status.spent.duration)
                yield "time_left_seconds", (), max(0.0, left)

    def read_run(self, run: Run) -> Iterator[Reading]:
        yield "store_up", (), not run.has_store_trouble
        if not run.state_store.exists:
            return
        state, observed = run.state_store.state, run.observed()
        yield "last_progress_timestamp_seconds", (), last_progress(state, observed)
        for budget, share in shares_left(state, spent(state, observed)).items():
            yield "budget_left_ratio", (budget,), share
        self._assign_slots(state.running)
        for number, slot in self._slots.items():
            trial, label = state.trials[number], (str(slot),)
            assert trial.attempt
            yield "slot_trial", label, number
            yield "slot_step", label, trial.latest.number if trial.latest else 0
            if trial.latest:
                yield (
                    "slot_objective",
                    label,
                    trial.latest.metrics[state.spec.objectives[0].metric] or 0,
                )
            if trial.attempt.pace is not None:
                yield "slot_steps_per_second", label, trial.attempt.pace

    def _assign_slots(self, running: set[int]) -> None:
        """A trial keeps its slot while it runs, and a newcomer takes the lowest that is free."""
        self._slots = {trial: slot for trial, slot in self._slots.items() if trial in running}
        free = sorted(set(range(MAX_SLOTS)) - set(self._slots.values()))
        self._slots.update(zip(sorted(running - self._slots.keys()), free, strict=False))
