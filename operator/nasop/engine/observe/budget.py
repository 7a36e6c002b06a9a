"""What a run has spent, and how long it may go on."""

import math
from dataclasses import dataclass

from nasop.api.units import seconds
from nasop.engine.observe.observed import ObservedState
from nasop.engine.runtime import shape_of
from nasop.engine.state import State, TrialState, Work
from nasop.engine.validation import CONFIRM, RETRAIN, SEARCH, SUPERNET


@dataclass(frozen=True)
class Spend:
    seconds: float
    gpu_seconds: float


def spent(state: State, observed: ObservedState) -> Spend:
    gpu_seconds, until = state.gpu_seconds, state.busy_until
    for trial, attempt in state.open_attempts():
        end = observed.end_of(trial, attempt)
        gpu_seconds += attempt.gpu_seconds(end)
        until = max(until, end)
    busy = 0.0 if state.busy_since is None else max(0.0, until - state.busy_since)
    return Spend(state.busy_seconds + busy, gpu_seconds)


def auxiliary_spent(state: State, observed: ObservedState) -> Spend:
    """It counts against no budget."""
    work, attempt = state.auxiliary, state.auxiliary.attempt
    if attempt is None:
        return Spend(work.seconds, work.gpu_seconds)
    end = observed.end_of(work, attempt)
    return Spend(work.seconds + end - attempt.started, work.gpu_seconds + attempt.gpu_seconds(end))


def _charged(state: State, spend: Spend) -> Spend:
    """What of it counts against this stage's budget. A supernet shares the search's."""
    own = [state.stage] if state.is_past_search else [SUPERNET, SEARCH]
    others = [stage for name, stage in state.stages.items() if name not in own]
    return Spend(
        spend.seconds - sum(stage.seconds for stage in others),
        spend.gpu_seconds - sum(stage.gpu_seconds for stage in others),
    )


def duration_left(state: State, observed: ObservedState) -> float | None:
    limit = state.spec.budget.duration
    return (
        None if limit is None else seconds(limit) - _charged(state, spent(state, observed)).seconds
    )


def gpu_seconds_left(state: State, observed: ObservedState) -> float | None:
    limit = state.spec.budget.gpu_hours
    return (
        None
        if limit is None
        else limit * 3600 - _charged(state, spent(state, observed)).gpu_seconds
    )


def run_time_left(state: State, observed: ObservedState, gpus: float) -> float | None:
    """Seconds until a budget is spent, while `gpus` are in use."""
    gpu_seconds = gpu_seconds_left(state, observed)
    by_gpus = gpu_seconds / gpus if gpu_seconds is not None and gpus else None
    return _least(duration_left(state, observed), by_gpus)


def timeout_left(state: State, observed: ObservedState, trial: TrialState) -> float | None:
    if (limit := state.spec.trial.timeout) is None:
        return None
    attempt = trial.attempt
    current = observed.end_of(trial, attempt) - attempt.started if attempt else 0.0
    return seconds(limit) - trial.seconds - current


def time_limit(
    state: State, observed: ObservedState, trial: TrialState | None, gpus: float
) -> float | None:
    """Seconds that `trial`, or any, may go on for, while `gpus` are in use in the whole run."""
    left = _least(
        run_time_left(state, observed, gpus),
        timeout_left(state, observed, trial) if trial else None,
    )
    return None if left is None else max(0.0, left)


def shares_left(state: State, spend: Spend) -> dict[str, float]:
    """Of each budget that is set, by its field's name."""
    budget, stage, spend = state.spec.budget, state.stages[state.stage], _charged(state, spend)
    used_and_allowed = {
        "trials": (state.done / state.spec.trials_per_config, budget.trials),
        "duration": (spend.seconds, budget.duration and seconds(budget.duration)),
        "gpuHours": (spend.gpu_seconds / 3600, budget.gpu_hours),
        # It takes one more than is allowed to end the run.
        "failures": (
            stage.failed,
            None if budget.failures is None else budget.failures + 1,
        ),
    }
    return {
        name: max(0.0, 1 - used / allowed)
        for name, (used, allowed) in used_and_allowed.items()
        if allowed
    }


def forecast(state: State, observed: ObservedState) -> Spend | None:
    """The spend at the stage's end, if its remaining trials take as long as the finished did."""
    budget, now = state.spec.budget, spent(state, observed)
    gpus = shape_of(state.spec.trial).gpus_a_trial
    # What has really run at once, which a quota may hold below `parallel`.
    width = max(1, len(state.running)) if state.running else budget.parallel
    by_trials = None
    if state.room < math.inf and state.done:
        mean = _finished_seconds(state) / state.done
        work = max(0, state.room) * state.spec.trials_per_config * mean
        for number in state.active:
            trial = state.trials[number]
            current = observed.now - trial.attempt.started if trial.attempt else 0.0
            work += max(0.0, mean - trial.seconds - current)
        by_trials = work / width
    left = _least(by_trials, run_time_left(state, observed, gpus * width))
    if left is None:
        return None
    left = max(0.0, left)
    return Spend(now.seconds + left, now.gpu_seconds + left * width * gpus)


def _finished_seconds(state: State) -> float:
    """Of this stage's trials. Those of the search are too many to go through."""
    few = {name: state.trials_in(name) for name in (SUPERNET, CONFIRM, RETRAIN)}
    sums = {name: sum(t.seconds for t in trials if t.outcome) for name, trials in few.items()}
    return sums.get(state.stage, state.finished_seconds - sum(sums.values()))


def _least(*values: float | None) -> float | None:
    return min((value for value in values if value is not None), default=None)


def end_of_saving(state: State, observed: ObservedState, work: Work) -> float:
    """After its last step, a program has `trial.gracePeriod` to end, unless it trains on."""
    if not (isinstance(work, TrialState) and work.attempt and work.outcome == "Succeeded"):
        return -math.inf
    timeline = observed.timelines.get(work.number)
    if not state.runtime.keeps_checkpoints or (timeline and timeline.has_overrun):
        return -math.inf
    return work.ended + seconds(state.spec.trial.grace_period)
