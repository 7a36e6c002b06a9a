"""The part of a status that follows from the state."""

import json
from collections import Counter

from nasop.api import status as api
from nasop.api.units import counted, format_duration
from nasop.engine.observe import ObservedState, Spend, auxiliary_spent, forecast, spent, waits
from nasop.engine.runtime import STARTING, shape_of
from nasop.engine.state import (
    MAX_METRIC_NAMES,
    State,
    TrialState,
    WarmStarted,
    best_result,
    pareto_front,
    rank,
    split,
)
from nasop.engine.status.agreement import agreement, agreement_warnings
from nasop.engine.status.confirmation import confirmation_status
from nasop.engine.status.finalists import hardware_status, timing_warnings
from nasop.engine.util import clip, printable
from nasop.engine.validation import RETRAIN, SEARCH, SUPERNET
from nasop.network import ModuleInfo

# These keep a status under 16 kB.
MAX_PARAMETERS_BYTES = 2000
MAX_FRONT_BYTES = 2000
MAX_METRICS_BYTES = 1500
MAX_RETRAINED = 10
MAX_WAITING_REASONS = 4
MAX_SKIP_REASONS = 4
MAX_SPEC_WARNINGS = 3  # which leaves room for what the trials show

SILENCE_WARNING = 30 * 60.0
NOTABLE_MARGIN = 0.02


def summarize(state: State, observed: ObservedState, run_url: str, pausing: bool) -> api.Status:
    expected = None if pausing else forecast(state, observed)
    others = (stage.configs for name, stage in state.stages.items() if name != SEARCH)
    has_stages = state.manifest.retrain or state.manifest.confirm or any(others)
    return api.Status(
        stage=state.stage if has_stages else None,
        requests=state.requests or None,
        confirmation=confirmation_status(state),
        trials=_counts(state),
        retrained=_retrained(state) or None,
        supernet_agreement=agreement(state),
        best=_best(state, run_url),
        front=_front(state) if len(state.spec.objectives) > 1 else None,
        hardware=hardware_status(state, run_url),
        warm_start=state.warm_start and _warm_start(state.warm_start),
        waiting=[] if pausing else _waiting(state, observed),
        failures=[
            api.Failure(
                cause=cause, trials=len(numbers), message=clip(state.trials[numbers[-1]].message)
            )
            for cause, numbers in sorted(state.failures.items())
        ],
        spent=_spent(state, observed),
        forecast=expected and _usage(expected),
        warnings=_unserved(state, observed, pausing) + _warnings(state, observed),
    )


def describe_warm_start(found: api.WarmStart) -> str:
    text = f"{counted(found.used, 'earlier trial')} can inform the searcher."
    reasons = "; ".join(f"{each.trials} of {each.reason}" for each in found.reasons)
    return f"{text} {found.skipped} cannot ({reasons})." if found.skipped else text


def _counts(state: State) -> api.TrialCounts:
    counts = Counter(state.trials[number].state for number in state.unfinished)
    by_state = {name.lower(): count for name, count in (*counts.items(), *state.outcomes.items())}
    return api.TrialCounts(total=len(state.trials), **by_state)


def _best(state: State, run_url: str) -> api.Best | None:
    if (result := best_result(state)) is None:
        return None
    trial = result.trial
    assert trial.scored
    metrics = {name: float(value) for name, value in result.metrics.items() if value is not None}
    score = metrics[state.spec.objectives[0].metric]
    if len(json.dumps(metrics)) > MAX_METRICS_BYTES:
        steering = {objective.metric for objective in state.spec.objectives}
        metrics = {name: value for name, value in metrics.items() if name in steering}
    fits = len(json.dumps(trial.parameters)) <= MAX_PARAMETERS_BYTES
    return api.Best(
        number=trial.number,
        score=score,
        step=trial.scored.number,
        metrics=metrics,
        parameters=trial.parameters if fits else None,
        checkpoint=trial.kept and f"{run_url}/{trial.kept}",
        checkpoint_note=trial.checkpoint_note,
        test_metrics=_test_metrics(trial),
        outside_space=trial.is_outside or None,
    )


def _retrained(state: State) -> list[api.Retrained]:
    trials = sorted(state.trials_in(RETRAIN), key=lambda trial: rank(state, trial))
    return [
        api.Retrained(
            number=trial.number,
            parent=trial.parents[0],
            state=trial.state,
            score=trial.metrics.get(state.spec.objectives[0].metric),
            test_metrics=_test_metrics(trial),
        )
        for trial in trials[:MAX_RETRAINED]
    ]


def _test_metrics(trial: TrialState) -> dict[str, float] | None:
    tested = list(trial.test.metrics.items())[:8] if trial.test else []
    return {name: value for name, value in tested if value is not None} or None


def _front(state: State) -> api.Front:
    names = [objective.metric for objective in state.spec.objectives]
    members = [
        api.FrontMember(
            number=result.trial.number, metrics={name: result.metrics[name] or 0 for name in names}
        )
        for result in pareto_front(state)
    ]
    size = max((len(json.dumps(member.to_json())) for member in members), default=1)
    shown, last = min(len(members), MAX_FRONT_BYTES // size), len(members) - 1
    chosen = [members[round(k * last / max(1, shown - 1))] for k in range(shown)]
    return api.Front(size=len(members), trials=chosen)


def _warm_start(event: WarmStarted) -> api.WarmStart:
    reasons = Counter(event.skipped).most_common(MAX_SKIP_REASONS)
    return api.WarmStart(
        used=len(event.trials),
        skipped=sum(event.skipped.values()),
        reasons=[api.Skipped(reason=clip(reason, 150), trials=count) for reason, count in reasons],
    )


def _waiting(state: State, observed: ObservedState) -> list[api.Waiting]:
    found = [wait for wait in waits(state, observed) if wait.reason != STARTING]
    messages = {wait.reason: wait.message for wait in reversed(found)}
    counts = Counter(wait.reason for wait in found)
    if (share := observed.share) and share.reason:
        messages[share.reason] = share.message
        counts[share.reason] += (
            max(1, share.wanted - share.workers) * shape_of(state.spec.trial).pack
        )
    return [
        api.Waiting(reason=reason, message=clip(printable(messages[reason])), trials=count)
        for reason, count in counts.most_common(MAX_WAITING_REASONS)
    ]


def _usage(spend: Spend) -> api.Usage:
    duration = format_duration(round(spend.seconds))
    return api.Usage(duration=duration, gpu_hours=_hours(spend.gpu_seconds))


def _spent(state: State, observed: ObservedState) -> api.Spent:
    spend = spent(state, observed)
    tasks = api.AuxiliaryUsage(**dict(_usage(auxiliary_spent(state, observed))))
    uses = {use: _hours(seconds) for use, seconds in split(state, spend.gpu_seconds).items()}
    return api.Spent(
        **dict(_usage(spend)),
        gpu_hours_by_use=api.GpuUse(**uses),
        auxiliary=tasks if state.auxiliary.attempts else None,
    )


def _hours(seconds: float) -> float:
    return round(seconds / 3600, 6)


def _warnings(state: State, observed: ObservedState) -> list[str]:
    spec, warnings = state.spec, timing_warnings(state) + agreement_warnings(state)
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


def _unserved(state: State, observed: ObservedState, pausing: bool) -> list[str]:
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
