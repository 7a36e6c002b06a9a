"""Learning curves, put on scales that suit a smooth model, and that model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from nasop.search.axis import Floats
from nasop.search.curve_gp import Inputs, Kernel, Posterior
from nasop.search.history import Indexes

# A model costs the cube of its size, so a long search shows it the best curves and the newest.
MAX_VALUES = 160
RETUNE_FACTOR, RETUNE_COUNT = 1.4, 100
THINNING = 2.0
RANK_SHARE = 0.5
POWER = 0.3  # of the law by which training is taken to slow down


@dataclass(frozen=True)
class Curve:
    """What a trial would have scored, had it ended at each of a few of its steps."""

    steps: tuple[int, ...]
    losses: tuple[float, ...]
    is_complete: bool = False

    @classmethod
    def of(
        cls, reports: Iterable[tuple[int, float]], keeps_best: bool, is_complete: bool = False
    ) -> "Curve":
        """The first report, the last, and one each time that the step is halved."""
        steps, losses = zip(*reports, strict=True)
        scores = np.clip(np.minimum.accumulate(losses) if keeps_best else losses, -1e150, 1e150)
        kept = [len(steps) - 1]
        for index in reversed(range(kept[0])):
            if index == 0 or steps[index] * THINNING <= steps[kept[0]]:
                kept.insert(0, index)
        return cls(tuple(steps[i] for i in kept), tuple(scores[kept].tolist()), is_complete)


@dataclass(frozen=True)
class Scales:
    """Steps become times from 0 to 1, on a log scale, and losses values near 0.

    A value is a mean of two views. Ranks tell apart trials that have barely begun to learn. The log
    of the gap to the best shows how far ahead the leaders are.
    """

    first: int
    last: int
    _losses: Floats
    _scores: Floats  # the normal score of each of those
    _origin: float
    _ceiling: float
    _shift: float
    _spread: float

    @classmethod
    def of(cls, curves: Sequence[Curve], last: int) -> "Scales":
        pooled = np.array([loss for curve in curves for loss in curve.losses])
        losses, counts = np.unique(pooled, return_counts=True)
        scores = special.ndtri((counts.cumsum() - counts / 2) / len(pooled))
        margin = np.quantile(losses[1:] - losses[0], 0.25) if len(losses) > 1 else 1.0
        origin = losses[0] - max(margin, abs(losses[0]) * 1e-9)
        ceiling = max(np.quantile(pooled, 0.75), losses[:3].max())
        logs = np.log(np.minimum(pooled, ceiling) - origin)
        first = min(curve.steps[0] for curve in curves)
        return cls(first, last, losses, scores, origin, ceiling, logs.mean(), logs.std() or 1.0)

    def times(self, steps: Floats) -> Floats:
        start = max(self.first, 1)
        counted = np.clip(steps + start - self.first, start, None)
        whole = max(self.last + start - self.first, start + 1)
        done, all_of_it = (1 - (each / start) ** -POWER for each in (counted, whole))
        return np.asarray(np.minimum(done / all_of_it, 1))

    def values(self, losses: Floats) -> Floats:
        gaps = np.clip(losses, (self._origin + self._losses[0]) / 2, self._ceiling) - self._origin
        by_gap = (np.log(gaps) - self._shift) / self._spread
        by_rank = np.interp(losses, self._losses, self._scores)
        return np.asarray(RANK_SHARE * by_rank + (1 - RANK_SHARE) * by_gap)


@dataclass(frozen=True)
class Fit:
    scales: Scales
    posterior: Posterior
    shown: Indexes  # the curves that it knows. It knows each as the trial of that number.

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        """The mean and the standard deviation of the value at which a new trial would end."""
        count = len(points)
        means, covariances = self.posterior.predict(points, np.full(count, -1), np.ones((count, 1)))
        return means[:, 0], np.sqrt(np.maximum(covariances[:, 0, 0], 1e-12))


class CurveModel:
    """It keeps its hyperparameters from one fit to the next, and tunes them as the data grows."""

    def __init__(self, groups: Indexes, last_step: int) -> None:
        self._kernel, self._last_step = Kernel(groups), last_step
        self._tuned_at = 0

    def fit(self, curves: Sequence[Curve], shown: Indexes, points: Floats) -> Fit:
        """`points` are those of the curves `shown`, and then of trials that are planned."""
        chosen = [curves[index] for index in shown]
        scales = Scales.of(chosen, self._last_step)
        entries = [
            (owner, *entry) for owner, curve in enumerate(chosen) for entry in self._entries(curve)
        ]
        owners, steps, losses = map(np.array, zip(*entries, strict=True))
        times, values = scales.times(steps), scales.values(losses)
        size = sum(len(curve.steps) for curve in curves)
        if size >= min(self._tuned_at * RETUNE_FACTOR, self._tuned_at + RETUNE_COUNT):
            known = Inputs(points[: len(shown)], shown, owners, times)
            self._kernel, self._tuned_at = self._kernel.tuned(known, values), size
        planned = np.arange(len(shown), len(points))
        at = Inputs(
            points,
            np.concatenate([shown, len(curves) + planned]),
            np.concatenate([owners, planned]),
            np.concatenate([times, np.full(len(planned), 0.5)]),
        )
        return Fit(scales, Posterior.of(self._kernel, at, values), shown)

    def _entries(self, curve: Curve) -> list[tuple[int, float]]:
        """One that has ended by itself stays where it is."""
        rest = curve.is_complete and curve.steps[-1] < self._last_step
        entries = list(zip(curve.steps, curve.losses, strict=True))
        return entries + [(self._last_step, curve.losses[-1])] * rest


def selection(curves: Sequence[Curve], rng: np.random.Generator) -> Indexes:
    """The best, the newest and a sample of the rest, as far as they fit into MAX_VALUES."""
    sizes = np.array([len(curve.steps) for curve in curves])
    if sizes.sum() <= MAX_VALUES:
        return np.arange(len(curves))
    chosen = np.zeros(len(curves), bool)
    best, newest = np.argsort([curve.losses[-1] for curve in curves]), np.arange(len(curves))[::-1]
    for order, share in (best, 0.45), (newest, 0.7), (rng.permutation(len(curves)), 1.0):
        order = order[~chosen[order]]
        chosen[order[sizes[order].cumsum() <= share * MAX_VALUES - sizes[chosen].sum()]] = True
    return np.flatnonzero(chosen)
