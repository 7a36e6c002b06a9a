"""What `spec.confirm` has found: each leader's mean, and whether the best stands out."""

import math
from dataclasses import dataclass
from statistics import stdev

from nasop.api import status as api
from nasop.api.units import counted
from nasop.engine.state import Standing, State, rank, result_of

CONFIDENCE = 0.95
MAX_SHOWN = 10


@dataclass(frozen=True)
class _Leader:
    shown: api.Confirmed
    error: float  # the mean's standard error
    can_win: bool


def confirmation_status(state: State) -> api.Confirmation | None:
    if not (state.manifest.confirm and state.confirmations):
        return None
    configs = sorted(
        state.confirmations.values(), key=lambda c: min(rank(state, t) for t in state.repeats_of(c))
    )
    leaders = [_leader(state, config) for config in configs]
    trials = [trial for config in configs for trial in state.repeats_of(config)]
    if (ended := sum(trial.outcome is not None for trial in trials)) < len(trials):
        is_clear, message = None, f"{ended} of {counted(len(trials), 'seed')} have ended."
        if not state.complete_confirmations.issuperset(configs):
            message += " A leader cannot beat a confirmed one until all of its own have."
    else:
        is_clear, message = _compare_leaders(
            state, [leader for leader in leaders if leader.can_win]
        )
    shown = [leader.shown for leader in leaders[:MAX_SHOWN]]
    return api.Confirmation(leaders=shown, is_clear=is_clear, message=message)


def _leader(state: State, config: int) -> _Leader:
    """The search's own score is left out, as the luck in it is why the config leads."""
    trials, metric = state.repeats_of(config), state.spec.objectives[0].metric
    result, failed = result_of(state, config), sum(t.outcome == "Failed" for t in trials)
    ended = [trial for trial in trials if trial.outcome not in (None, "Failed")]
    scores = [score for trial in ended if (score := trial.metrics.get(metric)) is not None]
    mean = result.metrics[metric] if result and result.is_final else None
    error, low, high = math.inf, None, None
    if mean is not None and len(scores) > 1:
        error = stdev(scores) / math.sqrt(len(scores))
        if math.isfinite(abs(mean) + (margin := _critical_value(len(scores) - 1) * error)):
            low, high = mean - margin, mean + margin
    shown = api.Confirmed(
        number=trials[0].parents[0],
        trial=result and result.trial.number,
        seeds=len(scores),
        failed=failed,
        mean=mean,
        low=low,
        high=high,
    )
    can_win = (
        result and result.standing == Standing.CONFIRMED and rank(state, result.trial)[0] < math.inf
    )
    return _Leader(shown, error, bool(can_win) and low is not None)


def _compare_leaders(state: State, leaders: list[_Leader]) -> tuple[bool, str]:
    if not leaders:
        return False, "No leader is confirmed: most seeds failed, or the means break a constraint."
    best, *others = leaders
    first, metric = best.shown, state.spec.objectives[0].metric
    text = (
        f"The config of trial {first.number} has a mean {metric} of {first.mean:.4g} over "
        f"{first.seeds} seeds ({CONFIDENCE:.0%} interval {first.low:.4g} to {first.high:.4g})."
    )
    rivals = [str(other.shown.number) for other in others if not _differ(best, other)]
    if rivals:
        whose = (
            f"that of trial {rivals[0]}" if len(rivals) == 1 else f"those of {', '.join(rivals)}"
        )
        text += f" It cannot be told apart from {whose}; more confirm.seeds may settle that."
    elif others:
        text += " It is clearly ahead of the other leaders."
    if not any(leader.error for leader in leaders):
        text += " All seeds of a config scored alike. Does the training use the trial's seed?"
    return not rivals, text


def _differ(left: _Leader, right: _Leader) -> bool:
    """By Welch's two-sided test."""
    gap = abs((left.shown.mean or 0) - (right.shown.mean or 0))
    if not (error := math.hypot(left.error, right.error)):
        return gap > 0
    freedom = 1 / sum((each.error / error) ** 4 / (each.shown.seeds - 1) for each in (left, right))
    return gap > _critical_value(freedom) * error


def _critical_value(degrees_of_freedom: float) -> float:
    from scipy.special import stdtrit  # slow to import

    return float(stdtrit(degrees_of_freedom, (1 + CONFIDENCE) / 2))
