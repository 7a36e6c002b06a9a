"""Charts of the decisions."""

from collections.abc import Sequence

import numpy as np

from nasop.engine.state import TrialState
from nasop.report.decisions import Column, Floats
from nasop.report.figures import (
    BEST,
    COLOURS,
    Figure,
    best_and_others,
    evenly,
    figure,
    hover_text,
    lines,
    plain,
)

MAX_BARS = 15
MAX_AXES = 9
MAX_LINES = 600
MAX_TICKS = 8
_INACTIVE = -0.12  # below its axis
_BANDS = {"The rest": (1, "#cbd5e1"), "Best 30%": (0.3, "#56b4e9"), "Best 10%": (0.1, "#0072b2")}


def bars(columns: Sequence[Column], shares: Floats) -> Figure:
    order = np.argsort(-shares, kind="stable")[:MAX_BARS][::-1]
    trace = {
        "type": "bar",
        "orientation": "h",
        "x": shares[order].round(3).tolist(),
        "y": list(range(len(order))),
        "hoverinfo": "x",
        "marker": {"color": COLOURS["Succeeded"]},
    }
    made = figure([trace], "Share of the variation in rank", "", max(360, 24 * len(order)))
    labels = [plain(columns[index].label, 40) for index in order]
    made["layout"]["yaxis"] |= {"tickvals": trace["y"], "ticktext": labels, "showgrid": False}
    made["layout"]["xaxis"] |= {"tickformat": ".0%", "rangemode": "nonnegative"}
    return made


def parallel(ranked: Sequence[TrialState], columns: Sequence[Column], score: Column) -> Figure:
    """`columns` have a place for each of `ranked`, and the most important comes first."""
    axes = [*columns[:MAX_AXES], score]
    places = np.nan_to_num(np.column_stack([a.places for a in axes]), nan=_INACTIVE).round(3)
    shown = best_and_others(range(len(ranked)), MAX_LINES)

    def paths(indexes: list[int]) -> list[tuple[list[tuple[int, float]], str]]:
        return [(list(enumerate(places[i].tolist())), hover_text(ranked[i])) for i in indexes]

    def band(index: int) -> str:
        return [name for name, (share, _) in _BANDS.items() if index < share * len(ranked)][-1]

    traces = [
        lines(name, colour, paths([i for i in shown if band(i) == name])) | {"opacity": 0.7}
        for name, (_, colour) in _BANDS.items()
    ]
    traces.append(lines("Best", BEST, paths([0]), width=2.5))
    made = figure([trace | {"hoverinfo": "text"} for trace in traces], "", "", 420)
    made["layout"]["yaxis"] |= {"visible": False}
    made["layout"]["xaxis"] |= {
        "tickvals": list(range(len(axes))),
        "ticktext": [plain(axis.label, 30) for axis in axes],
        "gridcolor": "#6b7280",
        "range": [-0.2, len(axes) - 0.55],
    }
    made["layout"]["annotations"] = [
        {"x": index, "y": place, "text": plain(text, 16), "showarrow": False, "xanchor": "left"}
        | {"bgcolor": "rgba(255,255,255,0.85)", "font": {"size": 11}, "xshift": 2}
        for index, axis in enumerate(axes)
        for place, text in evenly(axis.ticks, MAX_TICKS)
        + [(_INACTIVE, "inactive")] * bool(np.isnan(axis.places).any())
    ]
    return made
