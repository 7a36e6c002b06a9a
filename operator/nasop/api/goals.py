"""Objectives, and bounds on metrics."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import model_validator

from nasop.api.checks import CheckedModel, Rule
from nasop.api.errors import FieldError
from nasop.api.fields import Identifier
from nasop.api.units import NUMBER_OR_LATENCY, Number, milliseconds, number_schema

LATENCY = "latency"

Level = Annotated[Number, number_schema(NUMBER_OR_LATENCY)]


class _OnMetric(CheckedModel):
    @model_validator(mode="before")
    @classmethod
    def _read_units(cls, given: Any) -> Any:
        for field in ("target", "min", "max") if isinstance(given, dict) else ():
            if (value := milliseconds(given.get(field))) is not None:
                if given.get("metric") != LATENCY:
                    raise FieldError(field, f'must be a number: only "{LATENCY}" takes a unit')
                given = given | {field: value}
        return given


class Objective(_OnMetric):
    metric: Identifier
    """The name under which trials report it."""
    direction: Literal["maximize", "minimize"]
    """Whether higher or lower is better."""
    target: Level | None = None
    """The search ends once a trial meets every target."""
    use: Literal["best", "last"] = "best"
    """Whether a trial's best step or its last gives its score. The first objective's setting
    applies to all."""


class Bound(_OnMetric):
    metric: Identifier
    """The metric that is bounded."""
    min: Level | None = None
    """The bound is met at or above this value."""
    max: Level | None = None
    """The bound is met at or below this value. For `latency` it may be written as `5ms`."""

    rules: ClassVar = (
        Rule(
            "",
            "needs min or max",
            lambda bound: bound.min is not None or bound.max is not None,
            "has(dyn(self).min) || has(dyn(self).max)",
        ),
        Rule(
            "min",
            "must not be above max",
            lambda bound: None in (bound.min, bound.max) or bound.min <= bound.max,
            None,
        ),
    )

    def is_met(self, value: float | None) -> bool:
        if value is None:
            return False
        return (self.min is None or value >= self.min) and (self.max is None or value <= self.max)
