"""Gaussian process regression over configs and steps, after freeze-thaw Bayesian optimisation
(Swersky et al. 2014, arXiv 1406.3896).

A value is the sum of a course that all curves share, a part that similar configs share, a part
of its trial's own, and noise. The second and third drift as training goes on, at rates that are
learnt: where they drift fast, early steps say little of the end.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from nasop.search.axis import Floats
from nasop.search.gp import OFFSET, distances, posterior_cost, slope_by_feature
from nasop.search.history import Indexes

# How far values are expected to fall from the first step to the last, before any has been seen to.
EXPECTED_FALL = 1.0
COURSE_RATE = 2.0
# Normal priors on the logarithms of: the variances of the configs' part, the trials' part, the
# course and the noise; the rates of drift of the first two; and how much both grow by the end.
CENTRE = np.array([-0.7, -1.2, -1.0, -4.0, -0.2, 0.0, 0.3])
SPREAD = np.array([0.7, 0.7, 0.7, 1.0, 0.7, 0.7, 0.4])


class Inputs(NamedTuple):
    """Where values lie."""

    points: Floats  # a row of features for each trial
    trials: Indexes  # a number for each of those
    owners: Indexes  # for each value: its row
    times: Floats  # for each value: from 0 at the first step to 1 at the last


class Kernel:
    def __init__(self, groups: Indexes, logs: Floats | None = None) -> None:
        """`logs` are of each group's weight in the squared distance, and then as in CENTRE."""
        count = int(groups.max()) + 1
        self._groups = groups
        self._centre = np.concatenate([np.full(count, -np.log(count)), CENTRE])
        self._spread = np.concatenate([np.full(count, 1.5), SPREAD])
        self.logs = self._centre if logs is None else logs
        sizes: list[float] = np.exp(self.logs[count:]).tolist()
        self._shared, self._own, self._course, self.noise, *self._rates, self._growth = sizes

    def between(self, left: Inputs, right: Inputs) -> Floats:
        root = distances(left.points, right.points, np.exp(self.logs[self._groups]))
        alike = _pick((1 + root * (1 + root / 3)) * np.exp(-root), left.owners, right.owners)
        is_same = left.trials[left.owners][:, None] == right.trials[right.owners]
        # Few times differ, so it pays to compute for those alone.
        (rows, at_row), (columns, at_column) = _distinct(left.times), _distinct(right.times)
        parts = self._over_time(rows[:, None], columns)
        shared, own, course = (_pick(part, at_row, at_column) for part in parts)
        return np.asarray(alike * shared + is_same * own + course + OFFSET)

    def within_trial(self, left: Floats, right: Floats) -> Floats:
        """Between these times, element by element."""
        return np.asarray(sum(self._over_time(left, right)) + OFFSET)

    def _over_time(self, left: Floats, right: Floats) -> tuple[Floats, Floats, Floats]:
        gaps, grown = np.abs(left - right), self._growth ** (left + right)
        return (
            self._shared * grown * _matern(gaps * self._rates[0]),
            self._own * grown * _matern(gaps * self._rates[1]),
            self._course * _matern(gaps * COURSE_RATE),
        )

    def tuned(self, at: Inputs, values: Floats) -> "Kernel":
        """The values of each trial lie together."""
        bounds = optimize.Bounds(self._centre - 5, self._centre + 4)
        found = optimize.minimize(
            lambda logs: Kernel(self._groups, logs)._cost(at, values + EXPECTED_FALL * at.times),
            self.logs,
            jac=True,
            method="L-BFGS-B",
            bounds=bounds,
            options={"maxiter": 8, "ftol": 1e-3},
        )
        return Kernel(self._groups, found.x)

    def _cost(self, at: Inputs, values: Floats) -> tuple[float, Floats]:
        """The negative log posterior, and its gradient."""
        weights, owners = np.exp(self.logs[self._groups]), at.owners
        root = distances(at.points, at.points, weights)
        decay = np.exp(-root)
        times, place = _distinct(at.times)
        gaps = _pick(np.abs(times[:, None] - times), place, place)
        drift, own, course = (
            _pick(part, place, place) for part in self._over_time(times[:, None], times)
        )
        shared = drift * _pick((1 + root * (1 + root / 3)) * decay, owners, owners)
        own *= owners[:, None] == owners
        covariance = shared + own + course + OFFSET + self.noise * np.eye(len(values))
        off = (self.logs - self._centre) / self._spread
        value, slope = posterior_cost(covariance, values, off)

        starts = np.flatnonzero(np.diff(owners, prepend=-1))
        by_pair = np.add.reduceat(np.add.reduceat(slope * drift, starts, 0), starts, 1)
        by_feature = slope_by_feature(by_pair * decay * (1 + root) * (-5 / 6), at.points)
        parts = slope * shared, slope * own
        scaled = [gaps * rate for rate in self._rates]
        gradient = [
            *np.bincount(self._groups, by_feature * weights),
            *(part.sum() for part in parts),
            np.vdot(slope, course),
            slope.trace() * self.noise,
            *(-np.vdot(part, r * r / (1 + r)) for part, r in zip(parts, scaled, strict=True)),
            2 * (parts[0] + parts[1]).sum(axis=0) @ at.times,
        ]
        return value, gradient + off / self._spread


@dataclass(frozen=True)
class Posterior:
    """It never changes, so that one thread can use it while another fits the next."""

    kernel: Kernel
    _known: Inputs
    _factor: Floats
    _alpha: Floats

    @classmethod
    def of(cls, kernel: Kernel, at: Inputs, values: Floats) -> "Posterior":
        """Inputs beyond the last value are planned, and only make it surer around them."""
        covariance, count = kernel.between(at, at), len(values)
        covariance[np.diag_indices_from(covariance)] += kernel.noise
        factor = linalg.cholesky(covariance, lower=True, check_finite=False)
        level = values + EXPECTED_FALL * at.times[:count]
        alpha = linalg.lapack.dpotrs(factor[:count, :count], level, lower=True)[0]
        return cls(kernel, at, factor, alpha)

    def predict(self, points: Floats, trials: Indexes, times: Floats) -> tuple[Floats, Floats]:
        """For each trial, the means at its row of times, and their covariances without noise."""
        count, each = times.shape
        at = Inputs(points, trials, np.repeat(np.arange(count), each), times.ravel())
        across = self.kernel.between(at, self._known)
        means = across[:, : len(self._alpha)] @ self._alpha - EXPECTED_FALL * at.times
        solved = linalg.blas.dtrsm(1.0, self._factor, across.T, lower=True, overwrite_b=True)
        solved = solved.T.reshape(count, each, len(self._factor))
        prior = self.kernel.within_trial(times[:, :, None], times[:, None])
        return means.reshape(count, each), prior - solved @ solved.transpose(0, 2, 1)


def _matern(gaps: Floats) -> Floats:
    return (1 + gaps) * np.exp(-gaps)


def _distinct(times: Floats) -> tuple[Floats, Indexes]:
    return np.unique(times, return_inverse=True)


def _pick(table: Floats, rows: Indexes, columns: Indexes) -> Floats:
    return table.take(columns, axis=1).take(rows, axis=0)
