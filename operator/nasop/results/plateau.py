"""Finds a search that has stopped improving."""

import math
from collections.abc import Iterator, Sequence

from nasop.api.units import counted
from nasop.engine.state import State
from nasop.results.edits import Advice
from nasop.results.samples import Sample

MIN_WAIT = 30
# A search goes on improving at ever longer intervals, so the wait must grow with it.
_MIN_SHARE = 0.6


def plateau(state: State, samples: Sequence[Sample]) -> Iterator[Advice]:
    """It counts as `budget.patience` does, which begins again when the space is edited."""
    spec, wait, tried = state.manifest, state.without_gain, len(state.searched)
    # A grid's order says nothing of what is left in it.
    if spec.search.algorithm == "grid" or state.used_up or state.on_target is not None:
        return
    if wait < max(MIN_WAIT, _MIN_SHARE * tried) or wait >= (spec.budget.patience or math.inf):
        return
    if sum(sample.is_feasible for sample in samples[-wait:]) < MIN_WAIT:
        return  # failures call for other advice
    # With this, it would have come as far as it has.
    patience = min(wait, max(MIN_WAIT, 10 * math.ceil((tried - wait) / 10)))
    what = "the front" if len(spec.objectives) > 1 else spec.objectives[0].metric
    message = f"The last {counted(wait, 'trial')} of {tried:,} have not improved {what}."
    edit = f"Set spec.budget.patience to {patience}, to end the search after such a wait."
    if spec.search.algorithm in ("random", "sobol"):
        edit += (
            f" {spec.search.algorithm} does not learn from results, so a new spec.run with"
            " spec.search.algorithm auto and a warmStart may get further."
        )
    yield Advice("Plateau", message, edit)
