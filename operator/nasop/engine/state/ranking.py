"""Which result is better, and which is good enough."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum
from statistics import fmean

from nasop.api.goals import LATENCY, Bound, Objective
from nasop.api.spec import Spec
from nasop.engine.state.state import State
from nasop.engine.state.work import Point, Step, TrialState
from nasop.engine.util import evenly
from nasop.engine.validation import CONFIRM, RETRAIN, SUPERNET
from nasop.protocol import Metrics


class Standing(IntEnum):
    """An earlier one wins, whatever the scores."""

    RETRAINED = 0
    CONFIRMED = 1  # the seeds of `spec.confirm` have ended, and most of them with a score
    SEARCHED = 2
    DOUBTFUL = 3  # a confirmation that is not whole or no longer holds, or what one has outdated


@dataclass(frozen=True)
class Result:
    """A config's scores so far. Its repeats are averaged, without those that failed.

    Its folds are averaged too. They differ in difficulty, so one that ends without a score leaves
    the config without a result.
    """

    config: int
    trial: TrialState  # the best of the repeats, or the last of the folds
    metrics: Metrics
    is_whole: bool  # whether every repeat has a score, or has failed
    is_final: bool
    standing: Standing


def loss(objective: Objective, value: float) -> float:
    """The value, turned so that lower is better."""
    return -value if objective.direction == "maximize" else value


def losses(spec: Spec, metrics: Metrics) -> Point:
    return tuple(
        None if (value := metrics.get(objective.metric)) is None else loss(objective, value)
        for objective in spec.objectives
    )


def excesses(spec: Spec, metrics: Metrics) -> Point:
    return tuple(_excess(bound, metrics.get(bound.metric)) for bound in spec.constraints)


def point_of(spec: Spec, metrics: Metrics) -> Point:
    """The losses and, if there are constraints, how far they are overstepped in all."""
    if not spec.constraints:
        return losses(spec, metrics)
    total = sum(max(0.0, excess or 0.0) for excess in excesses(spec, metrics))
    # A value that was no number meets no bound, unlike one that is yet to come.
    is_broken = any(metrics.get(bound.metric, 0) is None for bound in spec.constraints)
    return *losses(spec, metrics), 1e308 if is_broken else min(total, 1e308)


def outscores(objective: Objective, later: Step, earlier: Step) -> bool:
    """Whether `later` takes the place of `earlier` as the step that scores a trial."""
    new, old = later.metrics[objective.metric], earlier.metrics[objective.metric]
    assert new is not None
    assert old is not None
    return objective.use == "last" or loss(objective, new) < loss(objective, old)


def result_of(state: State, config: int) -> Result | None:
    trials = state.repeats_of(config)
    if config in state.complete_confirmations:  # further seeds count as they end
        trials = [trial for trial in trials if trial.outcome]
    scored = [trial for trial in trials if trial.has_result]
    if not scored or scored[0].stage == SUPERNET:
        return None
    each = [trial.metrics for trial in scored]
    if state.spec.folds == 1:
        best = min(scored, key=lambda trial: _first_loss(state.spec, trial.metrics))
    elif any(trial.outcome and not trial.has_result for trial in trials):
        return None
    else:  # the best score would only tell the easiest fold
        best = scored[-1]
    return Result(
        config=config,
        trial=best,
        metrics=each[0] if len(each) == 1 else _means(each),
        is_whole=all(trial.scored or trial.outcome for trial in trials),
        is_final=all(trial.outcome for trial in trials),
        standing=_standing(state, best, mostly_scored=2 * len(scored) > len(trials)),
    )


def confirmation_of(state: State, config: int) -> int | None:
    """The config that has trained this one of the search again, if that counts."""
    found = state.confirmations.get(config) if state.manifest.confirm else None
    return found if found in state.complete_confirmations else None


def _standing(state: State, trial: TrialState, mostly_scored: bool) -> Standing:
    origin = state.origin_of(trial).config_number
    if trial.stage == RETRAIN:
        is_finalist = state.finalists is None or origin in state.finalists
        return Standing.RETRAINED if is_finalist else Standing.DOUBTFUL
    if trial.stage == CONFIRM:
        holds = mostly_scored and confirmation_of(state, origin) == trial.config_number
        return Standing.CONFIRMED if holds else Standing.DOUBTFUL
    return Standing.SEARCHED if confirmation_of(state, origin) is None else Standing.DOUBTFUL


def _can_win(state: State, result: Result) -> bool:
    """Neither its own metrics nor those of its confirmation break a constraint."""
    again = confirmation_of(state, result.config) if state.spec.constraints else None
    confirmed = None if again is None else result_of(state, again)
    return all(is_feasible(state.spec, each.metrics) for each in (result, confirmed) if each)


def rank(state: State, trial: TrialState) -> tuple[float, ...]:
    """Sorts the best first, and last those that cannot be best."""
    result = result_of(state, trial.config_number)
    if not (result and trial.has_result and state.counts(trial) and _can_win(state, result)):
        return math.inf, trial.number
    return *_order(state.spec, result), trial is not result.trial, trial.number


def best_of(state: State, configs: Iterable[int]) -> Result | None:
    results = _feasible(state, configs)
    return min(results, key=lambda result: _order(state.spec, result), default=None)


def best_result(state: State) -> Result | None:
    """Partly trained trials count."""
    finished = [] if state.best_finished is None else [state.best_finished]
    return best_of(state, {*finished, *_open_configs(state)})


def front_with(state: State, configs: set[int]) -> list[Result]:
    """The front of the finished configs and these, the best on the first objective first."""
    # Its members are not compared with each other again, which would take quadratic time.
    front = _points(state, set(state.finished_front) - configs)
    for point, config, result in sorted(_points(state, configs)):
        if not any(_dominates(other, point) for other, _, _ in front):
            front = [member for member in front if not _dominates(point, member[0])]
            front.append((point, config, result))
    return [result for _, _, result in sorted(front)]


def to_confirm(state: State, count: int) -> list[Result]:
    """The search's best by its own scores, whatever has been confirmed since."""
    unconfirmed = replace(state, confirmations={})
    return _leaders(unconfirmed, count, state.searched)


def finalists(state: State, count: int) -> list[Result]:
    """The best before retraining. A confirmed result stands in for the search's own."""
    results = {origin: result_of(state, again) for origin, again in state.confirmations.items()}
    confirmed = {c: r.config for c, r in results.items() if r and r.standing == Standing.CONFIRMED}
    return _leaders(state, count, [confirmed.get(config, config) for config in state.searched])


def _leaders(state: State, count: int, configs: list[int]) -> list[Result]:
    """With several objectives, an even selection of their front comes first."""
    results = sorted(_feasible(state, configs), key=lambda r: _order(state.spec, r))
    front: list[tuple[Point, int, Result]] = []
    for entry in sorted(_points(state, configs)) if len(state.spec.objectives) > 1 else []:
        if not any(_dominates(point, entry[0]) for point, _, _ in front):
            front.append(entry)
    spread = [result for _, _, result in evenly(front, count)]
    return list({result.config: result for result in (*spread, *results)}.values())[:count]


def pareto_front(state: State) -> list[Result]:
    """Partly trained trials count."""
    if len(state.spec.objectives) == 1:
        return [best] if (best := best_result(state)) else []
    return front_with(state, _open_configs(state))


def meets_targets(spec: Spec, metrics: Metrics) -> bool:
    met = [
        value is not None and value <= loss(objective, objective.target)
        for objective, value in zip(spec.objectives, losses(spec, metrics), strict=True)
        if objective.target is not None
    ]
    return bool(met) and all(met) and is_feasible(spec, metrics)


def _open_configs(state: State) -> set[int]:
    return {state.trials[number].config_number for number in state.unfinished}


def _feasible(state: State, configs: Iterable[int]) -> list[Result]:
    results = (result_of(state, config) for config in configs)
    return [result for result in results if result and _can_win(state, result)]


def _points(state: State, configs: Iterable[int]) -> list[tuple[Point, int, Result]]:
    """Of those that can be on a front. Each starts with its tier."""
    points = [
        ((_tier(state.spec, r), *losses(state.spec, r.metrics)), r)
        for r in _feasible(state, configs)
        if r.is_whole
    ]
    return [(point, result.config, result) for point, result in points if None not in point]


def is_too_slow(spec: Spec, trial: TrialState) -> bool:
    """Whether its time on the target, unlike the prediction, breaks a constraint."""
    bounds = (bound for bound in spec.constraints if bound.metric == LATENCY)
    timing = trial.timing
    return timing is not None and not all(bound.is_met(timing.milliseconds) for bound in bounds)


def _tier(spec: Spec, result: Result) -> int:
    """A lower one wins, whatever the scores: retrained first, then fast enough, then confirmed."""
    is_slow = is_too_slow(spec, result.trial)
    if result.standing == Standing.RETRAINED:
        return is_slow - 2
    return len(Standing) * is_slow + result.standing


def _order(spec: Spec, result: Result) -> tuple[float, ...]:
    """One lucky seed does not beat a mean. Further objectives break a tie, and then age."""
    values = (math.inf if value is None else value for value in losses(spec, result.metrics))
    return _tier(spec, result), not result.is_whole, *values, result.config


def _first_loss(spec: Spec, metrics: Metrics) -> float:
    value = losses(spec, metrics)[0]
    assert value is not None
    return value


def _means(each: list[Metrics]) -> Metrics:
    values = {name: [metrics.get(name) for metrics in each] for name in each[0]}
    known = {name: [v for v in found if v is not None] for name, found in values.items()}
    return {
        name: found[0] if len(set(found)) == 1 else fmean(v / 128 for v in found) * 128
        for name, found in known.items()  # scaled, so that the sum cannot overflow
        if found
    }


def _dominates(left: Point, right: Point) -> bool:
    if left[0] != right[0]:
        return (left[0] or 0) < (right[0] or 0)
    return left != right and all((a or 0) <= (b or 0) for a, b in zip(left, right, strict=True))


def _excess(bound: Bound, value: float | None) -> float | None:
    if value is None:
        return None
    below = -math.inf if bound.min is None else bound.min - value
    return max(below, -math.inf if bound.max is None else value - bound.max)


def is_feasible(spec: Spec, metrics: Metrics) -> bool:
    return all(bound.is_met(metrics.get(bound.metric)) for bound in spec.constraints)
