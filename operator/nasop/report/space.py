"""Charts of the decisions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nasop.engine.state import loss
from nasop.engine.util import evenly
from nasop.report.data import ChartData, Subset
from nasop.report.decisions import Column, Floats, column, labels_of
from nasop.report.figures import (
    BEST,
    COLOURS,
    MUTED,
    Figure,
    Path,
    Trace,
    dots,
    figure,
    lines,
    plain,
    short,
)
from nasop.report.scores import focused

MAX_BARS = 15
MAX_AXES = 9
MAX_TRIALS = 600
MAX_TICKS = 8
_INACTIVE = -0.12  # below its axis
_CELLS = 40  # along a range of a contour plot
_BANDS = {
    "The rest": (1, "var(--rest)"),
    "Best 30%": (0.3, "var(--good)"),
    "Best 10%": (0.1, "var(--top)"),
}


def bars(shares: Mapping[str, float]) -> Figure:
    paths = sorted(shares, key=lambda path: -shares[path])[:MAX_BARS][::-1]
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": [round(shares[path], 3) for path in paths],
        "y": list(range(len(paths))),
        "texttemplate": "%{x:.0%}",
        "textposition": "outside",
        "cliponaxis": False,
        "hoverinfo": "skip",
        "width": min(0.7, len(paths) / 10),
        "marker": {"color": COLOURS["Succeeded"], "line": {"width": 0}},
    }
    made = figure([trace], "Share of the importance", "", max(340, 24 * len(paths)))
    labels = [plain(label, 40) for label in labels_of(paths)]
    made["layout"]["yaxis"] |= {"tickvals": trace["y"], "ticktext": labels, "showgrid": False}
    made["layout"]["yaxis"] |= {"ticklabelstandoff": 6}
    made["layout"]["xaxis"] |= {"tickformat": ".0%", "rangemode": "nonnegative"}
    made["layout"]["margin"]["r"] = 36
    return made


def parallel(data: ChartData, subset: Subset, columns: Sequence[Column]) -> Figure:
    axes = [*columns[:MAX_AXES], column(data.objective, data.scores.tolist())]
    places = np.nan_to_num(np.column_stack([a.places for a in axes]), nan=_INACTIVE).round(3)

    def paths(indexes: list[int]) -> list[Path]:
        return [(list(enumerate(places[i].tolist())), data.ranked[i]) for i in indexes]

    traces = [
        lines(name, colour, paths(indexes), width=2.5 if name == "Best" else 1)
        | {"hoverinfo": "text", "opacity": {"Best": 1, "The rest": 0.5}.get(name, 0.8)}
        for name, colour, indexes in _bands(data, subset, np.arange(len(places)))
    ]
    made = figure(traces, "", "", 400)
    made["layout"]["yaxis"] |= {"visible": False}
    made["layout"]["xaxis"] |= {
        "tickvals": list(range(len(axes))),
        "ticktext": [plain(axis.label, 30) for axis in axes],
        "gridcolor": MUTED,
        "range": [-0.1, len(axes) - 1 + len(axes) / 16],
    }
    made["layout"]["annotations"] = [
        {"x": index, "y": place, "text": plain(text, 16), "showarrow": False, "xanchor": "left"}
        | {"bgcolor": "var(--card)", "opacity": 0.9, "font": {"size": 11}, "xshift": 2}
        for index, axis in enumerate(axes)
        for place, text in evenly(axis.ticks, MAX_TICKS)
        + [(_INACTIVE, "inactive")] * bool(np.isnan(axis.places).any())
    ]
    return made


def slice_of(data: ChartData, subset: Subset, across: Column) -> Figure:
    """The score against one decision."""
    made = figure(_dots(data, subset, _spread(across, data), data.scores), "", data.objective, 250)
    made["layout"]["xaxis"] |= _axis(across)
    made["layout"] |= {"showlegend": False}
    return focused(data.run.state.spec, made)


def contour(data: ChartData, subset: Subset, across: Column, up: Column) -> Figure:
    """The mean score of the trials near each pair of values."""
    from scipy.ndimage import gaussian_filter

    objective = data.run.state.spec.objectives[0]
    active = ~np.isnan(across.places + up.places)
    if not active.any():
        return figure([], "", "")
    sign = loss(objective, 1)
    losses = sign * data.scores[active]
    losses = np.minimum(losses, np.quantile(losses, 0.9))  # or one runaway takes all the colours
    shape = [_CELLS if axis.ends else len(axis.ticks) for axis in (up, across)]
    cells = tuple(
        np.rint(axis.places[active] * (size - 1)).astype(int)
        for axis, size in zip((up, across), shape, strict=True)
    )
    sums, counts = np.zeros(shape), np.zeros(shape)
    np.add.at(sums, cells, losses)
    np.add.at(counts, cells, 1)
    width = _CELLS * 0.2 * len(losses) ** -0.25
    widths = [width if axis.ends else 0 for axis in (up, across)]
    sums, counts = (
        gaussian_filter(each, widths, mode="constant", truncate=10) for each in (sums, counts)
    )
    rows = (sign * sums / np.where(counts > 0, counts, np.nan)).tolist()
    surface = {
        "type": "contour" if across.ends and up.ends else "heatmap",
        "x": across.at(np.linspace(0, 1, shape[1])).tolist(),
        "y": up.at(np.linspace(0, 1, shape[0])).tolist(),
        "z": [[None if np.isnan(value) else short(value) for value in row] for row in rows],
        "colorscale": "Viridis",
        "reversescale": sign > 0,  # so that the best is bright
        "opacity": 0.85,
        "line": {"width": 0},
        "hoverinfo": "skip",
        "colorbar": {"title": {"text": plain(objective.metric, 30), "side": "right"}}
        | {"thickness": 10, "outlinewidth": 0},
    }
    traces = _dots(data, subset, _spread(across, data), _spread(up, data))
    for trace in traces:
        is_best = trace["name"] == "Best"
        trace["marker"] |= {"color": "white", "line": {"color": "black", "width": 1}}
        trace["marker"] |= {} if is_best else {"size": 5 if len(losses) < 300 else 3}
        trace["hoverinfo"] = "text"
    made = figure([surface, *traces], "", "")
    made["layout"]["xaxis"] |= _axis(across) | {"showgrid": False}
    made["layout"]["yaxis"] |= _axis(up) | {"showgrid": False}
    made["layout"] |= {"showlegend": False}
    return made


def _bands(data: ChartData, subset: Subset, indexes: Any) -> list[tuple[str, str, list[int]]]:
    """Of these places in the ranking, those that are shown, by how good they are."""
    ranked = data.ranked
    found: dict[str, list[int]] = {name: [] for name in _BANDS}
    shown = subset.take(indexes.tolist(), MAX_TRIALS, lambda index: ranked[index].number)
    for index in filter(None, shown):
        within = [name for name, (share, _) in _BANDS.items() if index < share * len(ranked)]
        found[within[-1]].append(index)
    bands = [(name, colour, found[name]) for name, (_, colour) in _BANDS.items()]
    return [*bands, ("Best", BEST, [index for index in shown[:1] if index == 0])]


def _dots(data: ChartData, subset: Subset, xs: Floats, ys: Floats) -> list[Trace]:
    best: dict[str, Any] = {"symbol": "diamond", "size": 10, "opacity": 1}
    return [
        dots(
            name,
            colour,
            [(short(xs[i]), short(ys[i]), data.ranked[i]) for i in indexes],
            **(best if name == "Best" else {"size": 7 if len(xs) < 300 else 5}),
        )
        | {"hoverinfo": "text+y"}
        for name, colour, indexes in _bands(data, subset, np.flatnonzero(~np.isnan(xs + ys)))
    ]


def _spread(axis: Column, data: ChartData) -> Floats:
    """Each trial's place on the axis. Those of one level would hide each other."""
    if axis.ends:
        return axis.at(axis.places)
    shares = np.array([trial.number for trial in data.ranked]) * 0.618034 % 1
    spread: Floats = axis.places + (shares - 0.5) * 0.4 / (len(axis.ticks) - 1)
    return spread


def _axis(axis: Column) -> dict[str, Any]:
    title = {"title": {"text": plain(axis.label, 60), "standoff": 10}}
    if axis.ends:
        is_wide = axis.is_log and axis.ends[1] > 200 * axis.ends[0]
        return title | {"type": "log" if axis.is_log else "linear", "dtick": 1 if is_wide else None}
    places, texts = zip(*evenly(axis.ticks, 2 * MAX_TICKS), strict=True)
    return title | {"tickvals": places, "ticktext": [plain(text, 16) for text in texts]}
