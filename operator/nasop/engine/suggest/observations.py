"""What a searcher has yet to be told."""

import sys
from bisect import bisect_left
from dataclasses import dataclass, replace
from typing import Any, Literal

from nasop.api.spec import Spec
from nasop.engine.state import State, excesses, losses, result_of
from nasop.engine.state import events as e
from nasop.engine.validation import SEARCH
from nasop.search import Observation


@dataclass(frozen=True)
class NewResults:
    observations: list[Observation]
    taken: list[str]  # the keys of new configs
    initial: list[dict[str, Any]]  # see State


class Cursor:
    """A place in a state's history. Only a searcher that `learns` gets observations."""

    def __init__(self, learns: bool = True) -> None:
        self._learns = learns
        self._is_new = True
        self._configs = self._results = 0

    def is_behind(self, state: State) -> bool:
        return self._configs < len(state.searched)

    def advance(self, state: State, most: int = sys.maxsize) -> NewResults:
        """By at most so many new configs."""
        created = range(self._configs, len(state.searched))[:most]
        observations = self._observations(state, created) if self._learns else []
        self._is_new, self._configs, self._results = False, created.stop, len(state.results)
        firsts = (state.repeats[state.searched[index]][0] for index in created)
        taken = [state.trials.summary(number).key for number in firsts]
        return NewResults(observations, taken, list(state.initial))

    def _observations(self, state: State, created: range) -> list[Observation]:
        earlier = state.warm_start.trials if self._is_new and state.warm_start else []
        observations = [_observation(state.spec, -1 - i, one) for i, one in enumerate(earlier)]
        news = [] if self._is_new else state.results[self._results :]
        changed = {
            bisect_left(state.searched, trial.config_number)
            for trial in (state.trials[number] for number in news)
            if trial.stage == SEARCH and trial.number >= state.first_valid_trial
        }
        with state.trials.only_reading():
            for index in sorted({*created, *(index for index in changed if index < created.stop)}):
                # A child of PBT owes much of its score to its parent's training, and would mislead.
                if not state.repeats_of(state.searched[index])[0].inherits:
                    observations.append(_own_observation(state, index))
        return observations


def config_result(state: State, config: int) -> e.ConfigResult:
    trials, result = state.repeats_of(config), result_of(state, config)
    kind: Literal["unfinished", "succeeded", "pruned", "failed"]
    if any(trial.number in state.active for trial in trials):
        kind = "unfinished"
    elif result is None:
        kind = "failed"
    elif all(trial.outcome in ("Succeeded", "Failed") for trial in trials):
        kind = "succeeded"
    else:
        kind = "pruned"
    counted = [trial for trial in trials if trial.outcome != "Failed"] or trials  # as in the mean
    return e.ConfigResult(
        decisions=trials[0].current_decisions,
        fits=not trials[0].is_outside,
        state=kind,
        metrics=result.metrics if result else {},
        step=min(trial.latest.number if trial.latest else 0 for trial in counted),
    )


def _own_observation(state: State, index: int) -> Observation:
    config = state.searched[index]
    found = _observation(state.spec, index, config_result(state, config))
    if state.spec.scheduler.algorithm != "auto" or not found.losses:
        return found
    scored = (trial for trial in state.repeats_of(config) if trial.outcome != "Failed")
    longest = max(scored, key=lambda trial: trial.furthest_step)
    curve = tuple((step, point[0]) for step, point in longest.curve if point[0] is not None)
    return replace(found, curve=curve, step_seconds=longest.timings.step)


def _observation(spec: Spec, number: int, config: e.ConfigResult) -> Observation:
    has_score = config.state in ("succeeded", "pruned")
    return Observation(
        number=number,
        decisions=config.decisions,
        state=config.state,
        losses=losses(spec, config.metrics) if has_score else (),
        excesses=excesses(spec, config.metrics) if has_score else (),
        step=config.step,
        source=config.source,
        fits=config.fits,
    )
