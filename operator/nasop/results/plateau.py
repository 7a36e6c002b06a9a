"""Finds a search that has stopped improving."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

from nasop.api.units import counted
from nasop.engine.state import State, pareto_front
from nasop.results.edits import Advice
from nasop.results.samples import Sample

MIN_WAIT = 30
# A search goes on improving at ever longer intervals, so the wait must grow with it.
_MIN_SHARE = 0.6


def plateau(state: State, samples: Sequence[Sample]) -> Iterator[Advice]:
    spec = state.manifest
    # A grid's order says nothing of what is left in it.
    if spec.search.algorithm == "grid" or state.used_up or state.on_target is not None:
        return
    if not (gains := _gains(state, samples)):
        return
    wait = sum(sample.loss is not None for sample in samples[gains[-1] + 1 :])
    if wait < max(MIN_WAIT, _MIN_SHARE * len(samples)):
        return
    longest = max((later - earlier for earlier, later in pairwise(gains)), default=0)
    patience = min(wait, max(MIN_WAIT, 10 * math.ceil(2 * longest / 10)))
    number = samples[gains[-1]].trial.number
    what = "the front" if len(spec.objectives) > 1 else spec.objectives[0].metric
    message = f"No trial has improved {what} since trial {number}, in {counted(wait, 'result')}."
    edit = f"Set spec.budget.patience to {patience}, to end the search after such a wait."
    yield Advice("Plateau", message, edit)


def _gains(state: State, samples: Sequence[Sample]) -> list[int]:
    """The indexes of the samples that were the best so far, or that are on the front."""
    if len(state.manifest.objectives) > 1:
        front = {result.trial.number for result in pareto_front(state)}
        return [index for index, sample in enumerate(samples) if sample.trial.number in front]
    gains, best = [], math.inf
    for index, sample in enumerate(samples):
        if sample.is_feasible and sample.loss is not None and sample.loss < best:
            gains.append(index)
            best = sample.loss
    return gains
