"""How much it is worth to try a config, going by models of all results so far."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import special

from nasop.search.axis import Floats
from nasop.search.curves import Curve, CurveModel, selection
from nasop.search.features import Features
from nasop.search.gp import GaussianProcess, gain_below
from nasop.search.history import History, Indexes, Mask

# A model costs the cube of its size, so a long search shows it the best results and a sample.
MAX_POINTS = 250
MAX_PLANNED = 250
DIRECTIONS = 96
# With several objectives, this share of the suggestions goes by one alone, to extend the front.
ENDS_SHARE = 0.3
MIN_COST_SPREAD = 0.1  # of the log of a step's seconds; less is noise
COST_WEIGHT = 1.0

Term = Callable[[Floats], Floats]


@dataclass(frozen=True)
class _Warp:
    """Stretches the gaps among the best losses, and shrinks those among the worst."""

    origin: float

    @classmethod
    def of(cls, losses: Floats) -> "_Warp":
        gaps = losses - losses.min()
        margin = np.quantile(gaps[gaps > 0], 0.25) if gaps.any() else 1.0
        return cls(losses.min() - max(margin, abs(losses.min()) * 1e-9))

    def apply(self, losses: Floats) -> Floats:
        return np.log(losses - self.origin)

    def undo(self, warped: Floats) -> Floats:
        return np.exp(np.minimum(warped, 600)) + self.origin


def _comparable(losses: Floats, some_are_pruned: bool) -> Floats:
    """On a scale that a smooth model suits. NaN stays NaN."""
    known = np.sort(losses[~np.isnan(losses)])
    if some_are_pruned:  # losses from different steps have an order, but no common scale
        shares = np.searchsorted(known, losses) / len(known)
        return np.where(np.isnan(losses), np.nan, np.log(shares + 0.1))
    # How bad the worst quarter is says little of where the best lies.
    return _Warp.of(known).apply(np.minimum(losses, max(np.quantile(known, 0.75), known[:3].max())))


class Acquisition:
    """The expected improvement, times the chances not to fail and to meet each constraint."""

    def __init__(self, features: Features, last_step: int | None = None) -> None:
        """With `last_step` it goes by where curves would end, and by what a step costs."""
        self.features = features
        self._curve_model = CurveModel(features.groups, last_step) if last_step else None
        self._models: dict[Hashable, GaussianProcess] = {}
        self._terms: list[Term] = []

    def log_worth(self, rows: Floats) -> Floats:
        points = self.features.of(rows)
        return sum((term(points) for term in self._terms), np.zeros(len(rows)))

    def refit(
        self,
        history: History,
        standings: Floats,
        curves: dict[int, Curve],
        rng: np.random.Generator,
    ) -> None:
        """`curves` are by their places in the history."""
        self._history, self._rng = history, rng
        self._shown = _selection(history.finished, standings, rng)
        self._pending = np.flatnonzero(history.states == "unfinished")[-MAX_PLANNED:]
        scored = history.is_scored
        self._terms = []
        if (history.states == "failed").any():
            chance = self._chance_below_zero("failure", np.where(scored, -1.0, 1.0))
            self._terms.append(lambda points: _last_if_unlikely(chance(points)))
        for index, excesses in enumerate(history.excesses.T):
            if (excesses[self._shown] > 0).any():
                bounded = np.clip(excesses, -1e150, 1e150)
                tamed = np.arcsinh(bounded / max(np.nanmedian(np.abs(bounded)) or 1.0, 1e-150))
                self._terms.append(self._chance_below_zero(("constraint", index), tamed))
        paces = np.log(history.step_seconds)
        timed = paces[self._shown][~np.isnan(paces[self._shown])]
        if self._curve_model and len(timed) >= 3 and timed.std() > MIN_COST_SPREAD:
            cost = self._model("cost", paces, plans=False)
            self._terms.append(lambda points: -COST_WEIGHT * cost.mean(points))
        feasible = scored & ~(history.excesses > 0).any(axis=1)
        losses = np.where(scored[:, None], np.clip(history.losses, -1e150, 1e150), np.nan)
        known = ~np.isnan(losses[self._shown]).all(axis=0)
        losses = losses[:, known]
        feasible &= ~np.isnan(losses).any(axis=1)
        if known.any() and feasible.any():  # or else all effort goes into finding one that is
            count = losses.shape[1]
            if count == 1 or rng.random() < ENDS_SHARE:
                alone = int(rng.integers(count)) if count > 1 else 0
                if alone == 0 and len(curves) >= 3:
                    self._terms.append(self._drawn_end(curves))
                else:
                    self._terms.append(self._improvement(losses, feasible, alone))
            else:
                self._terms.append(self._volume_improvement(losses, feasible))

    def _model(self, name: Hashable, values: Floats, plans: bool = True) -> GaussianProcess:
        """With `plans`, configs in flight or without a value count as places not to go again."""
        model = self._models.setdefault(name, GaussianProcess(self.features.groups))
        has_value = ~np.isnan(values[self._shown])
        known = self._shown[has_value]
        planned = np.concatenate([self._pending, self._shown[~has_value]]) if plans else known[:0]
        points = self.features.of(self._history.rows[np.concatenate([known, planned])])
        model.fit(points, values[known], len(self._history.finished))
        return model

    def _chance_below_zero(self, name: Hashable, values: Floats) -> Term:
        model = self._model(name, values, plans=False)

        def term(points: Floats) -> Floats:
            mean, deviation = model.predict(points)
            return np.asarray(special.log_ndtr(-mean / deviation))

        return term

    def _expected_of_pending(self, model: GaussianProcess) -> Floats:
        if not len(self._pending):
            return np.empty(0)
        return model.predict(self.features.of(self._history.rows[self._pending]))[0]

    def _improvement(self, losses: Floats, feasible: Mask, objective: int) -> Term:
        warped = _comparable(losses[:, objective], (self._history.states == "pruned").any())
        model = self._model(("alone", objective), warped)
        best = min([warped[feasible].min(), *self._expected_of_pending(model)])
        return partial(_log_improvement, model.predict, best)

    def _drawn_end(self, curves: dict[int, Curve]) -> Term:
        """Thompson sampling. First steps are cheap and noisy, so exploring pays more."""
        assert self._curve_model
        places, known = np.array(list(curves)), list(curves.values())
        shown = selection(known, self._rng)
        rows = self._history.rows[np.concatenate([places[shown], self._pending])]
        fit = self._curve_model.fit(known, shown, points := self.features.of(rows))
        usual = fit.predict(points)[1].mean()

        def term(points: Floats) -> Floats:
            mean, deviation = fit.predict(points)
            return np.asarray(-self._rng.normal(mean, deviation) / usual)

        return term

    def _volume_improvement(self, losses: Floats, feasible: Mask) -> Term:
        """A hypervolume is a mean over directions (Golovin and Zhang 2020, arXiv 2006.04655).

        Each direction here also takes one draw from the models.
        """
        count, rng = losses.shape[1], self._rng
        warps = [_Warp.of(column[~np.isnan(column)]) for column in losses.T]
        models = [self._model(k, warp.apply(losses[:, k])) for k, warp in enumerate(warps)]
        expected = [
            w.undo(self._expected_of_pending(m)) for w, m in zip(warps, models, strict=True)
        ]
        reached = np.vstack([losses[feasible], np.column_stack(expected)])
        ideal = reached.min(axis=0)
        # Not the front's own ends: one is often a useless network that is merely the smallest.
        nadir = np.quantile(reached, 0.75, axis=0)
        span = np.where(nadir > ideal, nadir - ideal, 1.0)
        reference = nadir + span / 10
        directions = np.abs(rng.normal(size=(count, DIRECTIONS))) + 1e-9
        directions *= span[:, None] / np.linalg.norm(directions, axis=0)
        draws = rng.normal(size=(count, DIRECTIONS))

        def reach(samples: list[Floats]) -> Floats:
            lengths = [(reference[k] - samples[k]) / directions[k] for k in range(count)]
            return np.asarray(np.clip(np.min(lengths, axis=0), 0, 1e6) ** count)

        frontier = reach([column[:, None] for column in reached.T]).max(axis=0)

        def term(points: Floats) -> Floats:
            samples = []
            for model, warp, draw in zip(models, warps, draws, strict=True):
                mean, deviation = model.predict(points)
                samples.append(warp.undo(mean[:, None] + deviation[:, None] * draw))
            gains = reach(samples) - frontier
            # Where no draw gains anything, the nearest miss is the most promising.
            near_miss = 1e-12 * special.expit(gains.max(axis=1))
            return np.asarray(np.log(near_miss + np.maximum(gains, 0).mean(axis=1)))

        return term


def _last_if_unlikely(log_chances: Floats) -> Floats:
    """Once nothing more is to be gained elsewhere, a region that fails would look the best."""
    return np.asarray(log_chances - 1e9 * (log_chances < np.log(0.25)))


def _log_improvement(
    predict: Callable[[Floats], tuple[Floats, Floats]], best: float, points: Floats
) -> Floats:
    mean, deviation = predict(points)
    return np.asarray(np.log(deviation) + gain_below((best - mean) / deviation))


def _selection(finished: Indexes, standings: Floats, rng: np.random.Generator) -> Indexes:
    if len(finished) <= MAX_POINTS:
        return finished
    by_standing = finished[np.argsort(standings[finished], kind="stable")]
    chosen = np.union1d(by_standing[: MAX_POINTS // 2], finished[-MAX_POINTS // 5 :])
    others = rng.choice(np.setdiff1d(finished, chosen), MAX_POINTS - len(chosen), replace=False)
    return np.concatenate([chosen, others])
