"""What is believed of a space before this search's own results: earlier searches, and guesses."""

from collections import defaultdict
from contextlib import suppress

import numpy as np
from scipy import special

from nasop.api.errors import SpecError
from nasop.search.axis import Floats
from nasop.search.base import Observation, Problem
from nasop.search.encoding import Encoding
from nasop.search.features import Features
from nasop.search.gp import GaussianProcess
from nasop.search.history import Indexes

MAX_RESULTS, MIN_RESULTS = 150, 3  # of one earlier search, in its model
LEADERS = 10
# The prior of the sources' weights: their sum, the spread of that, and the spread between them.
WEIGHT_SUM, SUM_SPREAD, WEIGHT_SPREAD = 0.8, 0.6, 0.5
NOISE = 0.6  # what they leave unexplained of this search's normal scores
# The pull of each kind of prior at the start. It is halved after so many results.
EARLIER_PULL, EARLIER_FADE = 4.0, 10
GUESS_PULL, GUESS_FADE = 3.0, 5
GUESS_WIDTH = 0.4  # in features, which run from -1 to 1
MAX_GUESSES = 20


class EarlierSearches:
    """Each has a model of its own ranks, and counts as far as that predicts this search's."""

    def __init__(self, encoding: Encoding) -> None:
        self._encoding = encoding
        self._results: dict[int | None, list[Observation]] = defaultdict(list)
        self._features: Features | None = None
        self._models: list[GaussianProcess] = []
        self._weights = np.empty(0)
        self.leaders: Floats = np.empty((0, 0))

    def __bool__(self) -> bool:
        return any(len(results) >= MIN_RESULTS for results in self._results.values())

    def add(self, observation: Observation) -> None:
        self._results[observation.source].append(observation)
        self._features = None

    def refit(self, features: Features, rows: Floats, standings: Floats) -> None:
        """`rows` are this search's own, each with the share of them that is better, or NaN."""
        if features is not self._features:
            self._features = features
            self._fit_sources(features)
        count, known = len(self._models), ~np.isnan(standings)
        mean = np.full(count, WEIGHT_SUM / count)
        covariance = (SUM_SPREAD / count) ** 2 + WEIGHT_SPREAD**2 / count * np.eye(count)
        if (results := int(known.sum())) > 1:
            own = special.ndtri(standings[known] + 0.5 / results)
            told = self._predictions(features.of(rows[known]))
            told, own = told - told.mean(axis=0), own - own.mean()
            precision = np.linalg.inv(covariance) + told.T @ told / NOISE**2
            mean = mean + np.linalg.solve(precision, told.T @ (own - told @ mean) / NOISE**2)
        self._weights = mean * EARLIER_PULL / (1 + results / EARLIER_FADE)

    def log_worth(self, points: Floats) -> Floats:
        return -self._predictions(points) @ self._weights

    def _predictions(self, points: Floats) -> Floats:
        return np.column_stack([model.mean(points) for model in self._models])

    def _fit_sources(self, features: Features) -> None:
        self._models, leaders = [], []
        for results in (each for each in self._results.values() if len(each) >= MIN_RESULTS):
            losses = np.array([(each.losses or [np.inf])[0] for each in results], float)
            order = np.argsort(losses, kind="stable")
            shown = _best_and_spaced(order)
            rows = np.array([self._encoding.place(results[i].decisions) for i in shown])
            ranks = np.searchsorted(losses[order], losses) + np.searchsorted(
                losses[order], losses, "right"
            )
            scores = np.log(ranks / 2 / len(losses) + 0.1)
            model = GaussianProcess(features.groups)
            scaled = (scores[shown] - scores.mean()) / (scores.std() or 1.0)
            model.fit(features.of(rows), scaled, len(shown))
            self._models.append(model)
            leaders.append(rows[: max(2, LEADERS // len(self._results))])
        self.leaders = np.vstack(leaders)


class Guesses:
    """The points of `search.initial`, less the decisions that they leave open (as in πBO,
    Hvarfner et al. 2022, arXiv 2204.11051)."""

    def __init__(self, problem: Problem, encoding: Encoding) -> None:
        self._encoding, self._decisions = encoding, []
        for point in problem.search.initial[:MAX_GUESSES]:
            with suppress(SpecError):
                self._decisions.append(problem.space.settled_by(point))

    def __bool__(self) -> bool:
        return any(self._decisions)

    def log_worth(self, rows: Floats, results: int) -> Floats:
        guesses = np.array([self._encoding.place(each) for each in self._decisions if each])
        is_ordered = np.array([axis.is_ordered for axis in self._encoding.axes])
        gaps = self._encoding.widen(rows)[:, None] - guesses
        squares = np.where(is_ordered & ~np.isnan(gaps), (2 * gaps / GUESS_WIDTH) ** 2, gaps != 0)
        nearest = np.nanmean(np.where(np.isnan(guesses), np.nan, squares), axis=2).min(axis=1)
        return np.asarray(-GUESS_PULL / (1 + results / GUESS_FADE) * np.log1p(nearest))


def _best_and_spaced(order: Indexes) -> list[int]:
    best, rest = order[: MAX_RESULTS // 2], order[MAX_RESULTS // 2 :]
    return [*best, *rest[:: -(-len(rest) // (MAX_RESULTS // 2)) or 1]]
