"""Gathers what the template shows."""

import base64
import hashlib
import json
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.resources import files
from itertools import islice
from typing import Any

import jinja2
import numpy as np

from nasop.api.status import Status
from nasop.engine.state import State, TrialState, loss
from nasop.engine.util import printable
from nasop.network import graph_for
from nasop.protocol import Metrics
from nasop.report import decisions, drawing, scores, space
from nasop.report.figures import Figure
from nasop.report.timeline import timeline
from nasop.results import StoredRun, tag_of
from nasop.space.choices import is_module

LEADERS = 10


def render(run: StoredRun, status: Status) -> str:
    state, ranked = run.state, run.ranked()
    scripts = [_asset("plotly", "package_data/plotly.min.js"), _asset(__package__, "page.js")]
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"number": _number, "text": printable}
    return environment.from_string(_asset(__package__, "page.html")).render(
        path=run.store.url.split("/")[-3:],
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        spec=state.manifest,
        status=status,
        leaders=_leaders(run, ranked),
        figures=figures_of(run, ranked),
        network=_network(state, ranked[0]) if ranked else None,
        box=(drawing.WIDTH, drawing.HEIGHT),
        failures=[
            (cause, [state.trials[n] for n in found]) for cause, found in state.failures.items()
        ],
        manifest=json.dumps(
            _without_variables(state.manifest.to_json()), indent=2, ensure_ascii=False
        ),
        versions=run.versions(),
        limits={
            "dots": scores.MAX_DOTS,
            "curves": scores.MAX_CURVES,
            "lines": space.MAX_LINES,
            "least": decisions.MIN_TRIALS,
        },
        style=_asset(__package__, "page.css"),
        scripts=scripts,
        digests=" ".join(f"'sha256-{_digest(script)}'" for script in scripts),
    )


def figures_of(run: StoredRun, ranked: Sequence[TrialState]) -> dict[str, Figure]:
    """Those for which there is anything to draw."""
    state, spans, found = run.state, run.spans(), {}
    if any(spans.values()):
        found["timeline"] = timeline(run, spans)
    if any(trial.curve for trial in state.trials):
        results = run.results()
        found["progress"] = scores.progress(run, results, spans)
        found["curves"] = scores.curves(run, ranked)
        found |= {f"front-{i}": each for i, each in enumerate(scores.fronts(run, results))}
    if columns := decisions.columns_of(ranked):
        objective = state.spec.objectives[0]
        values = [trial.metrics[objective.metric] or 0 for trial in ranked]
        if len(ranked) >= decisions.MIN_TRIALS:
            losses = np.array([loss(objective, value) for value in values], float)
            shares = decisions.importances(columns, losses)
            found["importance"] = space.bars(columns, shares)
            columns = [columns[index] for index in np.argsort(-shares, kind="stable")]
        found["parallel"] = space.parallel(
            ranked, columns, decisions.column(objective.metric, values)
        )
    return {name: figure for name, figure in found.items() if figure["data"]}


def _leaders(run: StoredRun, ranked: Sequence[TrialState]) -> list[tuple[TrialState, Metrics, str]]:
    """The best trial of each leading config, with the config's scores and the trial's tag."""
    results = (r for trial in ranked if (r := run.result_of(trial)) and r.trial is trial)
    return [(r.trial, r.metrics, tag_of(r.trial)) for r in islice(results, LEADERS)]


def _network(state: State, best: TrialState) -> drawing.Drawing | None:
    model = best.config.get("model") or {}
    if not (state.spec.model and state.data) or is_module(model):
        return None
    return drawing.draw(graph_for(model, state.data))


def _without_variables(value: Any) -> Any:
    """The page is sent around, and people do put tokens into `env`."""
    if isinstance(value, list):
        return [_without_variables(item) for item in value]
    if not isinstance(value, dict):
        return value
    if isinstance(variables := value.get("env"), list):
        hidden = [
            v | {"value": "…"} if isinstance(v, dict) and "value" in v else v for v in variables
        ]
        value = value | {"env": hidden}
    return {key: _without_variables(item) for key, item in value.items()}


def _number(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e4 <= abs(value) < 1e15 else f"{value:.4g}"
    if isinstance(value, str) or value is None:
        return printable(value or "")
    return f"{value:,}" if type(value) is int else printable(json.dumps(value, ensure_ascii=False))


def _asset(package: str, name: str) -> str:
    return files(package).joinpath(name).read_text(encoding="utf-8")


def _digest(script: str) -> str:
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
