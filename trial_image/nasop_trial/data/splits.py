"""Which samples are trained on, and which are held out.

scikit-learn's splitters may deal otherwise from one version to the next, and a resumed run must
keep its split.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nasop.api.data import Data
from nasop.api.datasets import validation_size
from nasop.api.errors import SpecError
from nasop_trial.shuffle import permutation

Rows = NDArray[np.int64]

_NO_FOLD = -1


@dataclass(frozen=True)
class Split:
    """Without `data.folds`, it has one fold."""

    order: Rows  # of all samples
    held_out_in: NDArray[np.int8]  # for each in that order, a fold or _NO_FOLD
    folds: int
    is_by_time: bool = False

    def rows(self, fold: int) -> tuple[Rows, Rows]:
        """To train on, and to validate on. -1 is the last fold."""
        fold = range(self.folds)[fold]
        trained = self.held_out_in < fold if self.is_by_time else self.held_out_in != fold
        return self.order[trained], self.order[self.held_out_in == fold]


def choose_split(data: Data, targets: NDArray[Any], keys: NDArray[Any] | None = None) -> Split:
    """`targets` are encoded, and `keys` are the samples' groups or times. Raises SpecError."""
    order = permutation(len(targets), "split", data.seed)
    if data.time:
        assert keys is not None
        order = order[np.argsort(keys[order], kind="stable")]
        held_out_in = _by_time(data, keys[order])
    elif data.group or data.stratify or data.folds:
        groups = np.arange(len(order)) if keys is None else _shuffled_groups(data, keys[order])
        classes = targets[order] if data.stratify else np.zeros_like(order)
        held_out_in = _by_group(data, groups, classes)
    else:
        held_out_in = np.where(
            np.arange(len(order)) < validation_size(data, len(order)), 0, _NO_FOLD
        )
    split = Split(order, held_out_in.astype(np.int8), data.folds or 1, bool(data.time))
    # Two, because batch normalisation cannot train on one.
    if min(len(split.rows(fold)[0]) for fold in range(split.folds)) < 2:
        raise SpecError(_field(data), f"leaves too few of the {len(order)} samples to train on")
    return split


def _by_time(data: Data, times: NDArray[Any]) -> Rows:
    """`times` ascend. Each fold validates on one period, and trains on all that is earlier."""
    samples, folds = len(times), data.folds or 1
    starts = np.flatnonzero(times[1:] != times[:-1]) + 1  # equal times stay together
    _require(data, len(starts) + 1, folds + 1, "different times")
    if data.folds:
        wanted = [samples * period / (folds + 1) for period in range(1, folds + 1)]
    else:
        wanted = [samples - validation_size(data, samples)]
    held_out_in, first = np.full(samples, _NO_FOLD), 0
    for fold, row in enumerate(wanted):
        possible = starts[first : len(starts) - (folds - 1 - fold)]  # later folds need one each
        nearest = int(np.abs(possible - row).argmin())
        held_out_in[possible[nearest] :] = fold
        first += nearest + 1
    return held_out_in


def _shuffled_groups(data: Data, keys: NDArray[Any]) -> Rows:
    """Numbered from 0, in an order that owes nothing to their names or sizes."""
    names, groups = np.unique(keys, return_inverse=True)
    return permutation(len(names), "groups", data.seed)[groups]


def _by_group(data: Data, groups: Rows, classes: Rows) -> Rows:
    """A sample may be a group of its own, and all may be of one class."""
    sizes = np.bincount(groups)
    _require(data, len(sizes), data.folds or 2, "groups" if data.group else "samples")
    # A group counts for the rarest class in it, which is the one most easily missed.
    rarity = np.argsort(np.argsort(np.bincount(classes), kind="stable"))
    strata = np.full(len(sizes), len(rarity))
    np.minimum.at(strata, groups, rarity[classes])
    held_out_in = np.full(len(sizes), _NO_FOLD)
    if data.folds:  # dealt like cards: class by class, and the largest first
        held_out_in[np.lexsort((-sizes, strata))] = np.arange(len(sizes)) % data.folds
    else:
        mixed = _mixed_evenly(sizes, strata)
        misses = np.abs(np.cumsum(sizes[mixed])[:-1] - validation_size(data, len(groups)))
        held_out_in[mixed[: misses.argmin() + 1]] = 0
    return held_out_in[groups]


def _mixed_evenly(sizes: Rows, strata: Rows) -> Rows:
    """The groups in an order whose every beginning has each stratum's share of the samples."""
    order = np.argsort(strata, kind="stable")
    totals = np.bincount(strata, weights=sizes)
    before = (np.cumsum(totals) - totals)[strata[order]]
    middles = (np.cumsum(sizes[order]) - before - sizes[order] / 2) / totals[strata[order]]
    return order[np.argsort(middles, kind="stable")]


def _require(data: Data, found: int, needed: int, what: str) -> None:
    if found < needed:
        raise SpecError(
            _field(data), f"needs at least {needed} {what}, and {data.title} has {found}"
        )


def _field(data: Data) -> str:
    fields = (field for field in ("folds", "group", "time") if getattr(data, field))
    return f"spec.data.{next(fields, 'validation')}"
