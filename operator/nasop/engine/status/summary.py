"""The part of a status that follows from the state."""

import json
from collections import Counter

from nasop.api import status as api
from nasop.api.units import counted, format_duration
from nasop.engine.observe import ObservedState, Spend, auxiliary_spent, forecast, spent, waits
from nasop.engine.runtime import STARTING, shape_of
from nasop.engine.state import (
    State,
    TrialState,
    WarmStarted,
    best_result,
    pareto_front,
    rank,
    split,
)
from nasop.engine.status.agreement import agreement
from nasop.engine.status.confirmation import confirmation_status
from nasop.engine.status.finalists import hardware_status
from nasop.engine.status.warnings import warnings_of
from nasop.engine.util import clip, evenly, printable
from nasop.engine.validation import RETRAIN, SEARCH

# These keep a status under 16 kB.
MAX_PARAMETERS_BYTES = 2000
MAX_FRONT_BYTES = 2000
MAX_METRICS_BYTES = 1500
MAX_RETRAINED = 10
MAX_WAITING_REASONS = 4
MAX_SKIP_REASONS = 4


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
        warnings=warnings_of(state, observed, pausing),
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
    return api.Front(size=len(members), trials=evenly(members, MAX_FRONT_BYTES // size))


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
