"""Charts of how trials scored."""

from collections.abc import Iterable

import numpy as np

from nasop.api.spec import Spec
from nasop.engine.state import Result, Span, TrialState, is_feasible, loss
from nasop.report.data import ChartData, Subset
from nasop.report.figures import (
    BEST,
    COLOURS,
    MUTED,
    Figure,
    Mark,
    Path,
    Trace,
    counting,
    dots,
    figure,
    lines,
    short,
)

MAX_DOTS = 1500
MAX_CURVES = 400
MAX_READ_CURVES = 100
MAX_CURVE_POINTS = 60
_INFEASIBLE = "Breaks a constraint"

Point = tuple[float, Result]  # with its place on the horizontal axis


def progress(data: ChartData, subset: Subset) -> Figure:
    """Each score at the cost of the whole search by the time that its trials stopped."""
    state, spans, results = data.run.state, data.spans, data.results
    every = [span for own in spans.values() for span in own]
    has_gpus = any(span.gpu_seconds for span in every)
    times, hours = _hours_by_time(every, has_gpus)
    ends = [
        max((s.ended for t in state.repeats_of(r.config) for s in spans[t.number]), default=0)
        for r in results
    ]
    unit, per_hour = ("hours", 1) if hours[-1] > 1 else ("minutes", 60)
    costs = (np.interp(ends, times, hours) * per_hour).tolist()
    points = sorted(zip(costs, results, strict=True), key=lambda point: point[0])
    cost = f"GPU {unit}" if has_gpus else f"Trial {unit} (no GPUs)"
    return _rising(state.spec, subset, points, hours[-1] * per_hour, cost)


def history(data: ChartData, subset: Subset) -> Figure:
    state = data.run.state
    points: list[Point] = [(result.trial.number, result) for result in data.results]
    return counting(_rising(state.spec, subset, points, len(state.trials) - 1, "Trial"))


def curves(data: ChartData, subset: Subset, metric: str) -> Figure:
    leaders = {trial.number for trial in data.ranked}
    others = [t for t in data.run.state.trials if t.curve and t.number not in leaders]
    is_objective = metric == data.objective
    shown = Subset(subset.numbers, subset.is_thinned or not is_objective).take(
        [*data.ranked, *others],
        MAX_CURVES if is_objective else MAX_READ_CURVES,
        lambda trial: trial.number,
    )
    found: list[tuple[list[tuple[int, float | None]], TrialState]] = [
        ([(step, short(y)) for step, y in curve], trial)
        for trial, curve in zip(shown, data.curves(shown, metric, MAX_CURVE_POINTS), strict=True)
        if curve
    ]
    traces = []
    for name, colour in COLOURS.items():
        paths = [(path, trial) for path, trial in found if trial.state == name]
        group = {"legendgroup": name}
        traces.append(lines(name, colour, paths) | group | {"opacity": 0.45, "showlegend": False})
        symbol = {"Pruned": "x", "Failed": "square"}.get(name, "circle")
        ends = [(*path[-1], trial) for path, trial in paths]
        traces.append(dots(name, colour, ends, symbol=symbol) | group)
    best = [(path, trial) for path, trial in found[:1] if data.ranked and trial is data.ranked[0]]
    made = counting(figure([*traces, lines("Best", BEST, best, width=2.5)], "Step", metric))
    return focused(data.run.state.spec, made) if is_objective else made


def front(data: ChartData, subset: Subset, metric: str) -> Figure:
    """The first objective against another. With only one, against what a trial costs."""
    spec, results = data.run.state.spec, data.results
    if metric:
        points, edge = (
            [(value, r) for r in group if (value := r.metrics.get(metric)) is not None]
            for group in (results, data.run.pareto_front())
        )
        return _front(spec, subset, metric, points, edge)
    has_sizes = len({result.trial.size.get("parameters") for result in results}) > 1
    points = [
        ((r.trial.size["parameters"] or 0) if has_sizes else r.trial.seconds, r) for r in results
    ]
    points.sort(key=lambda p: (p[0], loss(spec.objectives[0], _score(spec, p[1]))))
    cost = "parameters" if has_sizes else "Seconds of training"
    return _front(spec, subset, cost, points, _improvements(spec, points))


def focused(spec: Spec, made: Figure) -> Figure:
    """A few runaway scores must not squash all the others. A double click shows them too."""
    objective = spec.objectives[0]
    values = [loss(objective, y) for trace in made["data"] for y in trace["y"] if y is not None]
    if values:
        best, most, worst = np.quantile(np.array(values, float), [0, 0.9, 1]).tolist()
        if 0 < (span := most - best) < (worst - best) / 3:
            ends = loss(objective, best - span / 10), loss(objective, most + span / 2)
            made["layout"]["yaxis"]["range"] = sorted(ends)
    return made


def best_score_line(
    spec: Spec, points: list[Point], end: float
) -> list[tuple[float | None, float]]:
    """The corners of the line of the best score so far."""
    found = [(short(place), _score(spec, result)) for place, result in _improvements(spec, points)]
    return [*found, (short(end), found[-1][1])] if found else []


def _rising(spec: Spec, subset: Subset, points: list[Point], end: float, title: str) -> Figure:
    paths: list[Path] = [(corners, None)] if (corners := best_score_line(spec, points, end)) else []
    line = lines("Best so far", BEST, paths, width=2, shape="hv") | {"hoverinfo": "skip"}
    traces = [*_by_state(spec, subset, points), line]
    return focused(spec, figure(traces, title, spec.objectives[0].metric))


def _front(spec: Spec, subset: Subset, cost: str, points: list[Point], edge: list[Point]) -> Figure:
    edge = sorted((p for p in edge if subset.has(p[1].trial.number)), key=lambda point: point[0])
    line = dots("Pareto front", BEST, _marks(spec, edge), size=9, symbol="diamond", opacity=1)
    if len(spec.objectives) <= 2:  # else it is no line in two dimensions
        line |= {"mode": "lines+markers", "line": {"color": BEST, "width": 1}}
    made = figure([*_by_state(spec, subset, points), line], cost, spec.objectives[0].metric)
    places = [place for place, _ in points]
    if places and min(places) > 0 and max(places) > 30 * min(places):
        made["layout"]["xaxis"]["type"] = "log"
    return focused(spec, made)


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


def _marks(spec: Spec, points: Iterable[Point]) -> list[Mark]:
    return [(short(place), _score(spec, result), result.trial) for place, result in points]


def _by_state(spec: Spec, subset: Subset, points: list[Point]) -> list[Trace]:
    ranked = sorted(points, key=lambda p: loss(spec.objectives[0], _score(spec, p[1])))
    groups: dict[str, list[Point]] = {name: [] for name in (*COLOURS, _INFEASIBLE)}
    for place, result in subset.take(ranked, MAX_DOTS, lambda point: point[1].trial.number):
        fits = is_feasible(spec, result.metrics)
        groups[result.trial.state if fits else _INFEASIBLE].append((place, result))
    infeasible = dots(_INFEASIBLE, MUTED, _marks(spec, groups[_INFEASIBLE]), symbol="circle-open")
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
