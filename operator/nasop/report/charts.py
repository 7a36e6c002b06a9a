"""The charts of the report and of the UI, each with its title and a note on how to read it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from nasop.report import scores, space
from nasop.report.data import ChartData, Subset
from nasop.report.figures import Figure, figure
from nasop.report.timeline import timeline
from nasop.results import Importance

Kind = Literal["progress", "history", "curves", "front", "timeline", "parallel", "slice", "contour"]

_TITLES: dict[Kind, str] = {
    "progress": "Best score against cost",
    "history": "Best score by trial",
    "curves": "Learning curves",
    "front": "Pareto front",
    "timeline": "Workers",
    "parallel": "Parallel coordinates",
    "slice": "Slice",
    "contour": "Contour",
}


@dataclass(frozen=True)
class Chart:
    kind: Kind
    metric: str = ""  # of the curves, or the front's second objective
    decisions: tuple[str, ...] = ()  # by path


def draw(data: ChartData, chart: Chart, subset: Subset = Subset()) -> Figure:  # noqa: B008
    """If there is nothing to draw, its note says why."""
    made, note, limit = _draw(data, chart, subset)
    if made["data"] and limit and len(data.ranked) > limit:
        note += f" These are the best trials and an even selection, {limit:,} in all."
    return made | {
        "title": _TITLES[chart.kind],
        "note": note if made["data"] else _why(data, chart),
    }


def importance_chart(found: Importance) -> Figure:
    how = "Each decision's share in the variance of the score, with its interactions. "
    note = f"{how if found.shares else ''}{found.note}"
    return space.bars(found.shares) | {"title": "Which decisions mattered", "note": note}


def fronts(data: ChartData) -> list[Chart]:
    others = [objective.metric for objective in data.run.state.spec.objectives[1:]]
    return [Chart("front", metric) for metric in others or [""]]


def by_importance(data: ChartData, shares: Mapping[str, float]) -> tuple[str, ...]:
    """The paths of the decisions that vary."""
    return tuple(sorted(data.columns, key=lambda path: -shares.get(path, 0)))


def _draw(data: ChartData, chart: Chart, subset: Subset) -> tuple[Figure, str, int]:
    columns = [data.columns[path] for path in chart.decisions if path in data.columns]
    match chart.kind, columns:
        case "progress", _:
            note = "Each trial's score, at what the whole search had spent when the trial stopped."
            return scores.progress(data, subset), note, scores.MAX_DOTS
        case "history", _:
            note = "Each trial's score, in the order in which the trials were made."
            return scores.history(data, subset), note, scores.MAX_DOTS
        case "curves", _:
            metric = chart.metric or data.objective
            limit = scores.MAX_CURVES if metric == data.objective else scores.MAX_READ_CURVES
            note = "A cross marks where a trial was pruned."
            return scores.curves(data, subset, metric), note, limit
        case "front", _:
            note = "No trial beats one on the front in every objective."
            if not chart.metric:
                note = "With one objective, no trial beats one on this front in score and cost."
            return scores.front(data, subset, chart.metric), note, scores.MAX_DOTS
        case "timeline", _:
            note = "A bar for each attempt at a trial. In a wide gap, a slot stood empty."
            return timeline(data, subset), note, 0
        case "parallel", [_, *_]:
            note = "A line for each trial, through its decisions, weightiest first, to its score."
            return space.parallel(data, subset, columns), note, space.MAX_TRIALS
        case "slice", [across]:
            return space.slice_of(data, subset, across), "", 0
        case "contour", [across, up]:
            note = "The mean score of the trials nearby. Bright is good."
            return space.contour(data, subset, across, up), note, space.MAX_TRIALS
    return figure([], "", ""), "", 0


def _why(data: ChartData, chart: Chart) -> str:
    if chart.kind == "timeline":
        return "No trial has started yet."
    if not data.results:
        return "No trial has a score yet."
    if chart.kind == "contour":
        return "This takes two decisions that vary, and are active together."
    if chart.kind in ("parallel", "slice"):
        return "This takes two scored trials that differ."
    return "No trial has reported this metric."
