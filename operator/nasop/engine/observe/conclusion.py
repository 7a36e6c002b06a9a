"""Whether a stage is over, and why. It follows from the state, so a larger budget reopens it."""

from dataclasses import dataclass
from typing import Literal

from nasop.api.units import counted
from nasop.engine.observe.budget import duration_left, gpu_seconds_left
from nasop.engine.observe.observed import ObservedState
from nasop.engine.state import State, TrialState, result_of
from nasop.engine.validation import CONFIRM, RETRAIN, SEARCH
from nasop.protocol import Cause

# How many failures in a row at the start show that something is broken. Some causes are
# expected in part of a healthy space, so they need a longer streak.
STREAK = 5
_LONGER_STREAKS = {Cause.DIVERGED: 10, Cause.OUT_OF_MEMORY: 10, Cause.GPU_OUT_OF_MEMORY: 10}


@dataclass(frozen=True)
class Conclusion:
    phase: Literal["Succeeded", "Failed"]
    reason: str
    message: str


def conclude_stage(state: State, observed: ObservedState) -> Conclusion | None:
    if state.is_on_target and not (state.points or state.requested):
        return Conclusion("Succeeded", "TargetReached", f"Trial {state.on_target} met the target.")
    return _broken(state) or _profiled(state) or _complete(state) or _out_of_time(state, observed)


def has_too_many_failures(state: State) -> bool:
    allowed = state.spec.budget.failures
    return allowed is not None and state.stages[state.stage].failed > allowed


def _broken(state: State) -> Conclusion | None:
    if state.halt:
        return Conclusion("Failed", state.halt.reason, state.halt.message)
    failed, allowed = state.stages[state.stage].failed, state.spec.budget.failures
    if has_too_many_failures(state):
        message = f"{counted(failed, 'trial')} failed, and budget.failures allows {allowed}."
        return Conclusion("Failed", "TooManyFailures", f"{message} {_latest_failure(state)}")
    if streak := _failing_streak(state):
        message = f"The first {len(streak)} trials failed alike. {_describe(streak[0])}"
        return Conclusion("Failed", "TrialsFailAlike", message)
    return None


def _profiled(state: State) -> Conclusion | None:
    hardware, fitted = state.manifest.hardware, state.cost_model
    if not (hardware and hardware.profile_only and fitted):
        return None
    return Conclusion("Succeeded", "Profiled", f"Timed {counted(fitted.timed, 'network')}.")


def _complete(state: State) -> Conclusion | None:
    stage, budget = state.stages[state.stage], state.spec.budget.trials
    count, all_run = state.done, budget is not None and len(stage.configs) >= budget
    if state.active or state.paused or state.room > 0 or (state.points and state.stage == SEARCH):
        return None
    if state.used_up and not count:
        message = f"The space holds no config that can be tried. {state.used_up.last_refusal}"
        return Conclusion("Failed", "NothingToTry", message.strip())
    if stage.failed == count and (count or not state.is_past_search):
        return Conclusion("Failed", "AllTrialsFailed", f"All failed. {_latest_failure(state)}")
    if _each_config_lacks_a_fold(state):
        message = f"Every config has a fold that failed. {_latest_failure(state)}"
        return Conclusion("Failed", "AllTrialsFailed", message)
    trials = counted(count, "trial")
    if state.stage == RETRAIN:
        return Conclusion("Succeeded", "TrialsDone", f"Retrained {trials} after the search.")
    if state.stage == CONFIRM:
        return Conclusion("Succeeded", "TrialsDone", f"Ran {trials} of the search's leaders.")
    if all_run:
        return Conclusion("Succeeded", "TrialsDone", f"Finished {trials}.")
    if state.is_out_of_patience:
        latest = counted(state.without_gain, "config")
        message = f"Finished {trials}. The last {latest} gave no better result (budget.patience)."
        return Conclusion("Succeeded", "PatienceSpent", message)
    return Conclusion("Succeeded", "SpaceUsedUp", f"No config is left after {trials}.")


def _each_config_lacks_a_fold(state: State) -> bool:
    stage = state.stages[state.stage]
    if state.spec.folds == 1 or not stage.configs or stage.failed < len(stage.configs):
        return False
    return not any(result_of(state, config) for config in stage.configs)


def _out_of_time(state: State, observed: ObservedState) -> Conclusion | None:
    budget, field = state.spec.budget, f"{state.stage}.budget" if state.is_past_search else "budget"
    # The margin is for rounding, which could leave a sliver too short for any timer.
    if (left := duration_left(state, observed)) is not None and left < 1e-3:
        message = f"{field}.duration, {budget.duration}, is spent."
        return Conclusion("Succeeded", "DurationSpent", message)
    if (left := gpu_seconds_left(state, observed)) is not None and left < 1e-3:
        message = f"{field}.gpuHours, {budget.gpu_hours:g}, is spent."
        return Conclusion("Succeeded", "GPUHoursSpent", message)
    return None


def _failing_streak(state: State) -> list[TrialState]:
    first = state.first_fresh_trial
    if first == len(state.trials) or (cause := state.trials[first].cause) is None:
        return []
    if state.best_finished is not None or state.paused:
        return []
    if any(state.trials[number].scored for number in state.active):
        return []
    # The repeats of a config are bound to fail alike.
    length = _LONGER_STREAKS.get(cause, STREAK) * state.spec.trials_per_config
    streak = [state.latest_retry(trial) for trial in state.trials[first : first + length]]
    return streak if [trial.cause for trial in streak] == [cause] * length else []


def _latest_failure(state: State) -> str:
    return _describe(state.trials[max(numbers[-1] for numbers in state.failures.values())])


def _describe(trial: TrialState) -> str:
    return f"Trial {trial.number}: {trial.cause}: {trial.message}"
