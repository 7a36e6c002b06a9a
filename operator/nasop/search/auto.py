"""The default searcher: Bayesian optimisation with Gaussian processes."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.spatial.distance import cdist

from nasop.search.acquisition import Acquisition
from nasop.search.axis import Floats
from nasop.search.base import Observation, Problem
from nasop.search.branches import Branch, other_branch
from nasop.search.curves import Curve
from nasop.search.features import Features
from nasop.search.gp import on_one_thread
from nasop.search.history import Mask
from nasop.search.learning import LearningSearcher
from nasop.search.priors import EarlierSearches, Guesses

# The first configs are spread out, each the remotest of some random draws.
SPREAD_CONFIGS, SPREAD_DRAWS = 6, 20
# Later ones are picked from random draws, and from some neighbours of each of the best results.
RANDOM_DRAWS, LEADERS, NEIGHBOURS = 100, 10, 20
# The most promising few then climb: their neighbours are weighed too, and so on.
CLIMBERS, CLIMBS = 4, 2
# With curves none climbs, and most are random, as an acquisition that is drawn gains nothing by it.
CURVE_DRAWS, CURVE_NEIGHBOURS = 200, 40
SPREAD_PULL = 0.5  # of remoteness among the first configs, against a prior
# For so many configs, one within this share of each range of an earlier one is a near-copy.
NEAR_UNTIL, NEAR = 30, 0.03


class AutoSearcher(LearningSearcher):
    takes_misfits = True

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._acquisitions: dict[Branch | None, Acquisition] = {}
        self._curves: dict[int, Curve] = {}  # by config
        self._has_misfits = False
        self._earlier = EarlierSearches(self.encoding)
        self._guesses = Guesses(problem, self.encoding)

    def tell(self, observation: Observation) -> None:
        if observation.source is not None:
            self._earlier.add(observation)
            return
        super().tell(observation)
        self._has_misfits |= not observation.fits
        if observation.curve:
            is_complete = observation.state == "succeeded"
            curve = Curve.of(observation.curve, self.problem.keeps_best, is_complete)
            self._curves[observation.number] = curve

    def propose(self, rng: np.random.Generator) -> Iterator[Floats]:
        history = self.history
        if not (history.rows.size or (self._earlier and self.encoding.draw(1, rng).size)):
            return
        with on_one_thread():
            can_model = len(history.rows) >= SPREAD_CONFIGS and history.is_scored.sum() >= 3
            # The last of the first configs ignores the priors, so that a wrong one shows.
            may_follow = len(history.rows) != SPREAD_CONFIGS - 1
            if can_model or (may_follow and (self._earlier or self._guesses)):
                rows = self._promising(rng, can_model)
            else:
                rows = self.encoding.draw(SPREAD_DRAWS, rng)
                rows = rows[np.argsort(-self._remoteness(Features(self.encoding.axes), rows))]
        is_copy = self._is_near_copy(rows)
        yield from rows[~is_copy]
        yield from rows[is_copy]

    def _remoteness(self, features: Features, rows: Floats) -> Floats:
        """The squared distance to the nearest that was tried."""
        drawn, tried = features.of(rows), features.of(self.encoding.widen(self.history.rows[-200:]))
        return np.asarray(((drawn[:, None] - tried) ** 2).sum(axis=2).min(axis=1, initial=1e9))

    def _promising(self, rng: np.random.Generator, can_model: bool) -> Floats:
        """Random draws and neighbours of the best results, refined by a few steps uphill."""
        history, encoding = self.history, self.encoding
        branch = None if self._curves else other_branch(history, encoding, rng)
        if branch:
            history = history.only(branch.holds(history.rows))
        standings = history.standings(rng)
        leaders = history.rows[np.argsort(standings)[:LEADERS]]
        if self._has_misfits:
            leaders = encoding.complete(encoding.nearest(leaders), rng)
        parts = self._starts(leaders, rng)
        self.history.update()  # for any new columns
        history.rows = encoding.widen(history.rows)
        acquisition = self._acquisition_for(branch)
        if can_model:
            curves = {history.index_of(number): curve for number, curve in self._curves.items()}
            acquisition.refit(history, standings, curves, rng)
        if self._earlier:
            self._earlier.refit(self._acquisition_for(None).features, history.rows, standings)
            theirs = encoding.complete(encoding.nearest(self._earlier.leaders), rng)
            parts += [theirs, self._neighbours(theirs, rng)]

        seen = set(_fingerprints(history.rows))
        rows, worths = history.rows[:0], np.empty(0)
        for step in range(1 if self._curves else CLIMBS + 1):
            if step:
                parts = [self._neighbours(rows[np.argsort(-worths)[:CLIMBERS]], rng)]
            fresh = np.vstack([encoding.widen(part) for part in parts])
            fresh = fresh[branch.holds(fresh)] if branch else fresh
            unseen = {key: i for i, key in enumerate(_fingerprints(fresh)) if key not in seen}
            seen.update(unseen)
            fresh = fresh[list(unseen.values())]
            rows = np.vstack([encoding.widen(rows), fresh])
            worths = np.concatenate([worths, self._log_worth(acquisition, fresh, can_model)])
        return rows[np.argsort(-worths)]

    def _starts(self, leaders: Floats, rng: np.random.Generator) -> list[Floats]:
        near = [self._neighbours(leaders, rng)] if len(leaders) else []
        if not self._curves:
            return [*near, self.encoding.draw(RANDOM_DRAWS, rng)]
        return [rng.permutation(near[0])[:CURVE_NEIGHBOURS], self.encoding.draw(CURVE_DRAWS, rng)]

    def _acquisition_for(self, branch: Branch | None) -> Acquisition:
        known, axes = self._acquisitions.get(branch), self.encoding.axes
        if not known or known.features.columns != len(axes):
            known = self._acquisitions[branch] = Acquisition(Features(axes), self.problem.last_step)
        return known

    def _log_worth(self, acquisition: Acquisition, rows: Floats, can_model: bool) -> Floats:
        if can_model:
            worths = acquisition.log_worth(rows)
        else:
            worths = SPREAD_PULL * np.log(self._remoteness(acquisition.features, rows) + 1e-9)
        if self._earlier:
            worths += self._earlier.log_worth(acquisition.features.of(rows))
        if self._guesses:
            worths += self._guesses.log_worth(rows, len(self.history.finished))
        return worths

    def _is_near_copy(self, rows: Floats) -> Mask:
        """Of one that was tried. The longer a search, the finer the differences that count."""
        encoding, count = self.encoding, len(self.history.rows)
        continuous = np.array([a.is_ordered and a.levels is None for a in encoding.axes], bool)
        if not continuous.any():
            return np.zeros(len(rows), bool)
        radius = NEAR * min(1, continuous.sum() / 2) * min(1, NEAR_UNTIL / max(count, 1)) ** 4
        scales = np.where(continuous, 1 / radius, 1e12)
        tried, asked = (
            np.nan_to_num(encoding.widen(each), nan=-1) * scales
            for each in (self.history.rows[-200:], rows)
        )
        return np.asarray(cdist(asked, tried, "chebyshev").min(axis=1, initial=1) < 1)

    def _neighbours(self, rows: Floats, rng: np.random.Generator) -> Floats:
        """Each with one decision changed, or with all continuous ones moved a little."""
        rows = np.repeat(rows, NEIGHBOURS, axis=0)
        changed = self.encoding.mutate(rows, rng)
        continuous = np.array([a.is_ordered and a.levels is None for a in self.encoding.axes])
        if continuous.sum() < 2:
            return changed
        rows = self.encoding.widen(rows[::2])
        spreads = np.exp(rng.uniform(np.log(0.003), np.log(0.2), (len(rows), 1)))
        shaken = np.clip(rows + rng.normal(size=rows.shape) * spreads, 0, 1)
        shaken = self.encoding.complete(np.where(continuous, shaken, rows), rng)
        return np.vstack([self.encoding.widen(changed[::2]), shaken])


def _fingerprints(rows: Floats) -> list[float]:
    """Equal for equal rows, whatever blank columns they have been given since."""
    prints = np.zeros(len(rows))
    for index, column in enumerate(np.fmax(rows + 1, 0).T):
        prints += column * math.sqrt(index + math.pi)
    return list(prints.tolist())
