"""Which trials an address selects: by a filter, by a box in a chart, or by both."""

import math
from typing import get_args
from urllib.parse import urlencode

from nasop.api.errors import SpecError
from nasop.report import charts
from nasop.report.charts import Chart, Kind
from nasop.report.data import Subset
from nasop.report.figures import MUTED, Figure
from nasop.report.selection import highlighted, trials_in
from nasop.ui.address import Address
from nasop.ui.snapshot import Snapshot

PARAMETERS = "filter", "in", "box"
_SCALED = "history", "progress", "curves", "front", "slice"  # whose vertical axis is a metric


def name_of(chart: Chart) -> str:
    parts = {"kind": chart.kind, "of": chart.metric, "by": chart.decisions}
    return urlencode({name: part for name, part in parts.items() if part}, doseq=True)


def chart_named(name: str) -> Chart:
    """Raises SpecError."""
    parts = Address.parse("", name)
    for kind in get_args(Kind):
        if kind == parts.get("kind"):
            return Chart(kind, parts.get("of"), tuple(parts.query.get("by", ())))
    raise SpecError("", f'there is no chart "{parts.get("kind")}"')


def selected(snapshot: Snapshot, address: Address) -> frozenset[int] | None:
    """None if nothing narrows the trials down. Raises SpecError."""
    found = []
    if text := address.get("filter").strip():
        found.append(snapshot.remembered(("filter", text), lambda: snapshot.matching(text)))
    if address.get("box"):
        chart, box = chart_named(address.get("in")), _box(address)

        def in_box() -> frozenset[int]:
            # Also the trials that a large search's chart has no room for.
            every = charts.draw(snapshot.charts, chart, Subset(is_thinned=False))
            return frozenset(trials_in(every, box[:2], box[2:]))

        found.append(snapshot.remembered((chart, box), in_box))
    return frozenset.intersection(*found) if found else None


def figure_for(snapshot: Snapshot, address: Address) -> Figure:
    """The chart that the address names, with its selection in front."""
    chart = chart_named(address.get("chart"))
    whole = snapshot.remembered(chart, lambda: charts.draw(snapshot.charts, chart))
    if address.get("log") and chart.kind in _SCALED:
        axis = {key: value for key, value in whole["layout"]["yaxis"].items() if key != "range"}
        whole = whole | {"layout": whole["layout"] | {"yaxis": axis | {"type": "log"}}}
    if (numbers := selected(snapshot, address)) is None or not whole["data"]:
        return whole
    figure = highlighted(whole, charts.draw(snapshot.charts, chart, Subset(numbers)))
    if address.get("box") and address.get("in") == address.get("chart"):
        outline = dict(zip(("x0", "x1", "y0", "y1"), _box(address), strict=True))
        outline_style = {"type": "rect", "line": {"color": MUTED, "width": 1, "dash": "dot"}}
        figure["layout"] = figure["layout"] | {"shapes": [outline | outline_style]}
    return figure


def _box(address: Address) -> tuple[float, ...]:
    try:
        box = tuple(map(float, address.get("box").split(",")))
    except ValueError:
        box = ()
    if len(box) != 4 or not all(map(math.isfinite, box)):
        raise SpecError("box", "expected four numbers")
    return box
