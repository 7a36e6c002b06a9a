"""Gathers the observed state for each decision, and remembers what is not worth a journal entry."""

import math
from dataclasses import replace

from nasop.engine.observe.observed import ObservedState
from nasop.engine.observe.share import Share
from nasop.engine.observe.waiting import standstill
from nasop.engine.runtime import Backend, OutputSummary, Timeline, Waiting
from nasop.engine.state import State, TrialState
from nasop.engine.state.events import WorkId
from nasop.engine.util import Clock


class Observer:
    def __init__(self, backend: Backend, clock: Clock) -> None:
        self._backend = backend
        self.clock = clock
        self.stopped_by: list[str] = []
        self.stopped_trials: frozenset[int] = frozenset()
        self.share: Share | None = None
        self.worker_versions: dict[str, str] = {}  # of the latest claim
        self.is_pausing = False  # as of the latest decision
        self.units: dict[str, str] = {}  # the first that a program gave each metric
        self.replaces_tentative_steps = False  # the program has been seen to
        self.unrecorded_uploads: set[int] = set()  # trials that reported one after their ends
        self.informal_trials: set[int] = set()  # whose steps are all tentative
        self.has_informal_epochs = False  # whole ones, with no explicit report
        self.has_informal_preamble = False  # tentative steps that its first epoch replaces
        self._awake_since = clock()
        self._heard: dict[str, float] = {}
        self._progress: dict[str, int] = {}
        self.printed: dict[WorkId, float] = {}
        self.timelines: dict[int, Timeline] = {}
        self.suspended: dict[str, float] = {}  # when, by instance
        self._read: dict[str, OutputSummary] = {}
        self._stuck_since: float | None = None
        self._broken_since: float | None = None
        self._task_queued_until = 0.0

    def observed(self) -> ObservedState:
        return ObservedState(
            now=self.clock(),
            workers=self._backend.observe(),
            stopped_by=self.stopped_by,
            stopped_trials=self.stopped_trials,
            is_local=self._backend.is_local,
            share=self.share,
            awake_since=self._awake_since,
            heard=self._heard,
            read=self._read,
            suspended=self.suspended,
            printed=self.printed,
            timelines=self.timelines,
            stuck_since=self._stuck_since,
            broken_since=self._broken_since,
        )

    def survey(self, state: State) -> ObservedState:
        """What is observed, after bringing the clock of a standstill up to date."""
        observed = self.observed()
        # A queue that holds Jobs back is doing what it was asked to.
        waits = [wait for wait in standstill(state, observed) if not wait.suspended]
        if observed.stopped_by or state.halt:
            waits = []
        broken = any(wait.needs_mending for wait in waits)
        self._stuck_since = (self._stuck_since or observed.now) if waits else None
        self._broken_since = (self._broken_since or observed.now) if broken else None
        view = observed.view(state.auxiliary)
        is_queued = isinstance(view, Waiting) and view.is_queued
        self._task_queued_until = (
            math.inf if is_queued else min(self._task_queued_until, observed.now)
        )
        return replace(
            observed,
            stuck_since=self._stuck_since,
            broken_since=self._broken_since,
            task_queued_until=self._task_queued_until,
        )

    def software(self) -> list[tuple[str, str]]:
        """What workers have run with of late, as names and versions."""
        versions = [(f"worker/{name}", value) for name, value in self.worker_versions.items()]
        return versions + [("image", image) for image in sorted(self._backend.images)]

    def hear(self, instance: str, progress: int | None = None) -> None:
        """Notes a sign of work. A `progress` count is one only if it has grown."""
        if progress is None:  # a claim, after which a warm worker counts from 0 again
            self._progress.pop(instance, None)
        elif progress <= self._progress.get(instance, -1):
            return
        else:
            self._progress[instance] = progress
        self._heard[instance] = self.clock()

    def note_step(self, trial: TrialState, printed: float, step: int | None) -> None:
        """A program's. It has no number if it came after its trial's end."""
        assert trial.attempt
        if trial.number not in self.timelines:
            started = None if trial.attempt.sequence else trial.attempt.started
            self.timelines[trial.number] = Timeline(started)
        self.timelines[trial.number].add(printed, step)
        if step is None:
            self._backend.on_change()

    def is_tidy(self, trial: TrialState) -> bool:
        """At an attempt's last report: whether all that it has uploaded is recorded."""
        assert trial.attempt
        has_unrecorded = trial.number in self.unrecorded_uploads
        self.unrecorded_uploads.discard(trial.number)
        return not has_unrecorded and trial.attempt.started >= self._awake_since

    def wake(self) -> None:
        """The journal has just been loaded: workers could not be heard, so silence counts anew."""
        self._awake_since = self.clock()

    def finish_reading(self, instance: str, output: OutputSummary) -> None:
        self._read[instance] = output

    def forget(self, instances: list[str]) -> None:
        for instance in instances:
            for notes in self._heard, self._progress, self._read, self.suspended:
                notes.pop(instance, None)

    def forget_attempt(self, trial: WorkId) -> None:
        if trial is not None:
            self.printed.pop(trial, None)
            self.timelines.pop(trial, None)
