"""Gathers what the template shows."""

import base64
import hashlib
import json
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice

from nasop.api.status import Status
from nasop.engine.state import TrialState
from nasop.protocol import Metrics
from nasop.report import charts, templates
from nasop.report.charts import Chart
from nasop.report.data import ChartData
from nasop.report.drawing import network_of
from nasop.report.figures import Figure
from nasop.report.findings import Findings
from nasop.report.redaction import without_variables
from nasop.results import Importance, StoredRun, tag_of

LEADERS = 10
SLICES = 6


def render(run: StoredRun, status: Status) -> str:
    state, data, findings = run.state, ChartData(run), Findings.of(run)
    scripts = [templates.plotly_script().read_text(encoding="utf-8"), _own("plot.js", "page.js")]
    return (
        templates.environment()
        .get_template("page.html")
        .render(
            path=run.store.url.split("/")[-3:],
            written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
            spec=state.manifest,
            status=status,
            advice=findings.advice,
            leaders=list(islice(_leaders(data), LEADERS)),
            figures=figures_of(data, findings.importance),
            network=network_of(state, data.ranked[0]) if data.ranked else None,
            failures=[
                (cause, [state.trials[n] for n in found]) for cause, found in state.failures.items()
            ],
            manifest=json.dumps(
                without_variables(state.manifest.to_json()), indent=2, ensure_ascii=False
            ),
            versions=run.versions(),
            style=_own("theme.css", "page.css"),
            scripts=scripts,
            digests=" ".join(f"'sha256-{_digest(script)}'" for script in scripts),
        )
    )


def figures_of(data: ChartData, importance: Importance) -> dict[str, Figure]:
    """By the id of each one's place in the page."""
    paths = charts.by_importance(data, importance.shares)
    scores = {"progress": Chart("progress"), "curves": Chart("curves")}
    others = {f"front-{index}": each for index, each in enumerate(charts.fronts(data))}
    others |= {"parallel": Chart("parallel", decisions=paths), "timeline": Chart("timeline")}
    for index, path in enumerate(paths[:SLICES]):
        others[f"slice-{index}"] = Chart("slice", decisions=(path,))
    if len(paths) > 1:
        others["contour"] = Chart("contour", decisions=paths[:2])
    return {
        **{name: charts.draw(data, chart) for name, chart in scores.items()},
        "importance": charts.importance_chart(importance),
        **{name: charts.draw(data, chart) for name, chart in others.items()},
    }


def _leaders(data: ChartData) -> Iterator[tuple[TrialState, Metrics, str, list[str]]]:
    """The best trial of each config, with the config's scores, and the trial's tag and marks."""
    for trial in data.ranked:
        if (result := data.run.result_of(trial)) and result.trial is trial:
            yield trial, result.metrics, tag_of(trial), data.run.marks_of(trial)


def _own(*names: str) -> str:
    return "\n".join((templates.FOLDER / name).read_text(encoding="utf-8") for name in names)


def _digest(script: str) -> str:
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
