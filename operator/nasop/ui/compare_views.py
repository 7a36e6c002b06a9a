"""What the page that compares two trials or two runs shows."""

from nasop.client.comparison import Side, compare
from nasop.engine.state import TrialState
from nasop.report.figures import Figure
from nasop.report.overlays import best_so_far, curves_of, overlaid
from nasop.ui.address import Address
from nasop.ui.catalog import Catalog
from nasop.ui.live_run import LiveRun
from nasop.ui.origin import UNREADABLE, RunKey
from nasop.ui.run_views import Values
from nasop.ui.snapshot import Snapshot
from nasop.ui.trial_views import MAX_CURVES, metrics_of

SIDES = "a", "b"


def compare_page(catalog: Catalog, address: Address) -> tuple[str, Values]:
    given = [address.get(side) for side in SIDES if address.get(side)]
    choices = dict.fromkeys([*(str(RunKey(*each[:3])) for each in catalog.listed()), *given])
    values: Values = {"choices": list(choices), "sides": [], "mistake": ""}
    if len(given) < len(SIDES):
        return "compare.html", values
    sides, links, metrics, versions = [], [], [], []
    try:
        for side in SIDES:
            live = _run(catalog, address, side)
            live.refresh()
            with live.reading() as snapshot:
                assert live.status
                versions.append(snapshot.version)
                if trial := _trial(snapshot, address, side):
                    sides.append(Side.of_trial(snapshot.run, trial))
                    links.append(f"{live.key.url}/trials/{trial.number}")
                    metrics += metrics_of(snapshot, trial)
                else:
                    sides.append(Side.of_run(snapshot.run, live.status))
                    links.append(live.key.url)
                    metrics.append(snapshot.charts.objective)
    except UNREADABLE as error:
        return "compare.html", values | {"mistake": str(error)}
    return "compare.html", values | {
        "sides": list(zip(sides, links, strict=True)),
        "rows": compare(*sides),
        "metrics": list(dict.fromkeys(metrics))[:MAX_CURVES],
        "version": max(versions),
    }


def compare_chart(catalog: Catalog, address: Address) -> Figure:
    """Two trials' curves of a metric, or how the best score of two runs has risen."""
    metric, rows, best_scores = address.get("metric"), {}, {}
    for side in SIDES:
        live = _run(catalog, address, side)
        with live.reading() as snapshot:
            label = f"{side.upper()}: {live.key.name}/{live.key.run}"
            if trial := _trial(snapshot, address, side):
                rows[f"{label}:{trial.number}"] = snapshot.run.rows(trial)
            else:
                is_its_own = snapshot.charts.objective == metric
                best_scores[label] = best_so_far(snapshot.charts) if is_its_own else []
    if rows:
        return curves_of(rows, metric)
    return overlaid(best_scores, "Trial", metric, shape="hv") | {"title": f"Best {metric} so far"}


def _run(catalog: Catalog, address: Address, side: str) -> LiveRun:
    return catalog.run(RunKey.parse(address.get(side)))


def _trial(snapshot: Snapshot, address: Address, side: str) -> TrialState | None:
    """Beside a trial, a run stands for its best."""
    if not any(address.get(f"trial-{each}") for each in SIDES):
        return None
    return snapshot.run.trial(address.number(f"trial-{side}"))
