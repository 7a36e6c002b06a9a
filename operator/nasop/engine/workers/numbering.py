"""Gives a report's updates their step numbers, and merges metrics that came late."""

from dataclasses import replace

from nasop.engine.state import TrialState
from nasop.protocol import MAX_METRICS, Metrics, Update

# Each late metric records its step anew, so a program must not be able to add them for ever.
MAX_AMENDED_METRICS = 2 * MAX_METRICS


def starts_again(trial: TrialState, first: Update) -> bool:
    """Whether an attempt's first step is in the very epoch that the trial began with."""
    before, now = trial.first_epoch, first.first_epoch
    return before is not None and now is not None and now <= before <= 1


def numbered(
    trial: TrialState, steering: list[str], updates: list[Update]
) -> list[tuple[int, Update]]:
    """The new steps and checkpoints with their step numbers, and late metrics merged in."""
    assert trial.attempt
    sequence, step = trial.attempt.sequence, trial.attempt.step
    base = max(0, trial.attempt.after_step)
    fresh: list[tuple[int, Update]] = []
    for update in updates:
        if update.sequence <= sequence:
            continue
        sequence = update.sequence
        if update.amends:
            _amend(trial, fresh, update, steering)
            continue
        metrics = trial.size | update.metrics if update.metrics else {}
        if steering[0] in metrics if metrics else update.checkpoint:
            if starts_again(trial, update):
                step = base = 0
            elif update.replaces:
                step = base if update.replaces == "attempt" else max(base, step - 1)
            step = step + bool(metrics) if update.step is None else update.step
            fresh.append((step, replace(update, metrics=metrics)))
    return fresh


def _amend(
    trial: TrialState, fresh: list[tuple[int, Update]], late: Update, steering: list[str]
) -> None:
    """Late metrics add to the attempt's latest step, and change nothing that it holds."""
    assert trial.attempt

    def added_to(held: Metrics) -> Metrics:
        if len(metrics := late.metrics | held) <= MAX_AMENDED_METRICS:
            return metrics
        return {name: late.metrics[name] for name in steering if name in late.metrics} | held

    if fresh:
        step, earlier = fresh[-1]
        if earlier.metrics:
            fresh[-1] = step, replace(earlier, metrics=added_to(earlier.metrics))
    elif (latest := trial.latest) and trial.attempt.sequence and not trial.no_number:
        metrics = added_to(latest.metrics)
        if len(latest.metrics) < len(metrics):
            amended = replace(late, metrics=metrics, checkpoint=latest.checkpoint)
            fresh.append((latest.number, amended))
