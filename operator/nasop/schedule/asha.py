"""Asynchronous successive halving (Li et al. 2020, arXiv 1810.05934)."""

import math

from nasop.api.spec import Spec
from nasop.schedule.base import Judgement, Progress, Resume, Roster, Scheduler
from nasop.schedule.rung import Rung, SortedRung


class Asha(Scheduler):
    """Rungs lie at minSteps * reductionFactor ** k. A trial passes one if it is among the best
    1 / reductionFactor of those that have reached it so far."""

    def __init__(self, spec: Spec, skipped_rungs: int = 0) -> None:
        super().__init__(spec)
        self._factor = spec.scheduler.reduction_factor
        self._skipped_rungs = skipped_rungs
        self._rungs: dict[int, Rung] = {}
        self._levels: dict[int, int] = {}  # by trial: the rung of its latest entry

    @property
    def pauses(self) -> bool:
        return self.spec.scheduler.pause

    def observe(self, progress: Progress) -> None:
        level = rung_at(self.spec, progress.step)
        if level >= self._skipped_rungs:
            if level not in self._rungs:
                has_one_criterion = len(progress.losses) == 1 and not self.spec.constraints
                self._rungs[level] = SortedRung() if has_one_criterion else Rung()
            # A step that is not beyond its entry's was trained again.
            if progress.step <= self._rungs[level].steps.get(progress.trial, math.inf):
                self._rungs[level].enter(progress)
            self._levels[progress.trial] = level

    def judge(self, progress: Progress, roster: Roster) -> Judgement:
        rung = self._rungs.get(rung_at(self.spec, progress.step))
        if rung is None or rung.steps[progress.trial] != progress.step:
            return "continue"
        is_last = not roster.can_add and len(roster.active) == 1
        if rung.standing(progress.trial) <= rung.cutoff(self._places(rung, is_last)):
            return "continue"
        return "pause" if self.pauses else "prune"

    def fill(self, roster: Roster) -> Resume | None:
        is_last = not (roster.can_add or roster.active)
        for level, rung in sorted(self._rungs.items(), reverse=True):
            for trial in rung.leaders(self._places(rung, is_last)):
                if trial in roster.paused and self._levels[trial] == level:
                    return Resume(trial)
        return None

    def _places(self, rung: Rung, is_last: bool) -> int:
        """The best passes even with too few rivals, unless it can wait for more."""
        places = math.floor(len(rung.steps) / self._factor)
        return places if self.pauses and not is_last else max(1, places)


def rung_at(spec: Spec, step: int) -> int:
    """The highest rung at or below `step`, or -1: steps that a program numbers can skip some."""
    settings = spec.scheduler
    if step < settings.min_steps:
        return -1
    return math.floor(math.log(step / settings.min_steps, settings.reduction_factor) + 1e-9)
