"""Whether a trial that was stopped and started again went on, as far as its steps tell."""

from dataclasses import dataclass

from nasop.api.spec import Spec
from nasop.engine.runtime import runtime_of
from nasop.records import Row

# What programs call their count of steps, when the manifest does not say.
_COUNTERS = ("epoch", "step", "global_step", "iteration", "iter", "round")


@dataclass(frozen=True)
class Resumption:
    went_on: bool | None  # None if there is no telling
    why: str


def judge_resumption(
    spec: Spec, before: list[Row], after: list[Row], has_checkpoint: bool
) -> Resumption:
    """nasop's own count is no evidence: it goes on whenever the folder is not empty."""
    runtime = runtime_of(spec)
    seen = _from_steps(spec, before, after)
    if has_checkpoint:
        return seen
    if runtime.keeps_checkpoints:
        lack = f"no whole checkpoint was saved by step {before[-1].step}"
    else:
        lack = "it is never given ${trial.checkpointDir}, so it has no checkpoint"
    if seen.went_on:
        return Resumption(None, f"{seen.why} But {lack}: what it found would be lost on a cluster.")
    return Resumption(False, f"{lack}.")


def _from_steps(spec: Spec, before: list[Row], after: list[Row]) -> Resumption:
    if not after:
        return Resumption(None, "it reported no step after the stop.")
    rows = before[0], before[-1], after[0]
    counters = (
        {"step": [float(row.step) for row in rows]} if runtime_of(spec).speaks_protocol else {}
    )
    for name in filter(None, [spec.trial.step_metric, *_COUNTERS]):
        values = [value for row in rows if (value := row.metrics.get(name)) is not None]
        if len(values) == len(rows):
            counters.setdefault(name, values)
    for name, (first, last, next_) in counters.items():
        if first < last or first < next_:
            return Resumption(
                next_ > first,
                f"it was stopped after {name} {last:g}, and then reported {name} {next_:g}.",
            )

    metric = spec.objectives[0].metric
    first_, *later = (row.metrics[metric] for row in before)
    again = after[0].metrics[metric]
    if again == first_ and later and again not in later:
        return Resumption(False, f"it reported the {metric} of its first step again, {again:g}.")
    if again != first_ and again in later:
        return Resumption(True, f"it repeated the {metric} of a later step, {again:g}.")
    values_seen = f"{metric} was {first_:g} at first, {before[-1].metrics[metric]:g} at the stop"
    return Resumption(
        None,
        f"{values_seen} and {again:g} after it. Print the epoch, name it in trial.metrics.step, "
        "and stop after two or more.",
    )
