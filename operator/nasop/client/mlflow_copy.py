"""Copies a run to MLflow: one of its runs for the search, and one below that for each trial.

MLflow itself is asked what it has, so a copy may be cut short, repeated, or made from elsewhere.
"""

import os
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from rich.console import Console
from rich.progress import track

from nasop.client.mlflow_records import (
    ID_TAG,
    TRIAL_TAG,
    Point,
    Record,
    curves_of,
    search_record,
    trial_records,
)
from nasop.engine.state import TrialState
from nasop.results import StoredRun

# MLflow's client takes these from the environment alone, where a user's own values win.
_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # With its own, a wrong address takes four minutes to fail.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "3",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
}
_PARENT_TAG = "mlflow.parentRunId"
_IDENTITY = {ID_TAG, TRIAL_TAG, _PARENT_TAG}
_THREADS = 4

Change = Literal["new", "updated", "unchanged", "deleted"]


class CopyError(Exception):
    """MLflow could not be reached, or has refused something."""


@dataclass(frozen=True)
class Copied:
    trials: Counter[Change]
    url: str | None  # of the search's page, if the URI is a server's


def copy_to_mlflow(run: StoredRun, uri: str, experiment: str) -> Copied:
    """Raises CopyError."""
    shown = _without_password(uri)
    if not re.match(r"databricks\b|[\w+.-]+:/", uri):
        raise CopyError(f'"{shown}" is no tracking URI, such as http://localhost:5000')
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    from mlflow import MlflowClient
    from mlflow.exceptions import MlflowException

    try:
        client = MlflowClient(uri)
    except Exception as error:  # for a database's URI, whatever its driver raises
        raise _failure(shown, error) from None
    try:
        target = _Experiment(client, experiment)
        parent, trials = _copy(run, target)
    except MlflowException as error:
        raise _failure(shown, error) from None
    page = f"{shown.rstrip('/')}/#/experiments/{target.id}/runs/{parent}"
    return Copied(trials, page if re.match("https?:", uri) else None)


def _copy(run: StoredRun, target: "_Experiment") -> tuple[str, Counter[Change]]:
    search = search_record(run)
    earlier = next(target.runs_with(ID_TAG, search.tags[ID_TAG]), None)
    parent = earlier or target.create(search)
    parent_id = parent.info.run_id
    children = target.runs_with(_PARENT_TAG, parent_id, also_deleted=True)
    known = {child.data.tags.get(TRIAL_TAG): child for child in children}

    def copy_trial(pair: tuple[TrialState, Record]) -> Change:
        trial, record = pair
        found = known.get(str(trial.number))
        if found and found.info.lifecycle_stage == "deleted":
            return "deleted"
        record = replace(record, tags=record.tags | {_PARENT_TAG: parent_id})
        curves = partial(curves_of, run, trial)
        has_changed = target.update(found or target.create(record), record, curves)
        return "new" if not found else "updated" if has_changed else "unchanged"

    records, threads = list(trial_records(run)), ThreadPoolExecutor(_THREADS)
    screen = Console(stderr=True)
    bar = partial(track, console=screen, transient=True, disable=not screen.is_terminal)
    try:
        changes = Counter(bar(threads.map(copy_trial, records), "Copying", len(records)))
    finally:
        threads.shutdown(cancel_futures=True)
    target.update(parent, search)
    return parent_id, changes


class _Experiment:
    """One of MLflow's, which is made if need be."""

    def __init__(self, client: Any, name: str) -> None:
        self._client = client
        found = client.get_experiment_by_name(name)
        if found and found.lifecycle_stage == "deleted":
            advice = "restore it, or name another with --experiment"
            raise CopyError(f'MLflow\'s experiment "{name}" has been deleted; {advice}')
        self.id = found.experiment_id if found else client.create_experiment(name)

    def runs_with(self, tag: str, value: str, also_deleted: bool = False) -> Iterator[Any]:
        from mlflow.entities import ViewType

        view, token = ViewType.ALL if also_deleted else ViewType.ACTIVE_ONLY, None
        while True:
            condition = f"tags.`{tag}` = '{value}'"
            page = self._client.search_runs([self.id], condition, view, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def create(self, record: Record) -> Any:
        """With just the tags that find it again. The others say that the rest is there."""
        tags = {key: record.tags[key] for key in record.tags.keys() & _IDENTITY}
        return self._client.create_run(self.id, _millis(record.started), tags, record.name)

    def update(
        self, run: Any, record: Record, curves: Callable[[], Iterable[Point]] = tuple
    ) -> bool:
        """Sends what differs, and says whether anything did."""
        from mlflow.entities import Metric, Param, RunTag

        client, run_id, has = self._client, run.info.run_id, run.data
        tags = [RunTag(k, v) for k, v in record.tags.items() if has.tags.get(k, "") != v]
        params = [Param(k, v) for k, v in record.params.items() if k not in has.params]
        scores = {k: v for k, v in record.metrics.items() if has.metrics.get(k) != v}
        points = [Point(key, value, time.time(), 0) for key, value in scores.items()]
        if tags:  # they count the trial's reports
            points += self._missing(run, curves())
        if points or params:
            metrics = [Metric(p.metric, p.value, _millis(p.time), p.step) for p in points]
            client.log_batch(run_id, metrics, params, synchronous=True)
        if tags:
            client.log_batch(run_id, tags=tags, synchronous=True)
        ended = None if record.ended is None else _millis(record.ended)
        if record.status == run.info.status and ended in (None, run.info.end_time):
            return bool(tags or points or params)
        if ended is None:
            client.update_run(run_id, record.status)
        else:
            client.set_terminated(run_id, record.status, ended)
        return True

    def _missing(self, run: Any, points: Iterable[Point]) -> list[Point]:
        """MLflow would keep a second value for a step beside the first."""
        points = list(points)
        begun = {point.metric for point in points} & run.data.metrics.keys()
        histories = (self._client.get_metric_history(run.info.run_id, name) for name in begun)
        known = {(each.key, each.step) for history in histories for each in history}
        return [point for point in points if (point.metric, point.step) not in known]


def _millis(seconds: float) -> int:
    return round(seconds * 1000)


def _failure(uri: str, error: Exception) -> CopyError:
    return CopyError(f"could not copy to MLflow at {uri}: {_without_password(_cause(error))}")


def _cause(error: BaseException) -> str:
    """A failure to connect lies under several layers of retries."""
    inner: BaseException | None = error
    while inner:
        if isinstance(inner, OSError) and inner.strerror:
            return str(inner.strerror)
        inner = inner.__cause__ or inner.__context__
    return " ".join(str(error).split())[:500]


def _without_password(text: str) -> str:
    return re.sub(r"(?<=://)[^/\s]*@", "", text)
