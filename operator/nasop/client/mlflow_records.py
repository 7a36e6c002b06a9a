"""A run and its trials in MLflow's terms: parameters, tags, metrics and a status."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from nasop.engine.state import TrialState, best_result
from nasop.engine.util import printable
from nasop.protocol import Metrics
from nasop.results import FINAL_PHASES, StoredRun, leaves

ID_TAG, TRIAL_TAG = "nasop.id", "nasop.trial"
_AS_TAGS = (
    *("state", "stage", "seed", "attempts", "step", "retryOf", "outsideSpace", "code"),
    *("checkpoint", "log", "cause", "message"),
)
# Limits of MLflow's servers.
_MAX_NAME, _MAX_TEXT = 250, 5000
_STATUSES = {
    "Running": "RUNNING",
    "Stopping": "RUNNING",
    "Succeeded": "FINISHED",
    "Failed": "FAILED",
    "Pruned": "KILLED",
    "Stopped": "KILLED",
}


@dataclass(frozen=True)
class Record:
    """What one of MLflow's runs should hold, but for its curves."""

    name: str
    status: str
    started: float
    ended: float | None
    params: dict[str, str]
    tags: dict[str, str]
    metrics: dict[str, float]


class Point(NamedTuple):
    metric: str
    value: float
    time: float
    step: int


def search_record(run: StoredRun) -> Record:
    state, status, best = run.state, run.status(), best_result(run.state)
    spec = state.manifest
    first = [span.started for trial in state.trials for span in trial.spans[:1]]
    tags = {
        # It follows a store that moves, and differs for a run that was removed and made again.
        ID_TAG: hashlib.sha256(run.journal.oldest()).hexdigest()[:32],
        "nasop.namespace": run.namespace,
        "nasop.experiment": run.name,
        "nasop.run": spec.run,
        "nasop.storage": run.store.url,
        "nasop.state": status.phase,
        "nasop.message": status.message,
        "nasop.algorithm": spec.search.algorithm,
        "nasop.objectives": ", ".join(f"{o.direction} {o.metric}" for o in spec.objectives),
        "nasop.best": best and best.trial.number,
    }
    is_over = status.phase in FINAL_PHASES
    return Record(
        name=f"{run.name}/{spec.run}",
        status=_STATUSES.get(status.phase, "SCHEDULED"),
        started=min([state.applied, *first]),
        ended=max(state.progressed, state.busy_until) if is_over else None,
        params={},  # which MLflow never lets change, while a search's settings may
        tags=_texts(tags),
        metrics=_numbers("best.", best.metrics if best else {}),
    )


def trial_records(run: StoredRun) -> Iterator[tuple[TrialState, Record]]:
    """Of those that have begun."""
    spans = run.spans()
    for trial in run.state.trials:
        if (own := spans[trial.number]) or trial.outcome:
            yield trial, _trial_record(run, trial, own[0].started if own else trial.ended)


def _trial_record(run: StoredRun, trial: TrialState, started: float) -> Record:
    described = run.describe(trial)
    values = described["decisions"] | dict(leaves(trial.parameters))
    values |= dict(leaves(trial.config.get("training") or {}, "training."))
    tags = {TRIAL_TAG: trial.number} | {f"nasop.{key}": described[key] for key in _AS_TAGS}
    return Record(
        name=_text(described["tag"])[:_MAX_NAME],
        status=_STATUSES.get(trial.state, "SCHEDULED"),
        started=started,
        ended=trial.ended if trial.outcome else None,
        params={_name(re.sub(r"\[(\d+)]", r".\1", path)): _text(v) for path, v in values.items()},
        tags=_texts(tags | {"nasop.reports": trial.steps_recorded}),
        # MLflow's tables show a curve's last step, which need not be the one that scores it.
        metrics=_numbers("scored.", trial.metrics)
        | _numbers("mean.", described["meanMetrics"] or {})
        | _numbers("test.", described["testMetrics"] or {}),
    )


def curves_of(run: StoredRun, trial: TrialState) -> Iterator[Point]:
    for row in run.rows(trial):
        for metric, value in _numbers("", row.metrics).items():
            yield Point(metric, value, row.time, row.step)


def _numbers(prefix: str, metrics: Metrics) -> dict[str, float]:
    return {_name(prefix + name): value for name, value in metrics.items() if value is not None}


def _texts(tags: Mapping[str, Any]) -> dict[str, str]:
    return {name: "" if value is None else _text(value) for name, value in tags.items()}


def _text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return printable(text)[:_MAX_TEXT]


def _name(name: str) -> str:
    """One that MLflow accepts. If that is another, a hash keeps it apart from similar ones."""
    is_path = all(part not in ("", ".") and part[:2] != ".." for part in name.split("/"))
    if is_path and re.fullmatch(rf"[\w.\- /]{{1,{_MAX_NAME}}}", name):
        return name
    digest = hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:6]
    plain = re.sub(r"[^\w.\- ]", "_", name).lstrip(".")
    return f"{plain[: _MAX_NAME - 7]}-{digest}"
