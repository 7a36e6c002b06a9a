"""Prepares a search's losses for a model of them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from nasop.protocol import Cause
from nasop.results.samples import Floats, Sample

_OUTLIER_FACTOR = 10
_CURVES = 100


def thinned(samples: Sequence[Sample], count: int) -> list[Sample]:
    """The earliest stay, as only they may cover the space, and the best."""
    if len(samples) <= count:
        return list(samples)
    losses = np.array([sample.loss for sample in samples], float)
    kept = {*range(count // 4), *np.argsort(losses, kind="stable")[: count // 20].tolist()}
    others = np.setdiff1d(np.arange(len(samples)), list(kept))
    kept.update(others[np.linspace(0, len(others) - 1, count - len(kept)).astype(int)].tolist())
    return [samples[index] for index in sorted(kept)]


def comparable(samples: Sequence[Sample]) -> list[Sample]:
    """With a loss for each. One that diverged gets the worst, and other failures are left out."""
    finished = [sample for sample in samples if sample.trial.outcome == "Succeeded"]
    curves = [
        (sample.loss, np.array([(step, point[0]) for step, point in sample.trial.curve], float).T)
        for sample in thinned(finished, _CURVES)
        if sample.trial.curve
    ]

    @cache
    def gain_after(step: int) -> float:
        gains = [np.interp(step, *curve) - end for end, curve in curves if curve[0, -1] > step]
        return max(0.0, float(np.median(gains))) if gains else 0.0

    def at_end(sample: Sample) -> Sample:
        """To drop the pruned would hide what makes a trial bad, and their early scores would
        overstate it. So each is granted what the finished gained after its step.
        """
        trial = sample.trial
        if sample.loss is None or trial.outcome == "Succeeded" or trial.latest is None:
            return sample
        return replace(sample, loss=sample.loss - gain_after(trial.latest.number))

    samples = [at_end(sample) for sample in samples]
    worst = max((sample.loss for sample in samples if sample.loss is not None), default=None)
    return [
        sample if sample.loss is not None else replace(sample, loss=worst)
        for sample in samples
        if sample.loss is not None or (worst is not None and sample.trial.cause == Cause.DIVERGED)
    ]


def without_outliers(losses: Floats) -> Floats:
    """From 0 to 1. A loss that has blown up counts as the worst of the others, or it would be all
    that counts. The first trials help to set the scale, as later ones may all lie near the best.
    """
    losses = losses / 64  # so that nothing overflows
    typical = max(np.quantile(losses, 0.4), np.quantile(losses[:10], 0.6))
    kept = losses[losses <= typical + _OUTLIER_FACTOR * max(abs(typical), typical - losses.min())]
    capped: Floats = np.minimum(losses, kept.max() if np.ptp(kept) else np.inf)
    return np.asarray((capped - capped.min()) / (np.ptp(capped) or 1))
