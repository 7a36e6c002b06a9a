"""Charts of one line, or of two that are compared."""

from collections.abc import Mapping, Sequence
from typing import Any

from nasop.engine.util import evenly
from nasop.records.rows import Row
from nasop.report.data import ChartData, Curve, curve_in
from nasop.report.figures import COLOURS, Figure, counting, figure, plain
from nasop.report.scores import best_score_line

MAX_POINTS = 1000
_STYLES = (COLOURS["Succeeded"], "solid"), (COLOURS["Pruned"], "dash")


def overlaid(curves: Mapping[str, Sequence[Any]], x: str, metric: str, **line: Any) -> Figure:
    """Each curve is a list of (x, y), by its name."""
    traces = [
        {
            "name": plain(name, 60),
            "mode": "lines+markers" if len(curve) <= 40 else "lines",
            "x": [point[0] for point in curve],
            "y": [point[1] for point in curve],
            "line": {"color": colour, "dash": dash, "width": 2} | line,
            "marker": {"color": colour, "size": 5},
        }
        for (name, curve), (colour, dash) in zip(curves.items(), _STYLES, strict=False)
    ]
    made = counting(figure(traces, x, "", 250))
    made["layout"] |= {"showlegend": len(curves) > 1, "hovermode": "x"}
    return made | {"title": metric, "note": "" if made["data"] else "No step has reported it."}


def curves_of(steps: Mapping[str, Sequence[Row]], metric: str) -> Figure:
    curves: dict[str, Curve] = {
        name: evenly(curve_in(rows, metric), MAX_POINTS) for name, rows in steps.items()
    }
    return overlaid(curves, "Step", metric)


def best_so_far(data: ChartData) -> list[tuple[float | None, float]]:
    points = [(float(result.trial.number), result) for result in data.results]
    return best_score_line(data.run.state.spec, points, len(data.run.state.trials) - 1)
