"""The trials that have reached one step, and how they compare there."""

import math
from bisect import bisect_left, bisect_right, insort

import numpy as np
from numpy.typing import NDArray

from nasop.schedule.base import Progress


def criteria(progress: Progress) -> NDArray[np.float64]:
    """What trials are compared by. NaN is unknown: neither better nor worse than anything."""
    return np.array([*progress.losses, progress.excess], float)


def dominates(left: NDArray[np.float64], right: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Whether `left` is better by some criterion and worse by none, which are on the first axis."""
    return np.asarray((left <= right).all(axis=0) & (left < right).any(axis=0))


class Rung:
    """A trial's standing is the number of trials that dominate it.

    With one objective that is its rank. With more, a trial that is best at anything stands at 0,
    and so does the best that meets the constraints.
    """

    def __init__(self) -> None:
        self.steps: dict[int, int] = {}  # by trial: that of its entry
        self._places: dict[int, int] = {}
        self._criteria = np.empty((0, 0))
        self._standings = np.empty(0, int)

    def enter(self, progress: Progress) -> None:
        """Replaces the trial's entry, if it has one."""
        point = criteria(progress)[:, None]
        if progress.trial in self._places:
            place = self._places[progress.trial]
            self._standings -= dominates(self._criteria[:, [place]], self._criteria)
            self._criteria[:, [place]] = point
        else:
            place = self._places[progress.trial] = len(self._places)
            self._criteria = np.hstack([self._criteria, point]) if place else point
            self._standings = np.append(self._standings, 0)
        self._standings += dominates(point, self._criteria)
        self._standings[place] = dominates(self._criteria, point).sum()
        self.steps[progress.trial] = progress.step

    def standing(self, trial: int) -> int:
        return int(self._standings[self._places[trial]])

    def cutoff(self, places: int) -> int:
        """The worst standing within the first `places`. Ties share a place."""
        return int(np.partition(self._standings, places - 1)[places - 1]) if places else -1

    def leaders(self, places: int) -> list[int]:
        """The trials within the first `places`, the best first."""
        trials, within = list(self._places), np.flatnonzero(self._standings <= self.cutoff(places))
        order = np.lexsort([self._criteria[0, within], self._standings[within]])
        return [trials[place] for place in within[order].tolist()]


class SortedRung(Rung):
    """The same for one objective and no constraint, without comparing each entry with all."""

    def __init__(self) -> None:
        super().__init__()
        self._entries: dict[
            int, tuple[float, int, int]
        ] = {}  # by trial: its loss, place and number
        self._sorted: list[tuple[float, int, int]] = []

    def enter(self, progress: Progress) -> None:
        place = len(self._entries)
        if earlier := self._entries.get(progress.trial):
            place = self._sorted.pop(bisect_left(self._sorted, earlier))[1]
        self._entries[progress.trial] = entry = progress.loss, place, progress.trial
        insort(self._sorted, entry)
        self.steps[progress.trial] = progress.step

    def standing(self, trial: int) -> int:
        return bisect_left(self._sorted, self._entries[trial][:1])

    def cutoff(self, places: int) -> int:
        return self.standing(self._sorted[places - 1][2]) if places else -1

    def leaders(self, places: int) -> list[int]:
        end = bisect_right(self._sorted, (self._sorted[places - 1][0], math.inf)) if places else 0
        return [entry[2] for entry in self._sorted[:end]]
