"""The warnings in a status that follow from the state."""

from nasop.api.units import counted, format_duration
from nasop.engine.observe import ObservedState
from nasop.engine.runtime import shape_of
from nasop.engine.state import (
    MAX_METRIC_NAMES,
    State,
    TrialState,
    best_result,
)
from nasop.engine.status.agreement import agreement_warnings
from nasop.engine.status.finalists import timing_warnings
from nasop.engine.validation import SEARCH, SUPERNET
from nasop.network import ModuleInfo

MAX_SPEC_WARNINGS = 3  # which leaves room for what the trials show
SILENCE_WARNING = 30 * 60.0
NOTABLE_MARGIN = 0.02


def warnings_of(state: State, observed: ObservedState, pausing: bool) -> list[str]:
    spec, warnings = state.spec, _waiting_requests(state, observed, pausing)
    warnings += timing_warnings(state) + agreement_warnings(state)
    warnings += _module_warnings(state.module) if state.module else []
    warnings += _steering_warnings(state)
    warnings += [event.message for event in state.avoided.values()][-2:]
    if spec.budget.gpu_hours is not None and not spec.trial.resources.gpu:
        warnings.append("budget.gpuHours is never spent, as trial.resources.gpu is 0.")
    if (pack := shape_of(spec.trial).pack) > spec.budget.parallel:
        warnings.append(
            f"A worker has room for {pack} trials, but budget.parallel is {spec.budget.parallel}."
        )
    if (best := best_result(state)) and best.trial.test and best.trial.test.problem:
        warnings.append(f"The best trial has no test score: {best.trial.test.problem}")
    if best and best.trial.was_swept:  # a leader was too slow, or its retry did worse
        warnings.append(
            f"Trial {best.trial.number} has become the best, but checkpoints.keepTop has removed "
            "its weights. `nasop retry` or `nasop train` trains it again."
        )
    is_final = best and best.trial.outcome and best.trial.worker is None
    if best and is_final and (note := best.trial.checkpoint_note):
        warnings.append(f"Trial {best.trial.number}: {note}")
    if best and _was_stopped_unsaved(state, best.trial):
        warnings.append(
            f"Trial {best.trial.number} had saved no checkpoint when it was stopped after its last "
            "step. trial.gracePeriod is the time that it has for that."
        )
    if best and _is_scored_untrained(state, best.trial):
        warnings.append(
            f"The best trial, {best.trial.number}, is scored at step 0. If that is a check before "
            "training, trial.metrics.skipFirst: 1 leaves it out."
        )
    if state.warm_start and not state.warm_start.trials:
        warnings.append("No trial of search.warmStart fits this search, so it starts cold.")
    warnings += _spec_warnings(state)
    if len(state.finished) - state.outcomes.get("Failed", 0) > len(state.stages[SUPERNET].configs):
        warnings += _metric_warnings(state)
    silent = sorted(
        trial.number
        for trial, attempt in state.open_attempts()
        if observed.now - observed.silent_since(trial, attempt) >= SILENCE_WARNING
    )
    if silent:
        warnings.append(
            f"Silent for over {format_duration(SILENCE_WARNING)}: {counted(len(silent), 'trial')}, "
            f"the first being {silent[0]}. trial.stallTimeout ends such trials."
        )
    return warnings


def _waiting_requests(state: State, observed: ObservedState, pausing: bool) -> list[str]:
    count = len(state.points) + len(state.requested)
    is_over = state.is_past_search and not state.must_search_again
    is_over |= pausing and state.stage == SEARCH and not observed.stopped_by
    text = f"Added points and retries wait until the search can go on: {count} of them."
    return [text] if count and is_over else []


def _steering_warnings(state: State) -> list[str]:
    found = [state.skipped_point]
    if len(state.code_versions) > 1:
        *_, (before, _), (now, first) = state.code_versions.items()
        found.append(
            f"The code has changed within this run, so scores may not compare. Trial {first} "
            f"is the first of {now}, after {before}. `nasop retry` runs a trial again."
        )
    if latest := max(state.notified.values(), key=lambda each: each.at, default=None):
        found.append(latest.problem)
    return list(filter(None, found))


def _module_warnings(module: ModuleInfo) -> list[str]:
    if module.problem:
        return [
            f"The model's choices and size are unknown, as it failed on a CPU: {module.problem}"
        ]
    return [
        f"The model's {name} are known only within {margin:.0%} before training, so networks "
        "that close to a limit are skipped."
        for name, margin in module.margins.items()
        if margin >= NOTABLE_MARGIN
    ]


def _was_stopped_unsaved(state: State, trial: TrialState) -> bool:
    was_stopped = trial.outcome == "Succeeded" and trial.message and trial.worker is None
    return bool(was_stopped and state.runtime.keeps_checkpoints) and not (
        trial.checkpoints or trial.was_swept
    )


def _is_scored_untrained(state: State, trial: TrialState) -> bool:
    is_first = trial.scored and trial.scored.number == 0 and trial.furthest_step > 0
    return bool(is_first and trial.outcome and not state.spec.trial.metrics.skip_first)


def _spec_warnings(state: State) -> list[str]:
    found = state.runtime.warnings()
    shown = found[:MAX_SPEC_WARNINGS]
    if rest := len(found) - len(shown):
        shown[-1] += f" nasop validate shows {counted(rest, 'more warning')}."
    return shown


def _metric_warnings(state: State) -> list[str]:
    spec, reported, warnings = state.spec, state.metric_names, []

    def missing(field: str, names: list[str], steps: str, seen: list[str]) -> str:
        absent = [f'"{name}"' for name in dict.fromkeys(names) if name not in seen]
        if not absent or len(reported) >= MAX_METRIC_NAMES:  # then there may have been others
            return ""
        return (
            f"{field} names {', '.join(absent)}, which no {steps} has reported "
            f"(seen: {', '.join(sorted(seen))})."
        )

    if spec.constraints and best_result(state) is None:
        scored = [name for name, scores in reported.items() if scores]
        names = [bound.metric for bound in spec.constraints]
        cause = missing("spec.constraints", names, "scored step", scored)
        warnings.append(f"{cause or 'No trial has met spec.constraints.'} So no trial is best.")
    names = [objective.metric for objective in spec.objectives[1:]]
    if cause := missing("spec.objectives", names, "step", list(reported)):
        warnings.append(
            f"{cause} So there is no front, and trials cannot be compared to prune them."
        )
    names = [bound.metric for bound in spec.trial.stop_when]
    warnings.append(missing("trial.stopWhen", names, "step", list(reported)))
    names = [step] if (step := state.runtime.step_metric) else []
    if cause := missing("trial.metrics.step", names, "step", list(reported)):
        warnings.append(f"{cause} So steps are counted.")
    return list(filter(None, warnings))
