"""Keeps a run's scheduler informed, and the run safe from its faults."""

import logging
from collections.abc import Callable
from random import Random
from typing import Any, TypeVar, get_args

from nasop.api.spec import Spec
from nasop.engine.observe import RunContext
from nasop.engine.state import Point, State, halt_for
from nasop.engine.state import events as e
from nasop.engine.suggest.proposer import Vary, VaryFailed
from nasop.schedule import Fork, Judgement, Progress, Resume, Roster, Scheduler, make_scheduler
from nasop.space import Candidate, DrawError, Space

T = TypeVar("T")

log = logging.getLogger(__name__)


class SchedulerDriver:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._scheduler: tuple[object, Scheduler] | None = None  # with its epoch and stage

    def judge(self, trial: int, step: int, point: Point, goes_on: bool) -> Judgement:
        """The scheduler learns from every step, but is asked only if the trial `goes_on`."""
        state = self._context.state

        def ask(scheduler: Scheduler) -> Judgement:
            scheduler.observe(progress := _progress(state.spec, trial, step, point))
            answer = scheduler.judge(progress, _roster(state)) if goes_on else "continue"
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

    def fill(self) -> Resume | Fork | e.Halted | None:
        """Changes nothing, so `decide` may call it."""
        state = self._context.state

        def ask(scheduler: Scheduler) -> Resume | Fork | None:
            match answer := scheduler.fill(_roster(state)):
                case Resume(trial) | Fork(trial) if trial not in state.paused:
                    raise ValueError(f"fill returned {answer}, but that trial is not paused")
                case Fork(_, parent) if parent not in range(len(state.trials)):
                    raise ValueError(f"fill returned {answer}, but there is no such parent")
                case Fork(replaced) if state.room <= 0:
                    return Resume(replaced)  # as when no child can be found
                case Resume() | Fork() | None:
                    return answer
            raise TypeError(f"fill returned {answer!r}")

        return self._consult(ask)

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

    def _consult(self, ask: Callable[[Scheduler], T]) -> T | e.Halted:
        try:
            return ask(self._current())
        except Exception as error:
            self._scheduler = None
            log.warning("The scheduler failed.", exc_info=error)
            return halt_for("SchedulerFailed", error, self._context.now())

    def _current(self) -> Scheduler:
        state = self._context.state
        era = self._context.epoch, state.stage
        if self._scheduler is None or self._scheduler[0] != era:
            scheduler = make_scheduler(state.spec)
            judges = state.spec.scheduler.algorithm != "none"
            for trial in state.trials_in(state.stage) if judges else []:
                for step, point in trial.curve:
                    scheduler.observe(_progress(state.spec, trial.number, step, point))
            self._scheduler = era, scheduler
        return self._scheduler[1]


def _progress(spec: Spec, trial: int, step: int, point: Point) -> Progress:
    excess = (point[-1] or 0.0) if spec.constraints else 0.0
    return Progress(trial=trial, step=step, losses=point[: len(spec.objectives)], excess=excess)


def _roster(state: State) -> Roster:
    return Roster(active=state.active, paused=state.paused, can_add=state.room > 0)
