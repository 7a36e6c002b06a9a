"""How much each decision matters: its total-effect Sobol index, on a model of the results.

As in fANOVA, the variance is that over the space, and not over the trials, which an adaptive
searcher crowds together. Unlike a main effect, a total effect includes the decision's interactions.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import stats

from nasop.results.losses import comparable, thinned, without_outliers
from nasop.results.samples import Column, Floats, Sample, Unclear, columns_of, places_of
from nasop.results.surrogate import Surrogate, on_levels, on_one_thread
from nasop.space import Space

MIN_RESULTS = 20
_MAX_SAMPLES = 1000
_FOLDS, _ENOUGH_HELD_OUT = 5, 200
_MIN_FIT, _GOOD_FIT = 0.2, 0.7
_RESULTS_PER_DECISION = 10
# Sobol points times decisions. The points are a power of 2.
_EFFORT, _MAX_POINTS = 16_384, 1024


def total_effects(samples: Sequence[Sample], space: Space) -> tuple[dict[str, float], str]:
    """By path, scaled to add up to 1, and a note on how to read them. Raises Unclear."""
    samples = thinned(comparable(samples), _MAX_SAMPLES)
    if len(samples) < MIN_RESULTS:
        needed = f"it takes {MIN_RESULTS} results, and the search has {len(samples)}"
        raise Unclear(f"Too few trials to tell: {needed}.")
    if not (columns := columns_of(samples, space)):
        raise Unclear("No decision varies among the trials.")
    losses = without_outliers(np.array([sample.loss for sample in samples], float))
    if not losses.any():
        raise Unclear("All trials have the same score.")
    places, notes = places_of(columns, [sample.decisions for sample in samples]), []
    # Few trials can be predicted by luck, so more is asked of them.
    enough = max(_MIN_FIT, 10 / len(losses))
    with on_one_thread():
        if (fit := _fit(columns, places, losses)) < enough:
            losses = stats.rankdata(losses)
            notes.append("These are shares of the trials' ranks, as their scores are too erratic.")
            if (fit := _fit(columns, places, losses)) < enough:
                why = "a model of the scores does not predict trials that it has not seen"
                raise Unclear(f"Too few trials to tell, or too much noise: {why}.")
        totals = _indices(Surrogate(columns, places, losses), columns)
    if fit < _GOOD_FIT:
        notes.append(f"The shares are rough: their model predicts {fit:.0%} of the variance.")
    elif len(samples) < _RESULTS_PER_DECISION * len(columns):
        notes.append(f"The shares are rough: {len(samples)} results are few for this space.")
    paths = (column.path for column in columns)
    return dict(zip(paths, (totals / totals.sum()).tolist(), strict=True)), " ".join(notes)


def _fit(columns: Sequence[Column], places: Floats, losses: Floats) -> float:
    """The cross-validated R². Each fold tunes its own model, or noise would seem predicted."""
    folds = np.arange(len(losses)) % _FOLDS
    count = min(_FOLDS, math.ceil(_FOLDS * _ENOUGH_HELD_OUT / len(losses)))
    error = 0.0
    for held in (folds == fold for fold in range(count)):
        model = Surrogate(columns, places[~held], losses[~held])
        error += np.square(model.losses_at(places[held]) - losses[held]).sum()
    spread = np.square(losses[folds < count] - losses.mean()).sum()
    return float(1 - error / spread) if spread else 0.0


def _indices(model: Surrogate, columns: Sequence[Column]) -> Floats:
    if len(columns) == 1:  # on which scipy fails
        return np.ones(1)

    def predict(shares: Floats) -> Floats:
        places = on_levels(shares.T, columns)
        parts = np.array_split(places, max(1, len(places) // 256))  # which fit the CPU's cache
        return np.concatenate([model.losses_at(part) for part in parts])[None]

    found = stats.sobol_indices(
        func=predict,
        n=min(_MAX_POINTS, 2 ** int(np.log2(_EFFORT / len(columns)))),
        dists=[stats.uniform()] * len(columns),
        rng=np.random.default_rng(0),
    )
    return np.asarray(found.total_order)
