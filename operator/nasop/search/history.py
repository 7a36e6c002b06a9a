"""All that a searcher has been told, as arrays with an entry for each config."""

import numpy as np
from numpy.typing import NDArray

from nasop.search.axis import Floats
from nasop.search.base import Observation
from nasop.search.encoding import Encoding

Mask = NDArray[np.bool_]
Indexes = NDArray[np.intp]
OWN = -1


class History:
    """Entries are in the order in which the configs were created. What is unknown is NaN."""

    def __init__(self, encoding: Encoding, objectives: int) -> None:
        self._encoding = encoding
        self._indexes: dict[int, int] = {}  # by config number
        self._news: list[Observation] = []
        self.rows: Floats = np.empty((0, 0))
        self.losses: Floats = np.empty((0, objectives))
        self.excesses: Floats = np.empty((0, 0))
        self.states: NDArray[np.str_] = np.empty(0, "U10")
        self.step_seconds: Floats = np.empty(0)
        self.sources: Indexes = np.empty(0, np.intp)  # an earlier search's number, or OWN

    def add(self, observation: Observation) -> None:
        self._news.append(observation)

    def update(self) -> None:
        """Takes in what was added, in one go, as a restart brings thousands."""
        news, self._news = self._news, []
        if not news and self.rows.shape[1] == len(self._encoding.axes):
            return
        fresh = {o.number: o for o in news if o.number not in self._indexes}
        rows = [self._encoding.row_of(o.decisions, o.fits) for o in fresh.values()]
        count = len(self._indexes) + len(rows)
        bounds = max([self.excesses.shape[1], *(len(o.excesses) for o in news)])
        self.rows = _grown(self.rows, count, len(self._encoding.axes))
        self.losses = _grown(self.losses, count, self.losses.shape[1])
        self.excesses = _grown(self.excesses, count, bounds)
        self.states = np.concatenate([self.states, np.empty(len(rows), "U10")])
        self.step_seconds = np.concatenate([self.step_seconds, np.empty(len(rows))])
        self.sources = np.concatenate([self.sources, np.empty(len(rows), np.intp)])
        for number, row in zip(fresh, rows, strict=True):
            self.rows[len(self._indexes), : len(row)] = row
            self._indexes[number] = len(self._indexes)
        for observation in news:
            index = self._indexes[observation.number]
            self.states[index] = observation.state
            self.sources[index] = OWN if observation.source is None else observation.source
            self.step_seconds[index] = observation.step_seconds or np.nan
            self.losses[index] = np.array(observation.losses or np.nan, float)
            self.excesses[index] = np.array(observation.excesses or np.nan, float)

    def only(self, kept: Mask) -> "History":
        """A copy with some of the entries, to read."""
        part = History(self._encoding, self.losses.shape[1])
        for name in "rows", "losses", "excesses", "states", "step_seconds", "sources":
            setattr(part, name, getattr(self, name)[kept])
        return part

    def index_of(self, number: int) -> int:
        return self._indexes[number]

    def number_of(self, index: int) -> int:
        return list(self._indexes)[index]

    @property
    def finished(self) -> Indexes:
        return np.flatnonzero(self.states != "unfinished")

    @property
    def is_scored(self) -> Mask:
        scored: Mask = (self.states != "failed") & ~np.isnan(self.losses[:, 0])
        return scored

    @property
    def has_earlier(self) -> bool:
        return bool((self.sources != OWN).any())

    def loss_shares(self) -> Floats:
        """For each finished entry and objective, the share of its own search's that are lower.

        Scores of different searches are never compared, as their tasks may differ.
        """
        finished = self.finished
        losses = np.where(self.is_scored[finished, None], self.losses[finished], np.inf)
        shares, sources = np.empty_like(losses), self.sources[finished]
        for source in np.unique(sources):
            part = sources == source
            # Half a place, or a search's only result would equal the best of a long one.
            middle = 0.5 / part.sum() if self.has_earlier else 0
            shares[part] = np.column_stack([_shares(c) for c in losses[part].T]) + middle
        return shares

    def standings(self, rng: np.random.Generator) -> Floats:
        """For each entry, the share of finished ones that are better. NaN if it is unfinished.

        Those that break a constraint come after the others, and failures last. Several objectives
        are weighed at random, so that a searcher aims at another part of the front each time.
        """
        finished = self.finished
        scored, shares = self.is_scored[finished], self.loss_shares()
        weighed = shares * rng.dirichlet(np.ones(shares.shape[1]))
        cost = weighed.max(axis=1) + weighed.mean(axis=1) / 20
        for column in self.excesses[finished].T:
            cost += np.where(column > 0, 2 + _shares(column), 0)
        standings = np.full(len(self.states), np.nan)
        standings[finished] = _shares(np.where(scored, cost, np.inf))
        return standings

    def rewards(self, rng: np.random.Generator) -> Floats:
        """For each entry, the share of finished ones that it beats. NaN if it is unfinished.

        A tie counts half, or else failures would earn nearly as much as the best where most fail.
        """
        rewards, finished = 1 - self.standings(rng), self.finished
        rewards[finished] = (rewards[finished] + _shares(rewards[finished])) / 2
        return rewards


def _shares(values: Floats) -> Floats:
    """The share of the values that are lower than each. NaN counts as the highest."""
    return np.searchsorted(np.sort(values), values) / max(1, len(values))


def _grown(table: Floats, rows: int, columns: int) -> Floats:
    padding = (0, rows - table.shape[0]), (0, columns - table.shape[1])
    return (
        table if table.shape == (rows, columns) else np.pad(table, padding, constant_values=np.nan)
    )
