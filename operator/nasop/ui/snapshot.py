"""What is worked out from a run's state, once for each version of it."""

import re
from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

from nasop.api.errors import SpecError
from nasop.report.data import ChartData, Curve
from nasop.results import StoredRun, as_rows, read_condition

T = TypeVar("T")

_KEPT_ANSWERS = 64
_AND = re.compile(r",|\sand\s")


class Snapshot:
    def __init__(
        self, run: StoredRun, version: int, read_curves: dict[tuple[int, str], tuple[int, Curve]]
    ) -> None:
        self.run, self.version = run, version
        self.charts = ChartData(run, read_curves)
        self._answers: dict[Hashable, Any] = {}

    def remembered(self, question: Hashable, work_out: Callable[[], T]) -> T:
        answer: T = self._answers.pop(question) if question in self._answers else work_out()
        self._answers[question] = answer
        if len(self._answers) > _KEPT_ANSWERS:
            del self._answers[next(iter(self._answers))]
        return answer

    @cached_property
    def _table(self) -> tuple[list[str], list[dict[str, Any]]]:
        return as_rows(self.run.trials())

    @cached_property
    def ranks(self) -> dict[int, int]:
        """By trial, from 1. One that cannot be the best has none."""
        return {trial.number: rank for rank, trial in enumerate(self.charts.ranked, 1)}

    @cached_property
    def metrics(self) -> list[str]:
        """Those that steps have reported, the objectives first."""
        state = self.run.state
        objectives = (objective.metric for objective in state.spec.objectives)
        return list(dict.fromkeys([*objectives, *state.metric_names]))

    def matching(self, conditions: str) -> frozenset[int]:
        """As `nasop trials --filter` reads them. Raises SpecError.

        `select` would flatten every trial again for each filter, which is most of its time.
        """
        columns, rows = self._table
        try:
            for condition in filter(str.strip, _AND.split(conditions) if rows else []):
                rows = list(filter(read_condition(condition, columns), rows))
        except SpecError as error:
            raise SpecError("", error.cause) from None  # without the command's option
        return frozenset(row["number"] for row in rows)
