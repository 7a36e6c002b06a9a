"""Population-based training (Jaderberg et al. 2017, arXiv 1711.09846)."""

import math
from collections import defaultdict
from itertools import islice
from random import Random
from typing import Annotated, Any

from pydantic import Field

from nasop.api.errors import SpecError, did_you_mean
from nasop.api.spec import Spec
from nasop.api.units import Number
from nasop.schedule.base import Fork, Judgement, Progress, Resume, Roster, Scheduler, misuse
from nasop.schedule.perturb import changeable, perturb
from nasop.schedule.rung import Rung
from nasop.space import Candidate, Space


class PopulationBasedTraining(Scheduler):
    """Members are compared every minSteps steps. With fewer slots than members they take turns."""

    class Settings(Scheduler.Settings):
        population: Annotated[int, Field(ge=2, le=10_000)] = 8
        """How many trials train side by side. With more slots than this, all are used."""
        quantile: Annotated[Number, Field(gt=0, le=0.5)] = 0.25
        """This share of the worst is replaced by children of the same share of the best."""
        resample: Annotated[Number, Field(ge=0, le=1)] = 0.25
        """The chance that a child draws a decision afresh, and does not nudge its parent's."""
        keep: list[str] = Field(default=[])
        """Named parameters that a child never changes, such as a program's network size."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self._settings = self.settings(self.Settings)
        self._rungs: dict[int, Rung] = defaultdict(Rung)  # by step
        self._steps: dict[int, int] = {}  # by trial: where it was last compared

    @property
    def pauses(self) -> bool:
        return True

    def check(self, space: Space) -> None:
        if not (self.spec.model or self.spec.trial.step_metric):
            cause = "a child goes on at its parent's step, so pbt needs trial.sdk or metrics.step"
            raise misuse("algorithm", cause)
        if self.spec.search.repeats > 1:
            raise SpecError("spec.search.repeats", "must be 1 with pbt, as a child has one parent")
        keep, names = self._settings.keep, self.spec.parameters
        for name in sorted(set(keep) - names.keys()):
            raise misuse("settings.keep", f'"{name}" is no parameter{did_you_mean(name, names)}')
        if not any(changeable(space, found.decisions, keep) for found in islice(space.cover(), 50)):
            cause = (
                "pbt needs a decision that can change during training, such as the learning rate"
            )
            raise misuse("algorithm", cause)

    def observe(self, progress: Progress) -> None:
        if progress.step % self.spec.scheduler.min_steps == 0:
            self._rungs[progress.step].enter(progress)
            self._steps[progress.trial] = progress.step

    def judge(self, progress: Progress, roster: Roster) -> Judgement:
        if progress.step % self.spec.scheduler.min_steps:
            return "continue"
        others_lag = any(self._steps.get(trial, 0) < progress.step for trial in self._ready(roster))
        makes_way = others_lag or self._awaits_members(progress.trial, roster)
        return "pause" if makes_way or self._fork(progress.trial, roster) else "continue"

    def fill(self, roster: Roster) -> Resume | Fork | None:
        if not (ready := self._ready(roster)):
            return None
        step = min(self._steps.get(trial, 0) for trial in ready)
        behind = sorted(trial for trial in ready if self._steps.get(trial, 0) == step)
        forks = (self._fork(trial, roster) for trial in behind)
        return next(filter(None, forks), Resume(behind[0]))

    def vary(self, space: Space, parent: dict[str, Any], rng: Random) -> Candidate:
        return perturb(space, parent, self._settings.resample, rng, self._settings.keep)

    def _ready(self, roster: Roster) -> list[int]:
        return [trial for trial in roster.paused if not self._awaits_members(trial, roster)]

    def _awaits_members(self, trial: int, roster: Roster) -> bool:
        """Only at its first comparison: later, a stream of newcomers could keep it from its end."""
        members = len(roster.active) + len(roster.paused)
        is_new = self._steps.get(trial, 0) <= self.spec.scheduler.min_steps
        return is_new and roster.can_add and members < self._settings.population

    def _fork(self, trial: int, roster: Roster) -> Fork | None:
        """Trials that have ended still count in the comparison, but cannot be parents."""
        rung = self._rungs[self._steps.get(trial, 0)]
        if not roster.can_add or trial not in rung.steps:
            return None
        places = math.ceil(len(rung.steps) * self._settings.quantile)
        worst = max(1, len(rung.steps) - places)  # from this standing on
        if rung.standing(trial) < worst:
            return None

        def living(places: int) -> list[int]:
            members = (t for t in rung.leaders(places) if t in roster.active or t in roster.paused)
            return [member for member in members if rung.standing(member) < worst]

        # The best may all be of an earlier generation.
        parents = living(places) or living(worst)[:1]
        return Fork(trial, parents[trial % len(parents)]) if parents else None
