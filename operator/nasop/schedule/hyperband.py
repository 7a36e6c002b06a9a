"""Hyperband (Li et al. 2018, arXiv 1603.06560), with an ASHA for each bracket."""

import bisect
import itertools

from nasop.api.spec import Spec
from nasop.schedule.asha import Asha, rung_at
from nasop.schedule.base import Judgement, Progress, Resume, Roster, Scheduler, last_step_of

MAX_BRACKETS = 20
_GOLDEN_SECTION = 0.6180339887498949  # its multiples fill the unit interval evenly


class Hyperband(Scheduler):
    """Bracket k judges from rung k on. All run at once, and each spends about as many steps."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        count = min(max(0, rung_at(spec, last_step_of(spec))) + 1, MAX_BRACKETS)
        self._brackets = [Asha(spec, skipped_rungs) for skipped_rungs in range(count)]
        factor = spec.scheduler.reduction_factor
        self._borders = list(itertools.accumulate(factor**-k / (count - k) for k in range(count)))

    @property
    def pauses(self) -> bool:
        return self.spec.scheduler.pause

    def observe(self, progress: Progress) -> None:
        self._bracket(progress).observe(progress)

    def judge(self, progress: Progress, roster: Roster) -> Judgement:
        return self._bracket(progress).judge(progress, roster)

    def fill(self, roster: Roster) -> Resume | None:
        return next(filter(None, (bracket.fill(roster) for bracket in self._brackets)), None)

    def _bracket(self, progress: Progress) -> Asha:
        share = self.config_of(progress) * _GOLDEN_SECTION % 1
        return self._brackets[bisect.bisect(self._borders, share * self._borders[-1])]
