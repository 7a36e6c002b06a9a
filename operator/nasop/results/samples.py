"""What a search has tried and how it went, as the importance and the advice read it."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nasop.engine.state import State, TrialState, is_feasible, loss, result_of
from nasop.space import Decision, Space
from nasop.space.nodes import COPY
from nasop.space.values import is_number

Floats = NDArray[np.float64]

MAX_DECISIONS = 60
MAX_LEVELS = 16  # a range with more values is taken as continuous


class Unclear(Exception):
    """The results do not tell. Its message says why."""


@dataclass(frozen=True)
class Sample:
    """A config of the search, its repeats taken together."""

    trial: TrialState  # the best of them
    loss: float | None  # by the first objective; None if all of them failed
    is_feasible: bool

    @property
    def decisions(self) -> dict[str, Any]:
        return self.trial.current_decisions


@dataclass(frozen=True)
class Column:
    path: str
    place: Callable[[Any], float]  # of a value; those that were tried span 0 to 1
    is_ordered: bool
    levels: int  # how many values there are, evenly placed; 0 if it is continuous


def samples_of(state: State) -> list[Sample]:
    """Those that have ended, or that a scheduler has paused, in the order of their creation."""
    objective, samples = state.spec.objectives[0], []
    for config in state.searched:
        trials = state.repeats_of(config)
        # A child of PBT owes much of its score to its parent's training.
        if any(trial.number in state.active or trial.inherits for trial in trials):
            continue
        if (result := result_of(state, config)) is not None:
            value = result.metrics[objective.metric]
            assert value is not None
            feasible = is_feasible(state.spec, result.metrics)
            samples.append(Sample(result.trial, loss(objective, value), feasible))
        elif all(trial.outcome == "Failed" for trial in trials):
            samples.append(Sample(trials[0], None, is_feasible=False))
    return samples


class DecisionFinder:
    """Gives the declared decision that a path names, also the path of a copy in a `repeat`."""

    def __init__(self, space: Space) -> None:
        self._known: dict[str, Decision | None] = {each.path: each for each in space.declared}
        self._copied = [
            (re.compile(r"\d+".join(map(re.escape, each.path.split(COPY)))), each)
            for each in space.declared
            if COPY in each.path
        ]

    def __call__(self, path: str) -> Decision | None:
        if path not in self._known:
            matches = (each for pattern, each in self._copied if pattern.fullmatch(path))
            self._known[path] = next(matches, None)
        return self._known[path]


def values_by_path(samples: Sequence[Sample]) -> dict[str, dict[int, Any]]:
    """By the sample's index. Only the most often active decisions, and those first."""
    values: dict[str, dict[int, Any]] = defaultdict(dict)
    for row, sample in enumerate(samples):
        for path, value in sample.decisions.items():
            values[path][row] = value
    return dict(sorted(values.items(), key=lambda item: -len(item[1]))[:MAX_DECISIONS])


def columns_of(samples: Sequence[Sample], space: Space) -> list[Column]:
    """Of the decisions that vary."""
    find, found = DecisionFinder(space), values_by_path(samples)
    columns = (_column(path, find(path), list(values.values())) for path, values in found.items())
    return [column for column in columns if column]


def _column(path: str, decision: Decision | None, values: list[Any]) -> Column | None:
    """It spans what was tried, which an edit may have left outside the space."""
    if not (all(map(is_number, values)) and (decision is None or decision.ordered)):
        keys = {key: index for index, key in enumerate(sorted(set(map(key_of, values))))}
        last = len(keys) - 1
        return Column(path, lambda v: keys[key_of(v)] / last, False, last + 1) if last else None
    distinct = sorted(set(map(float, values)))
    if len(distinct) < 2:
        return None
    is_range = decision is None or (
        decision.kind != "choice" and (decision.size or 99) > MAX_LEVELS
    )
    if not is_range:
        evenly = np.linspace(0, 1, len(distinct))
        return Column(path, lambda v: float(np.interp(v, distinct, evenly)), True, len(distinct))
    is_log = decision is not None and decision.log and distinct[0] > 0

    def scaled(value: float) -> float:
        return float(np.log(value)) if is_log else value / 2  # so that no difference overflows

    low, high = scaled(distinct[0]), scaled(distinct[-1])
    return Column(path, lambda value: (scaled(value) - low) / (high - low or 1), True, 0)


def key_of(value: Any) -> str:
    """Equal for equal options, whatever their type."""
    return json.dumps(value, sort_keys=True)


def places_of(columns: Sequence[Column], configs: Sequence[Mapping[str, Any]]) -> Floats:
    """A row for each config, with NaN for a decision that it lacks."""
    return np.array(
        [[c.place(own[c.path]) if c.path in own else np.nan for c in columns] for own in configs]
    )
