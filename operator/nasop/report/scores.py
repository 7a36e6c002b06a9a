"""Charts of how trials scored."""

from collections.abc import Iterable, Sequence

import numpy as np

from nasop.api.spec import Spec
from nasop.engine.state import Result, Span, TrialState, is_feasible, loss
from nasop.report.figures import (
    BEST,
    COLOURS,
    Figure,
    Trace,
    best_and_others,
    dots,
    evenly,
    figure,
    hover_text,
    lines,
    short,
)
from nasop.results import StoredRun

MAX_DOTS = 2000
MAX_CURVES = 400
MAX_CURVE_POINTS = 60
_INFEASIBLE = "Breaks a constraint"

Point = tuple[float, Result]  # with its place on the horizontal axis


def progress(run: StoredRun, results: list[Result], spans: dict[int, list[Span]]) -> Figure:
    """Each score at the cost of the whole search by the time that its trials stopped."""
    spec, every = run.state.spec, [s for own in spans.values() for s in own]
    has_gpus = any(span.gpu_seconds for span in every)
    times, hours = _hours_by_time(every, has_gpus)
    ends = [
        max((s.ended for t in run.state.repeats_of(r.config) for s in spans[t.number]), default=0)
        for r in results
    ]
    costs = np.interp(ends, times, hours).tolist()
    points = sorted(zip(costs, results, strict=True), key=lambda point: point[0])
    stair = [(short(cost), _score(spec, result)) for cost, result in _improvements(spec, points)]
    stair += [(short(hours[-1]), stair[-1][1])] if stair else []
    traces = _by_state(spec, points)
    traces.append(lines("Best so far", BEST, [(stair, "")] if stair else [], width=2, shape="hv"))
    cost = "GPU hours" if has_gpus else "Trial hours (no GPUs)"
    return _focused(spec, figure(traces, cost, spec.objectives[0].metric))


def curves(run: StoredRun, ranked: Sequence[TrialState]) -> Figure:
    spec, leaders = run.state.spec, {trial.number for trial in ranked}
    others = [trial for trial in run.state.trials if trial.curve and trial.number not in leaders]
    shown = best_and_others([*ranked, *others], MAX_CURVES)

    def path(trial: TrialState) -> list[tuple[int, float | None]]:
        return [(step, short(y)) for step, y in evenly(run.curve_of(trial), MAX_CURVE_POINTS)]

    traces = []
    for name, colour in COLOURS.items():
        paths = [(path(trial), hover_text(trial)) for trial in shown if trial.state == name]
        group = {"legendgroup": name}
        traces.append(lines(name, colour, paths) | group | {"opacity": 0.45, "showlegend": False})
        symbol = {"Pruned": "x", "Failed": "square"}.get(name, "circle")
        ends = [(*points[-1], text) for points, text in paths]
        traces.append(dots(name, colour, ends, symbol=symbol) | group)
    traces.append(lines("Best", BEST, [(path(t), hover_text(t)) for t in ranked[:1]], width=2.5))
    return _focused(spec, figure(traces, "Step", spec.objectives[0].metric))


def fronts(run: StoredRun, results: list[Result]) -> list[Figure]:
    """The first objective against each other. With only one, against what a trial costs."""
    spec, front, figures = run.state.spec, run.pareto_front(), []
    for name in (objective.metric for objective in spec.objectives[1:]):
        points, edge = (
            [(value, r) for r in group if (value := r.metrics.get(name)) is not None]
            for group in (results, front)
        )
        figures.append(_front(spec, name, points, edge))
    if figures:
        return figures
    has_sizes = len({result.trial.size.get("parameters") for result in results}) > 1
    points = [
        ((r.trial.size["parameters"] or 0) if has_sizes else r.trial.seconds, r) for r in results
    ]
    points.sort(key=lambda p: (p[0], loss(spec.objectives[0], _score(spec, p[1]))))
    cost = "parameters" if has_sizes else "Seconds of training"
    return [_front(spec, cost, points, _improvements(spec, points))]


def _front(spec: Spec, cost: str, points: list[Point], edge: list[Point]) -> Figure:
    edge = sorted(edge, key=lambda point: point[0])
    line = dots("Pareto front", BEST, _marks(spec, edge), size=9, symbol="diamond", opacity=1)
    if len(spec.objectives) <= 2:  # else it is no line in two dimensions
        line |= {"mode": "lines+markers", "line": {"color": BEST, "width": 1}}
    made = figure([*_by_state(spec, points), line], cost, spec.objectives[0].metric)
    places = [place for place, _ in points]
    if places and min(places) > 0 and max(places) > 30 * min(places):
        made["layout"]["xaxis"]["type"] = "log"
    return _focused(spec, made)


def _focused(spec: Spec, made: Figure) -> Figure:
    """A few runaway scores must not squash all the others. A double click shows them too."""
    objective = spec.objectives[0]
    values = [loss(objective, y) for trace in made["data"] for y in trace["y"] if y is not None]
    if values:
        best, most, worst = np.quantile(np.array(values, float), [0, 0.9, 1]).tolist()
        if 0 < (span := most - best) < (worst - best) / 3:
            ends = loss(objective, best - span / 10), loss(objective, most + span / 2)
            made["layout"]["yaxis"]["range"] = sorted(ends)
    return made


def _score(spec: Spec, result: Result) -> float:
    return short(result.metrics[spec.objectives[0].metric]) or 0


def _improvements(spec: Spec, points: list[Point]) -> list[Point]:
    """Those that meet the constraints, and beat all such before them."""
    records, least = [], np.inf
    for place, result in points:
        own = loss(spec.objectives[0], _score(spec, result))
        if own < least and result.is_whole and is_feasible(spec, result.metrics):
            records.append((place, result))
            least = own
    return records


def _marks(spec: Spec, points: Iterable[Point]) -> list[tuple[float | None, float, str]]:
    return [
        (short(place), _score(spec, result), hover_text(result.trial)) for place, result in points
    ]


def _by_state(spec: Spec, points: list[Point]) -> list[Trace]:
    ranked = sorted(points, key=lambda p: loss(spec.objectives[0], _score(spec, p[1])))
    groups: dict[str, list[Point]] = {name: [] for name in (*COLOURS, _INFEASIBLE)}
    for place, result in best_and_others(ranked, MAX_DOTS):
        fits = is_feasible(spec, result.metrics)
        groups[result.trial.state if fits else _INFEASIBLE].append((place, result))
    infeasible = dots(
        _INFEASIBLE, "#6b7280", _marks(spec, groups[_INFEASIBLE]), symbol="circle-open"
    )
    return [
        infeasible,
        *(dots(k, colour, _marks(spec, groups[k])) for k, colour in COLOURS.items()),
    ]


def _hours_by_time(spans: list[Span], of_gpus: bool) -> tuple[list[float], list[float]]:
    """The corners of the curve of all that has been spent."""
    changes = []
    for span in spans:
        if (length := span.ended - span.started) > 0:
            rate = span.gpu_seconds / length if of_gpus else 1
            changes += [(span.started, rate), (span.ended, -rate)]
    times, steps = np.array(sorted(changes) or [(0, 0)]).T
    hours = np.cumsum(np.cumsum(steps)[:-1] * np.diff(times)) / 3600
    return times.tolist(), [0.0, *hours.tolist()]
