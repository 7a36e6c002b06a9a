"""Ends a trial that has stopped improving. It compares a trial with itself alone."""

import math
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from nasop.api.fields import Count
from nasop.api.spec import Spec
from nasop.api.units import Number
from nasop.schedule.base import Judgement, Progress, Roster, Scheduler


@dataclass
class _Stretch:
    """Since a trial's last improvement."""

    mark: Progress
    latest: int
    reports: int = 0  # with a step number of their own
    stride: float = math.inf  # the fewest steps between two of those


class Plateau(Scheduler):
    class Settings(Scheduler.Settings):
        patience: Count = 5
        """A trial is pruned this many steps after its first objective last improved. If it
        reports more rarely than that, this many reports."""
        min_delta: Annotated[Number, Field(ge=0)] = 0.0
        """An improvement must be larger than this to count."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self._settings = self.settings(self.Settings)
        self._stretches: dict[int, _Stretch] = {}  # by trial

    def observe(self, progress: Progress) -> None:
        stretch = self._stretches.get(progress.trial)
        if (
            not stretch
            or progress.step < stretch.mark.step
            or progress.loss < stretch.mark.loss - self._settings.min_delta
        ):
            self._stretches[progress.trial] = _Stretch(progress, progress.step)
        elif progress.step > stretch.latest:
            stretch.stride = min(stretch.stride, progress.step - stretch.latest)
            stretch.latest, stretch.reports = progress.step, stretch.reports + 1

    def judge(self, progress: Progress, roster: Roster) -> Judgement:
        stretch, patience = self._stretches[progress.trial], self._settings.patience
        # A patience that one report would use up cannot have been meant in step numbers.
        is_chosen = "patience" in self.spec.scheduler.settings
        counts_reports = stretch.stride > patience if is_chosen else stretch.stride >= patience
        waited = stretch.reports if counts_reports else progress.step - stretch.mark.step
        is_stale = waited >= patience and progress.step >= self.spec.scheduler.min_steps
        return "prune" if is_stale else "continue"
