"""What all the charts share. A figure is plain data for plotly.js, drawn without WebGL.

A colour such as `var(--ink)` is looked up in theme.css by plot.js.
"""

import html
from collections.abc import Iterable, Sequence
from typing import Any

from nasop.engine.state import TrialState
from nasop.engine.util import printable
from nasop.results import tag_of

Figure = dict[str, Any]
Trace = dict[str, Any]
Mark = tuple[Any, Any, TrialState | None]  # x and y
Path = tuple[Sequence[tuple[Any, Any]], TrialState | None]

BEST, MUTED, FAINT = "var(--ink)", "var(--muted)", "var(--faint)"
COLOURS = {
    state: f"var(--{state.lower()})"
    for state in ("Pruned", "Succeeded", "Paused", "Pending", "Running", "Failed")
}


def plain(text: str, limit: int = 130) -> str:
    """plotly reads tags and entities in every label."""
    text = printable(text)
    return html.escape(text if len(text) <= limit else f"{text[: limit - 1]}…", quote=False)


def figure(traces: Iterable[Trace], x: str, y: str, height: int = 340) -> Figure:
    def axis(title: str) -> dict[str, Any]:
        return {
            "title": {"text": plain(title, 60), "standoff": 10},
            "gridcolor": "var(--line)",
            "zeroline": False,
            "automargin": True,
            "exponentformat": "e",
            "minorloglabels": "complete",
        }

    layout = {
        "height": height,
        "margin": {"l": 10, "r": 15, "t": 30, "b": 10},
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": MUTED},
        "paper_bgcolor": "var(--card)",
        "plot_bgcolor": "var(--card)",
        "xaxis": axis(x),
        "yaxis": axis(y),
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "hovermode": "closest",
    }
    return {"data": [trace for trace in traces if len(trace["x"])], "layout": layout}


def counting(made: Figure) -> Figure:
    """Steps and trials are whole, so a short axis gets no ticks between them."""
    places = [x for trace in made["data"] for x in trace["x"] if x is not None]
    if places and max(places) - min(places) < 8:
        made["layout"]["xaxis"]["dtick"] = 1
    return made


def dots(name: str, colour: str, marks: Sequence[Mark], **marker: Any) -> Trace:
    trials = {trial.number: trial for _, _, trial in marks if trial}
    tags = {number: tag_of(trial) for number, trial in trials.items()}  # which hold no markup
    numbers = [trial.number if trial else None for _, _, trial in marks]
    return {
        "name": name,
        "mode": "markers",
        "x": [mark[0] for mark in marks],
        "y": [mark[1] for mark in marks],
        "customdata": numbers,
        "text": ["" if number is None else tags[number] for number in numbers],
        "hoverinfo": "text+x+y",
        "marker": {"color": colour, "size": 7 if len(marks) < 300 else 4, "opacity": 0.8} | marker,
    }


def lines(name: str, colour: str, paths: Iterable[Path], **line: Any) -> Trace:
    """Many lines in one trace, as a browser is slow to draw thousands of traces."""
    gap: Mark = None, None, None
    marks = [mark for path, trial in paths for mark in (*((x, y, trial) for x, y in path), gap)]
    trace = dots(name, colour, marks)
    del trace["marker"]
    return trace | {"mode": "lines", "line": {"color": colour, "width": 1} | line}


def short(value: float | None) -> float | None:
    """Six digits are more than a chart shows, and keep the page small."""
    return None if value is None else float(f"{value:.6g}")
