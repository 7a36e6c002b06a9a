"""What the page about one trial shows."""

import json
import re
import shlex
from datetime import UTC, datetime

from nasop.api.units import format_duration
from nasop.engine.state import TrialState
from nasop.engine.suggest import why_no_retry
from nasop.report.drawing import network_of
from nasop.report.figures import Figure
from nasop.report.overlays import curves_of
from nasop.results import StoredRun
from nasop.ui.address import Address
from nasop.ui.live_run import LiveRun
from nasop.ui.reproduction import command_line
from nasop.ui.run_views import Values, as_typed, common
from nasop.ui.snapshot import Snapshot

MAX_CURVES = 12


def trial_page(live: LiveRun, number: int, address: Address) -> tuple[str, Values]:
    live.refresh()
    with live.reading() as snapshot:
        run = snapshot.run
        trial = run.trial(number)
        described, options = run.describe(trial), live.origin.options(live.key)
        name, best = live.key.name, snapshot.charts.ranked[:1]
        return "trial.html", common(live, snapshot) | {
            "trial": described,
            "marks": snapshot.run.marks_of(trial),
            "rank": snapshot.ranks.get(number),
            "ranked": len(snapshot.ranks),
            "count": len(run.state.trials),
            "best": best[0].number if best else None,
            "has_ended": trial.outcome is not None,
            "can_retry": not why_no_retry(run.state, number),
            "retried_by": trial.retried_by,
            "steps": trial.steps_recorded,
            "metrics": metrics_of(snapshot, trial),
            "typed": {path: as_typed(value) for path, value in described["decisions"].items()},
            "config": json.dumps(trial.config, indent=2, ensure_ascii=False),
            "network": network_of(run.state, trial),
            "attempts": _attempts(run, trial),
            "attempt": address.number("attempt") or trial.attempts,
            "download": shlex.join(["nasop", "checkpoint", name, str(number), *options]),
            "was_swept": trial.was_swept,
            "train": shlex.join(["nasop", "train", name, "--trial", str(number), *options]),
            "command_line": command_line(run.state.spec, trial),
        }


def metrics_of(snapshot: Snapshot, trial: TrialState) -> list[str]:
    """Those of which there are curves, the objectives first. Its size does not change."""
    if trial.latest is None:
        return []
    names = dict.fromkeys([*snapshot.metrics, *trial.latest.metrics])
    return [name for name in names if name not in trial.size][:MAX_CURVES]


def trial_curve(live: LiveRun, number: int, metric: str) -> Figure:
    with live.reading() as snapshot:
        trial = snapshot.run.trial(number)
        rows = snapshot.remembered(("rows", number), lambda: snapshot.run.rows(trial))
    return curves_of({f"Trial {number}": rows}, metric)


def history(live: LiveRun, number: int) -> str:
    """The trial's lines in the search's log, which say why each attempt ended."""
    with live.reading() as snapshot:
        log = snapshot.run.search_log().decode(errors="replace")
    return "".join(re.findall(rf"^\S+ Trial {number} .*\n(?:    .*\n)*", log, re.MULTILINE))


def _attempts(run: StoredRun, trial: TrialState) -> list[Values]:
    return [
        {
            "worker": span.worker,
            "started": f"{datetime.fromtimestamp(span.started, UTC):%Y-%m-%d %H:%M:%S} UTC",
            "duration": format_duration(span.ended - span.started),
            "is_open": index == len(trial.spans),
        }
        for index, span in enumerate(run.spans()[trial.number] if trial.attempt else trial.spans)
    ]
