"""A Gaussian process that predicts a loss from the places of a config's values."""

from collections.abc import Sequence

import numpy as np
from scipy import linalg

from nasop.results.samples import Column, Floats
from nasop.search.features import MAX_CATEGORIES
from nasop.search.gp import GaussianProcess, on_one_thread

__all__ = ["Surrogate", "on_levels", "on_one_thread"]

# Tuning takes cubic time, and more samples would hardly move the length scales.
_TUNED_ON = 250


class Surrogate(GaussianProcess):
    def __init__(self, columns: Sequence[Column], places: Floats, losses: Floats) -> None:
        self._columns = columns
        self._widths = [1 if c.is_ordered else min(c.levels, MAX_CATEGORIES) for c in columns]
        super().__init__(np.repeat(np.arange(len(columns)), self._widths))
        features = self._features(places)
        some = np.unique(np.linspace(0, len(losses) - 1, _TUNED_ON).astype(int))
        # It tunes for a few steps whenever the results have grown, which a search does often.
        for results in (1, 2):
            self.fit(features[some], losses[some], results)
        self.fit(features, losses, 0)

    def losses_at(self, places: Floats) -> Floats:
        return self.mean(self._features(places))

    def difference(self, pair: Floats) -> tuple[float, float]:
        """The loss at the first less that at the second, and its standard error."""
        points, signs = self._features(np.nan_to_num(pair)), np.array([1.0, -1.0])
        across = signs @ self._covariance(points, self._points)
        explained = linalg.solve_triangular(self._factor, across, lower=True)
        variance = signs @ self._covariance(points, points) @ signs - explained @ explained
        return float(signs @ self.mean(points)), float(np.sqrt(max(variance, 0)) * self._scale)

    def _features(self, places: Floats) -> Floats:
        """An inactive decision gets a random value, so that it takes no credit from its parent."""
        if np.isnan(places).any():
            drawn = on_levels(np.random.default_rng(0).random(places.shape), self._columns)
            places = np.where(np.isnan(places), drawn, places)
        blocks = []
        for column, width, own in zip(self._columns, self._widths, places.T, strict=True):
            if column.is_ordered:
                blocks.append(2 * own[:, None] - 1)
            else:
                options = np.round(own * (column.levels - 1)) % width
                blocks.append((options[:, None] == np.arange(width)) * np.sqrt(0.5))
        return np.hstack(blocks)


def on_levels(shares: Floats, columns: Sequence[Column]) -> Floats:
    """Places, in which uniform shares from 0 to 1 give a decision's values equally often."""
    levels = np.array([column.levels for column in columns])
    stepped = np.minimum(np.floor(shares * levels), levels - 1) / np.maximum(levels - 1, 1)
    return np.where(levels > 0, stepped, shares)
