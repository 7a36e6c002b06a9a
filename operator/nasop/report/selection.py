"""Selecting trials in a chart, and showing a selection."""

from collections.abc import Sequence

import numpy as np

from nasop.report.figures import FAINT, Figure, Trace

Range = Sequence[float]


def highlighted(whole: Figure, part: Figure) -> Figure:
    """`part` in front of the rest, which fades, on the axes of the whole."""
    surfaces = [trace for trace in part["data"] if "z" in trace]
    backdrop = [_faded(trace) for trace in whole["data"] if _has_trials(trace)]
    front = [trace for trace in part["data"] if "z" not in trace]
    layout, axis = whole["layout"], whole["layout"]["yaxis"]
    heights = [y for trace in front for y in trace["y"] if y is not None]
    low, high = sorted(axis.get("range", (-np.inf, np.inf)))
    if heights and not low <= np.median(heights) <= high:  # the runaways are what is selected
        layout = layout | {"yaxis": {key: axis[key] for key in axis if key != "range"}}
    return whole | {"data": [*surfaces, *backdrop, *front], "layout": layout}


def trials_in(figure: Figure, across: Range, up: Range) -> list[int]:
    """Those with a dot in the box, or a line through it."""
    found: set[int] = set()
    for trace in filter(_has_trials, figure["data"]):
        numbers = np.array(trace["customdata"], float)
        points = np.array([trace["x"], trace["y"]], float).T
        is_joined = np.append(numbers[:-1] == numbers[1:], False) & ("lines" in trace["mode"])
        steps = np.where(is_joined[:, None], np.nan_to_num(np.roll(points, -1, 0) - points), 0)
        # Liang and Barsky's clipping: the shares of each step that lie within each range.
        low, high = np.sort([across, up]).T
        with np.errstate(all="ignore"):
            enters, leaves = np.sort([(low - points) / steps, (high - points) / steps], axis=0)
        is_within = (low <= points) & (points <= high)
        enters = np.where(steps == 0, np.where(is_within, 0, np.inf), enters).max(axis=1)
        leaves = np.where(steps == 0, 1, leaves).min(axis=1)
        found.update(map(int, numbers[np.maximum(enters, 0) <= np.minimum(leaves, 1)]))
    return sorted(found)


def _has_trials(trace: Trace) -> bool:
    return any(number is not None for number in trace.get("customdata", []))


def _faded(trace: Trace) -> Trace:
    faded = {key: trace[key] for key in ("x", "y", "mode")}
    for key in "line", "marker":
        if key in trace:
            faded[key] = {name: value for name, value in trace[key].items() if name != "line"}
            faded[key]["color"] = FAINT
    return faded | {"opacity": 0.6, "showlegend": False, "hoverinfo": "skip"}
