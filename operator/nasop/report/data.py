"""What the charts read of a run, and which of its trials one of them shows."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from nasop.engine.state import Result, Span, TrialState
from nasop.engine.util import evenly
from nasop.records.rows import Row
from nasop.report.decisions import Column, Floats, columns_of, scores_of
from nasop.results import StoredRun
from nasop.space import Space
from nasop.store.journal import READERS

T = TypeVar("T")
Curve = list[tuple[int, float | None]]


@dataclass(frozen=True)
class Subset:
    numbers: Collection[int] | None = None  # None for all
    is_thinned: bool = True

    def take(self, ranked: Sequence[T], limit: int, number_of: Callable[[T], int]) -> list[T]:
        """Of too many, the best quarter of `limit` and an even selection of the rest."""
        own = [item for item in ranked if self.has(number_of(item))]
        if not self.is_thinned:
            return own
        return [*own[: limit // 4], *evenly(own[limit // 4 :], limit - limit // 4)]

    def has(self, number: int) -> bool:
        return self.numbers is None or number in self.numbers


@dataclass
class ChartData:
    """Each part is worked out once, so it is good only until the run is refreshed."""

    run: StoredRun
    # Metrics by trial and metric, with the trial's count of steps. It may outlive a refresh.
    read_curves: dict[tuple[int, str], tuple[int, Curve]] = field(default_factory=dict)

    @cached_property
    def ranked(self) -> list[TrialState]:
        return self.run.ranked()

    @cached_property
    def results(self) -> list[Result]:
        return self.run.results()

    @cached_property
    def spans(self) -> dict[int, list[Span]]:
        return self.run.spans()

    @cached_property
    def space(self) -> Space:
        return Space(self.run.state.manifest)

    @cached_property
    def columns(self) -> dict[str, Column]:
        """By a decision's path, with a place for each of `ranked`."""
        ranges = (each for each in self.space.declared if each.kind != "choice")
        return columns_of(self.ranked, {each.path: each.log for each in ranges})

    @cached_property
    def scores(self) -> Floats:
        """The first objective of each of `ranked`."""
        return scores_of(self.ranked, self.objective)

    @property
    def objective(self) -> str:
        return self.run.state.spec.objectives[0].metric

    def curves(self, trials: Sequence[TrialState], metric: str, points: int) -> list[Curve]:
        """The state holds the first objective. Any other metric takes a read for each trial."""
        if metric == self.objective:
            return [[*evenly(self.run.curve_of(trial), points)] for trial in trials]

        def read(trial: TrialState) -> Curve:
            known = self.read_curves.get((trial.number, metric))
            if known is None or known[0] != trial.steps_recorded:
                known = trial.steps_recorded, evenly(curve_in(self.run.rows(trial), metric), points)
                self.read_curves[trial.number, metric] = known
            return known[1]

        with ThreadPoolExecutor(READERS) as pool:
            return list(pool.map(read, trials))


def curve_in(rows: Sequence[Row], metric: str) -> Curve:
    return [(row.step, row.metrics[metric]) for row in rows if metric in row.metrics]
