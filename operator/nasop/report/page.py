"""Gathers what the template shows."""

import base64
import hashlib
import json
import math
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any

import jinja2
import numpy as np

from nasop.api.status import Status
from nasop.engine.runtime import trial_tag
from nasop.engine.state import State, TrialState, loss, rank, read_versions, result_of
from nasop.engine.util import printable
from nasop.network import graph_for
from nasop.protocol import Metrics
from nasop.report import decisions, drawing, scores, space
from nasop.report.figures import Figure
from nasop.report.timeline import spans_of, timeline
from nasop.store import Store

LEADERS = 10


def render(store: Store, state: State, status: Status) -> str:
    """`store` is the run's own folder."""
    ranked = ranked_trials(state)
    scripts = [_asset("plotly", "package_data/plotly.min.js"), _asset(__package__, "page.js")]
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"number": _number, "text": printable}
    return environment.from_string(_asset(__package__, "page.html")).render(
        path=store.url.split("/")[-3:],
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
        spec=state.manifest,
        status=status,
        leaders=_leaders(state, ranked),
        figures=figures_of(state, ranked),
        network=_network(state, ranked[0]) if ranked else None,
        box=(drawing.WIDTH, drawing.HEIGHT),
        failures=[
            (cause, [state.trials[n] for n in found]) for cause, found in state.failures.items()
        ],
        manifest=json.dumps(
            _without_variables(state.manifest.to_json()), indent=2, ensure_ascii=False
        ),
        versions=read_versions(store),
        limits={
            "dots": scores.MAX_DOTS,
            "curves": scores.MAX_CURVES,
            "lines": space.MAX_LINES,
            "least": decisions.LEAST_TRIALS,
        },
        style=_asset(__package__, "page.css"),
        scripts=scripts,
        digests=" ".join(f"'sha256-{_digest(script)}'" for script in scripts),
    )


def ranked_trials(state: State) -> list[TrialState]:
    """Those that could be the best, which comes first."""
    ranks = sorted((rank(state, trial), trial.number) for trial in state.trials)
    return [state.trials[number] for order, number in ranks if order[0] != math.inf]


def figures_of(state: State, ranked: Sequence[TrialState]) -> dict[str, Figure]:
    """Those for which there is anything to draw."""
    spans, found = spans_of(state), {}
    if any(spans.values()):
        found["timeline"] = timeline(state, spans)
    if any(trial.curve for trial in state.trials):
        found["progress"] = scores.progress(state, spans)
        found["curves"] = scores.curves(state, ranked)
        found |= {f"front-{index}": each for index, each in enumerate(scores.fronts(state))}
    if columns := decisions.columns_of(ranked):
        objective = state.spec.objectives[0]
        values = [trial.metrics[objective.metric] or 0 for trial in ranked]
        if len(ranked) >= decisions.LEAST_TRIALS:
            losses = np.array([loss(objective, value) for value in values], float)
            shares = decisions.importances(columns, losses)
            found["importance"] = space.bars(columns, shares)
            columns = [columns[index] for index in np.argsort(-shares, kind="stable")]
        found["parallel"] = space.parallel(
            ranked, columns, decisions.column(objective.metric, values)
        )
    return {name: figure for name, figure in found.items() if figure["data"]}


def _leaders(state: State, ranked: Sequence[TrialState]) -> list[tuple[TrialState, Metrics, str]]:
    """The best trial of each leading config, with the config's scores and the trial's tag."""
    configs = list(dict.fromkeys(map(state.config_of, ranked)))[:LEADERS]
    results = filter(None, (result_of(state, config) for config in configs))
    return [(r.trial, r.metrics, trial_tag(r.trial.number, r.trial.decisions)) for r in results]


def _network(state: State, best: TrialState) -> drawing.Drawing | None:
    model = best.config.get("model") or {}
    if not (state.spec.model and state.data) or model.get("factory"):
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
