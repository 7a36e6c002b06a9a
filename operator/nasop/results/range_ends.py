"""Finds the decisions whose best values lie at an end, with scores that still improve there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from nasop.results.edits import Advice, EditableSpace, bounds_of, further, show, with_end
from nasop.results.losses import comparable, thinned, without_outliers
from nasop.results.samples import Sample, columns_of, places_of
from nasop.space import Decision
from nasop.space.values import is_number

MIN_RESULTS = 15
_LEADERS = 3
_MAX_SAMPLES = 250
# Shares of a range: how near the best value must be, and the point that the end is compared with.
_NEAR, _INWARDS = 0.12, 0.15
# The end must be better by this many standard errors, and by this share of the losses' range.
_SURE, _GAIN = 2.5, 0.002


@dataclass(frozen=True)
class _End:
    path: str
    decision: Decision
    is_upper: bool

    @property
    def value(self) -> float:
        return bounds_of(self.decision)[self.is_upper]

    @property
    def inner(self) -> float:
        decision = self.decision
        if decision.kind == "choice":
            return float(sorted(set(decision.options), reverse=self.is_upper)[1])
        value: float = decision.quantile(1 - _INWARDS if self.is_upper else _INWARDS)
        if value == self.value and decision.size:
            value = decision.value_at(decision.size - 2 if self.is_upper else 1)
        return value

    def is_passed_by(self, sample: Sample) -> bool:
        value = sample.decisions.get(self.path)
        return is_number(value) and (value > self.value if self.is_upper else value < self.value)

    def gap_to(self, sample: Sample) -> float:
        """As a share of the range."""
        value, (low, high) = sample.decisions.get(self.path), bounds_of(self.decision)
        if value == self.value:
            return 0.0
        if self.decision.kind == "choice" or not (is_number(value) and low <= value <= high):
            return 1.0
        return abs(self.is_upper - self.decision.share_of(value))


def range_ends(samples: Sequence[Sample], space: EditableSpace) -> Iterator[Advice]:
    feasible = [sample for sample in samples if sample.is_feasible and not sample.trial.is_outside]
    if len(feasible) < MIN_RESULTS:
        return
    leaders = sorted(feasible, key=lambda sample: sample.loss or 0)[:_LEADERS]
    near = max(_NEAR, 4 / len(feasible))  # few random draws may all miss the last part
    ends = [
        end
        for end in _ends_near(leaders, near, space)
        # Whoever narrowed the range has seen what lies beyond it.
        if _may_widen(end, space) and not any(map(end.is_passed_by, samples))
    ]
    advised = set()
    for end in _still_improving(ends, samples, leaders[0], space) if ends else []:
        if end.decision.field not in advised:  # the copies in a `repeat` share theirs
            advised.add(end.decision.field)
            yield _advice(end, leaders[0], space)


def _ends_near(leaders: Sequence[Sample], near: float, space: EditableSpace) -> Iterator[_End]:
    for path in leaders[0].decisions:
        decision = space.decision_at(path)
        if decision and decision.ordered and _has_inner_values(decision):
            for end in (_End(path, decision, False), _End(path, decision, True)):
                gaps = [end.gap_to(leader) for leader in leaders]
                has_few_values = decision.kind == "choice" or (decision.size or 99) <= 1 / _NEAR
                if gaps[0] <= near and (has_few_values or median(gaps) <= 2.5 * near):
                    yield end


def _has_inner_values(decision: Decision) -> bool:
    """Of two values, the best is always at an end."""
    return (len(set(decision.options)) or decision.size or 3) > 2


def _may_widen(end: _End, space: EditableSpace) -> bool:
    """The built-in trainer's rates and shares do end at 1. A program's may not."""
    is_limit = space.spec.model is not None and end.is_upper and end.value == 1
    return not is_limit and further(end.decision, end.is_upper) is not None


def _still_improving(
    ends: Sequence[_End], samples: Sequence[Sample], best: Sample, space: EditableSpace
) -> Iterator[_End]:
    """The best value alone shows little: a searcher leaves an idle decision anywhere, and a
    Gaussian process likes the edges. So a model must find the end better than a point inside,
    with the other decisions as the best trial has them.
    """
    from nasop.results.surrogate import Surrogate, on_one_thread

    others = comparable([sample for sample in samples if sample.loss is not None])
    kept = thinned(others, _MAX_SAMPLES)
    losses = without_outliers(np.array([sample.loss for sample in kept], float))
    columns = columns_of(kept, space.space)
    if not (columns and losses.any()):
        return
    # On this scale the bad trials do not drown the differences among the good.
    losses = np.log1p(losses / (max(np.median(losses), np.median(losses[:10])) or 1))
    paths = {column.path for column in columns if column.is_ordered}
    with on_one_thread():
        model = Surrogate(columns, places_of(columns, [s.decisions for s in kept]), losses)
        for end in (end for end in ends if end.path in paths):
            pair = [best.decisions | {end.path: value} for value in (end.inner, end.value)]
            gain, error = model.difference(places_of(columns, pair))
            if gain > max(_SURE * error, _GAIN * losses.max()):
                yield end


def _advice(end: _End, best: Sample, space: EditableSpace) -> Advice:
    side = "upper" if end.is_upper else "lower"
    value = further(end.decision, end.is_upper)
    assert value is not None
    edit = with_end(end.decision, end.is_upper, value)
    if end.is_upper and end.value in (0, 1):
        edit = f"If {end.path} can be above {end.value:g}: {edit}"
    message = (
        f"The best values of {end.path} lie at the {side} end of its range, "
        f"{show(end.value).removesuffix('.0')}, and {space.spec.objectives[0].metric} still "
        f"improves there. Trial {best.trial.number} has {best.decisions[end.path]:.4g}."
    )
    return Advice("RangeEnd", message, edit)
