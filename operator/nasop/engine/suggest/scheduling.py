"""Keeps a run's scheduler informed, and the run safe from its faults."""

import logging
import math
from collections.abc import Callable
from random import Random
from typing import Any, Protocol, TypeVar, get_args

from nasop.api.spec import Spec
from nasop.engine.observe import ObservedState, run_time_left
from nasop.engine.runtime import shape_of
from nasop.engine.state import Point, State, TrialState, TrialSummary, halt_for, point_of
from nasop.engine.state import events as e
from nasop.engine.suggest.proposer import Vary, VaryFailed
from nasop.schedule import (
    Fork,
    Judgement,
    Progress,
    Resume,
    Roster,
    Scheduler,
    Wait,
    make_scheduler,
)
from nasop.space import Candidate, DrawError, Space

T = TypeVar("T")

log = logging.getLogger(__name__)


class Host(Protocol):
    """A run's context, or the like for `nasop.Search`."""

    @property
    def state(self) -> State: ...
    @property
    def epoch(self) -> int: ...
    def now(self) -> float: ...
    def observed(self) -> ObservedState: ...
    def record(self, *events: e.Event) -> None: ...


class SchedulerDriver:
    def __init__(self, context: Host) -> None:
        self._context = context
        self._concluded = 0  # of the state's finished trials
        self._scheduler: tuple[object, Scheduler] | None = None  # with what it was made for

    def judge(self, trial: int, step: int, point: Point, goes_on: bool) -> Judgement:
        """The scheduler learns from every step, but is asked only if the trial `goes_on`."""
        state = self._context.state
        # The retry of a trial that ran to its end could not be compared with it otherwise.
        goes_on &= state.holder_of(state.trials[trial]).outcome != "Succeeded"

        def ask(scheduler: Scheduler) -> Judgement:
            scheduler.observe(progress := _progress(state.spec, state.trials[trial], step, point))
            answer = scheduler.judge(progress, self._roster()) if goes_on else "continue"
            if answer not in get_args(Judgement) or (answer == "pause" and not scheduler.pauses):
                raise ValueError(f"judge returned {answer!r}, and pauses is {scheduler.pauses}")
            return answer

        answer = self._consult(ask)
        if isinstance(answer, e.Halted):
            self._context.record(*([] if state.halt else [answer]))
            return "continue"
        return answer

    def forget(self) -> None:
        """Steps were withdrawn, so the next scheduler observes the curves as they are then."""
        self._scheduler = None

    def fill(self) -> Resume | Fork | Wait | e.Halted | None:
        """Changes nothing, so `decide` may call it."""
        state = self._context.state

        def ask(scheduler: Scheduler) -> Resume | Fork | Wait | None:
            match answer := scheduler.fill(self._roster()):
                case Resume(trial) | Fork(trial) if trial not in state.paused:
                    raise ValueError(f"fill returned {answer}, but that trial is not paused")
                case Fork(_, parent) if parent not in range(len(state.trials)):
                    raise ValueError(f"fill returned {answer}, but there is no such parent")
                case Fork(replaced) if state.room <= 0:
                    return Resume(replaced)  # as when no child can be found
                case Resume() | Fork() | Wait() | None:
                    return answer
            raise TypeError(f"fill returned {answer!r}")

        return self._consult(ask)

    def explain(self, trial: int, what: str, step: int) -> str:
        """The message of a trial that has just been paused or pruned."""
        name = self._context.state.spec.scheduler.algorithm
        reasons = self._consult(lambda scheduler: scheduler.explain(trial))
        message = f"{what} by {name} at step {step}."
        return f"{message} {reasons}" if isinstance(reasons, str) and reasons else message

    @property
    def is_behind(self) -> bool:
        state = self._context.state
        if state.halt or not (state.active or state.paused):
            return False
        return self._consult(lambda scheduler: scheduler.is_behind) is True

    def catch_up(self) -> Callable[[], e.Halted | None]:
        """The scheduler's slow work, for a thread. It gives the event to record if that fails."""
        work = self._consult(lambda scheduler: scheduler.catch_up())
        return lambda: work if isinstance(work, e.Halted) else self._guarded(work)

    def variation(self) -> Vary:
        """It runs beside the searcher, and raises VaryFailed so as not to be taken for it."""
        scheduler = self._current()

        def vary(space: Space, parent: dict[str, Any], rng: Random) -> Candidate:
            try:
                return scheduler.vary(space, parent, rng)
            except DrawError:
                raise
            except Exception as error:
                raise VaryFailed(error) from error

        return vary

    def _roster(self) -> Roster:
        state, left = self._context.state, None
        if (budget := state.spec.budget).duration or budget.gpu_hours:
            gpus = shape_of(state.spec.trial).gpus_a_trial * budget.parallel
            left = run_time_left(state, self._context.observed(), gpus)
        return Roster(
            active=state.active,
            paused=state.paused,
            can_add=state.room > 0,
            seconds_left=math.inf if left is None else left,
        )

    def _consult(self, ask: Callable[[Scheduler], T]) -> T | e.Halted:
        return self._guarded(lambda: ask(self._current()))

    def _guarded(self, call: Callable[[], T]) -> T | e.Halted:
        try:
            return call()
        except Exception as error:
            self._scheduler = None
            log.warning("The scheduler failed.", exc_info=error)
            return halt_for("SchedulerFailed", error, self._context.now())

    def _current(self) -> Scheduler:
        state = self._context.state
        version = self._context.epoch, state.stage, state.revision
        if self._scheduler is None or self._scheduler[0] != version:
            scheduler = make_scheduler(state.spec)
            judges = state.spec.scheduler.algorithm != "none"
            for trial in map(state.trials.summary, range(len(state.trials) if judges else 0)):
                for step, point in trial.curve if _is_judged(state, trial) else []:
                    scheduler.observe(_progress(state.spec, trial, step, point))
            self._scheduler, self._concluded = (version, scheduler), 0
        scheduler = self._scheduler[1]
        is_interested = type(scheduler).conclude is not Scheduler.conclude
        if is_interested and (ended := state.finished[self._concluded :]):
            _conclude(scheduler, state, ended)
        self._concluded = len(state.finished)
        return scheduler


def _conclude(scheduler: Scheduler, state: State, ended: list[int]) -> None:
    with state.trials.only_reading():
        for trial in (state.trials[number] for number in ended):
            if trial.latest and trial.outcome and _is_judged(state, trial):
                point = point_of(state.spec, trial.standing | trial.latest.metrics)
                progress = _progress(state.spec, trial, trial.latest.number, point)
                scheduler.conclude(progress, trial.outcome)


def _is_judged(state: State, trial: TrialState | TrialSummary) -> bool:
    is_valid = trial.stage == state.stage and trial.number >= state.first_valid_trial
    return is_valid and (state.counts(trial) or trial.retried_by is None)


def _progress(spec: Spec, trial: TrialState | TrialSummary, step: int, point: Point) -> Progress:
    excess = (point[-1] or 0.0) if spec.constraints else 0.0
    return Progress(
        trial=trial.number,
        step=step,
        losses=point[: len(spec.objectives)],
        excess=excess,
        decisions=trial.current_decisions,
        fits=not trial.is_outside,
        config=trial.config_number,
        timings=trial.timings,
    )
