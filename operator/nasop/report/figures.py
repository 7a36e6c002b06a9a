"""What all the charts share. A figure is plain data for plotly.js, drawn without WebGL."""

import html
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from nasop.engine.state import TrialState
from nasop.engine.util import printable
from nasop.results import tag_of

T = TypeVar("T")
Figure = dict[str, Any]
Trace = dict[str, Any]

BEST = "#111827"
# Okabe and Ito's colours, which the colour-blind can tell apart.
COLOURS = {
    "Pruned": "#e69f00",
    "Succeeded": "#0072b2",
    "Paused": "#999999",
    "Pending": "#cc79a7",
    "Running": "#009e73",
    "Failed": "#d55e00",
}
_GRID = "#e5e7eb"


def plain(text: str, limit: int = 130) -> str:
    """plotly reads tags and entities in every label."""
    text = printable(text)
    return html.escape(text if len(text) <= limit else f"{text[: limit - 1]}…", quote=False)


def hover_text(trial: TrialState) -> str:
    return plain(tag_of(trial))


def figure(traces: Iterable[Trace], x: str, y: str, height: int = 360) -> Figure:
    def axis(title: str) -> dict[str, Any]:
        title_at = {"text": plain(title, 60), "standoff": 10}
        return {"title": title_at, "gridcolor": _GRID, "zeroline": False, "automargin": True}

    layout = {
        "height": height,
        "margin": {"l": 10, "r": 15, "t": 30, "b": 10},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#374151"},
        "xaxis": axis(x),
        "yaxis": axis(y),
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "hovermode": "closest",
    }
    return {"data": [trace for trace in traces if len(trace["x"])], "layout": layout}


def dots(name: str, colour: str, points: Sequence[tuple[Any, Any, str]], **marker: Any) -> Trace:
    """Each point is x, y and what hovering over it shows."""
    return {
        "name": name,
        "mode": "markers",
        "x": [point[0] for point in points],
        "y": [point[1] for point in points],
        "text": [point[2] for point in points],
        "hoverinfo": "text+x+y",
        "marker": {"color": colour, "size": 7 if len(points) < 300 else 4, "opacity": 0.75}
        | marker,
    }


def lines(
    name: str, colour: str, paths: Iterable[tuple[Sequence[tuple[Any, Any]], str]], **line: Any
) -> Trace:
    """Many lines in one trace, as a browser is slow to draw thousands of traces."""
    points = [(*point, text) for path, text in paths for point in (*path, (None, None))]
    trace = dots(name, colour, points)
    del trace["marker"]
    return trace | {"mode": "lines", "line": {"color": colour, "width": 1} | line}


def evenly(items: Sequence[T], limit: int) -> list[T]:
    """No more than `limit`, with the first and the last."""
    if len(items) <= limit:
        return list(items)
    return [items[round(index * (len(items) - 1) / (limit - 1))] for index in range(limit)]


def best_and_others(ranked: Sequence[T], limit: int) -> list[T]:
    """The best quarter of `limit`, and an even selection of the rest."""
    return [*ranked[: limit // 4], *evenly(ranked[limit // 4 :], limit - limit // 4)]


def short(value: float | None) -> float | None:
    """Six digits are more than a chart shows, and keep the page small."""
    return None if value is None else float(f"{value:.6g}")
