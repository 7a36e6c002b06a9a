"""Gaussian process regression with a Matérn-5/2 kernel and a length scale per group of features.

scikit-learn's would do, but it has no groups, and takes many times as long to fit.
"""

from contextlib import AbstractContextManager
from functools import cache

import numpy as np
from scipy import linalg, optimize, special
from threadpoolctl import ThreadpoolController

from nasop.search.axis import Floats
from nasop.search.history import Indexes

# The prior variance of a constant shift, in values that are scaled to a variance of 1.
OFFSET = 1.0
# The hyperparameters are tuned again when the results have grown by either of these.
RETUNE_FACTOR, RETUNE_COUNT = 1.1, 50


class GaussianProcess:
    """It keeps its hyperparameters from one fit to the next, and tunes them as the data grows."""

    def __init__(self, groups: Indexes) -> None:
        self._groups = groups
        self._count = count = int(groups.max()) + 1
        # Normal priors on the logarithms of: each group's weight in the squared distance, and the
        # variances of the Matérn part, of a linear trend and of the noise.
        self._centre = np.array([-np.log(count)] * count + [0.0, -1.0, -4.0])
        self._spread = np.array([1.5] * count + [1.0, 1.0, 1.5])
        self._logs = self._centre
        self._tuned_at = 0

    def fit(self, points: Floats, values: Floats, results: int) -> None:
        """Points beyond the last value are planned, and only make it surer around them.

        `results` counts all that there are, of which `points` may be a selection.
        """
        self._shift, self._scale = values.mean(), values.std() or 1.0
        values, known = (values - self._shift) / self._scale, len(values)
        if results >= min(self._tuned_at * RETUNE_FACTOR, self._tuned_at + RETUNE_COUNT):
            self._tune(points[:known], values)
            self._tuned_at = results
        self._points = points
        covariance = self._covariance(points, points)
        covariance[np.diag_indices_from(covariance)] += np.exp(self._logs[-1])
        self._factor = linalg.cholesky(covariance, lower=True, check_finite=False)
        self._alpha = linalg.lapack.dpotrs(self._factor[:known, :known], values, lower=True)[0]

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        """The mean and the standard deviation at each, without the noise."""
        across = self._covariance(points, self._points)
        mean = across[:, : len(self._alpha)] @ self._alpha
        solved = linalg.blas.dtrsm(1.0, self._factor, across.T, lower=True, overwrite_b=True)
        signal, trend = np.exp(self._logs[-3:-1])
        prior = signal + OFFSET + trend * (points**2).sum(axis=1) / self._count
        variance = np.maximum(prior - np.einsum("ij,ij->j", solved, solved), 1e-12)
        return mean * self._scale + self._shift, np.sqrt(variance) * self._scale

    def mean(self, points: Floats) -> Floats:
        across = self._covariance(points, self._points[: len(self._alpha)])
        return np.asarray(across @ self._alpha * self._scale + self._shift)

    def _covariance(self, left: Floats, right: Floats) -> Floats:
        signal, trend = np.exp(self._logs[-3:-1])
        root = self._distances(left, right, self._logs)
        covariance = root + 3  # in place from here, as allocating takes longer than computing
        covariance *= root
        covariance += 3
        covariance *= np.exp(np.subtract(np.log(signal / 3), root, out=root), out=root)
        covariance += np.matmul(left * (trend / self._count), right.T, out=root)
        covariance += OFFSET
        return covariance

    def _distances(self, left: Floats, right: Floats, logs: Floats) -> Floats:
        return distances(left, right, np.exp(logs[self._groups]))

    def _tune(self, points: Floats, values: Floats) -> None:
        products = points @ points.T / self._count

        def cost(logs: Floats) -> tuple[float, Floats]:
            """The negative log posterior, and its gradient."""
            signal, trend, noise = np.exp(logs[-3:])
            root = self._distances(points, points, logs)
            decay = signal * np.exp(-root)
            matern = (1 + root * (1 + root / 3)) * decay
            covariance = matern + trend * products + OFFSET + noise * np.eye(len(points))
            off = (logs - self._centre) / self._spread
            value, slope = posterior_cost(covariance, values, off)
            by_feature = slope_by_feature(slope * decay * (1 + root) * (-5 / 6), points)
            gradient = [
                *np.bincount(self._groups, by_feature) * np.exp(logs[:-3]),
                np.vdot(slope, matern),
                np.vdot(slope, products) * trend,
                slope.trace() * noise,
            ]
            return value, gradient + off / self._spread

        bounds = optimize.Bounds(self._centre - 9, self._centre + 6)
        options = {"maxiter": 15, "ftol": 1e-4}
        self._logs = optimize.minimize(
            cost, self._logs, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        ).x


def posterior_cost(covariance: Floats, values: Floats, off: Floats) -> tuple[float, Floats]:
    """The negative log posterior, and its slope by each covariance.

    `off` is how many standard deviations each hyperparameter lies from its prior's mean.
    """
    factor = linalg.cholesky(covariance, lower=True, check_finite=False)
    half = np.tril(linalg.lapack.dpotri(factor, lower=True)[0])
    inverse = half + half.T - np.diag(half.diagonal())
    alpha = inverse @ values
    cost = (values @ alpha + off @ off) / 2 + np.log(factor.diagonal()).sum()
    return cost, (inverse - np.outer(alpha, alpha)) / 2


def distances(left: Floats, right: Floats, weights: Floats) -> Floats:
    """Times the root of 5, as the kernel has them. `weights` are those of the squares."""
    scales = np.sqrt(5 * weights)
    left, right = left * scales, right * scales
    squares: Floats = (-2 * left) @ right.T
    squares += (left**2).sum(axis=1)[:, None]
    squares += (right**2).sum(axis=1)
    return np.sqrt(np.abs(squares, out=squares), out=squares)


def slope_by_feature(by_square: Floats, points: Floats) -> Floats:
    """By each feature's weight, from the slope by each pair's squared distance."""
    halves = by_square.sum(axis=1) @ points**2 - (points * (by_square @ points)).sum(axis=0)
    return np.asarray(2 * halves)


def gain_below(gaps: Floats) -> Floats:
    """The log of how far a standard normal is expected to fall below each."""
    z = np.clip(gaps, -1e4, 25)
    # z Φ(z) + φ(z), with φ taken out so that it does not underflow.
    ratio = special.erfcx(-z / np.sqrt(2)) * np.sqrt(np.pi / 2)
    return np.asarray(np.log(np.maximum(1 + z * ratio, 1e-12)) - z**2 / 2 - np.log(2 * np.pi) / 2)


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def on_one_thread() -> AbstractContextManager[object]:
    """The matrices are small. More threads would only fight the trials for the cores."""
    limit: AbstractContextManager[object] = _libraries().limit(limits=1, user_api="blas")
    return limit
