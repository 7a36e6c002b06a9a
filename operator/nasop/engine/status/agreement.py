"""How well a supernet's scores foretold those of the finalists that were retrained."""

from collections import defaultdict
from statistics import fmean

import numpy as np

from nasop.api.one_shot import ONE_SHOT
from nasop.engine.state import State
from nasop.engine.validation import RETRAIN

MIN_FINALISTS = 3
MIN_AGREEMENT = 0.3


def agreement(state: State) -> float | None:
    """Spearman's rank correlation, once enough finalists have finished."""
    if state.manifest.search.algorithm not in ONE_SHOT:
        return None
    metric, retrained = state.manifest.objectives[0].metric, defaultdict(list)
    for trial in state.trials_in(RETRAIN):
        if trial.outcome == "Succeeded" and (score := trial.metrics.get(metric)) is not None:
            retrained[trial.parents[0]].append(score)
    if len(retrained) < MIN_FINALISTS:
        return None
    pairs = [(state.trials[n].metrics[metric], fmean(scores)) for n, scores in retrained.items()]
    scores = np.array(pairs, float)
    ranks = np.sign(scores[:, None] - scores).sum(axis=1)  # so that ties share their rank
    return round(float(np.corrcoef(ranks.T)[0, 1]), 2) if ranks.any(axis=0).all() else None


def agreement_warnings(state: State) -> list[str]:
    if (found := agreement(state)) is None or found >= MIN_AGREEMENT:
        return []
    return [
        f"The supernet ranked the finalists otherwise than retraining did (Spearman {found:g}). "
        "They may be about equally good, or its scores may mislead: train it for longer, or raise "
        "retrain.top."
    ]
