"""What the pages about a whole run show."""

import json
from typing import Any

from nasop.api.errors import SpecError
from nasop.client.yaml_files import to_yaml
from nasop.report import charts
from nasop.report.charts import Chart
from nasop.report.redaction import without_variables
from nasop.space import Decision
from nasop.space.nodes import COPY
from nasop.ui import selection, trial_table
from nasop.ui.address import Address
from nasop.ui.live_run import LiveRun
from nasop.ui.origin import UNREADABLE
from nasop.ui.snapshot import Snapshot

Values = dict[str, Any]  # for a template

TABS = {
    "": "Overview",
    "curves": "Curves",
    "decisions": "Decisions",
    "timeline": "Timeline",
    "details": "Details",
}
MAX_SLICES = 12


def common(live: LiveRun, snapshot: Snapshot | None) -> Values:
    """What the head of every page about the run needs."""
    return {
        "key": live.key,
        "live": live,
        "status": live.status,
        "spec": snapshot and snapshot.run.state.manifest,
        "version": snapshot and snapshot.version,
        "fields": _fields(snapshot) if snapshot else {},
    }


def run_page(live: LiveRun, tab: str, address: Address) -> tuple[str, Values]:
    live.refresh()
    try:
        shares = live.findings(may_be_stale=True).importance.shares if tab == "decisions" else {}
        with live.reading() as snapshot:
            values = common(live, snapshot) | _selection(snapshot, address)
            values |= {"tab": tab, "tabs": TABS, **_tab(snapshot, tab, address, shares)}
            return "run.html", values
    except UNREADABLE:
        if live.origin.store is not None or live.status is None or not live.is_current:
            raise
        return "unread.html", common(live, None)  # a cluster still has its status, and can stop it


def _selection(snapshot: Snapshot, address: Address) -> Values:
    """A mistake in the address is shown beside the filter, and selects all."""
    try:
        numbers = selection.selected(snapshot, address)
        table = trial_table.page_of(snapshot, numbers, address)
    except SpecError as error:
        table = trial_table.page_of(snapshot, None, address.only())
        return {"table": table, "mistake": str(error), "chosen": address.only()}
    return {"table": table, "mistake": "", "chosen": address.only(*selection.PARAMETERS)}


def _tab(snapshot: Snapshot, tab: str, address: Address, shares: dict[str, float]) -> Values:
    run, data = snapshot.run, snapshot.charts
    match tab:
        case "":
            return {"fronts": charts.fronts(data)}
        case "curves":
            metrics = {name: name for name in snapshot.metrics}
            return {"metrics": metrics, "metric": address.get("metric") or data.objective}
        case "decisions":
            paths = charts.by_importance(data, shares)
            across = address.get("x") or next(iter(paths), "")
            up = address.get("y") or next((path for path in paths if path != across), "")
            return {
                "labels": {path: data.columns[path].label for path in paths},
                "slices": [Chart("slice", decisions=(path,)) for path in paths[:MAX_SLICES]],
                "parallel": Chart("parallel", decisions=paths[:MAX_SLICES]),
                "contour": Chart("contour", decisions=(across, up)),
            }
        case "details":
            return {
                "manifest": to_yaml(without_variables(run.state.manifest.to_json())),
                "versions": snapshot.remembered("versions", run.versions),
                "runs": run.root.folders(f"{run.namespace}/{run.name}"),
            }
    return {}


def _fields(snapshot: Snapshot) -> dict[str, str]:
    """Of the form that adds a point: each decision's path, and what it may be."""
    declared = snapshot.charts.space.declared
    return {each.path: _domain(each) for each in declared if COPY not in each.path}


def _domain(decision: Decision) -> str:
    if decision.kind == "choice":
        return ", ".join(map(as_typed, decision.options[:12]))
    return "a number" if decision.kind == "normal" else f"{decision.low:g} to {decision.high:g}"


def as_typed(value: Any) -> str:
    """As `nasop add` reads it back."""
    return value if isinstance(value, str) else json.dumps(value)
