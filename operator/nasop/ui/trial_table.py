"""One page of the table of trials."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from nasop.api.errors import SpecError
from nasop.api.units import format_duration
from nasop.engine.state import TrialState
from nasop.report.decisions import decisions_of, labels_of
from nasop.report.templates import number
from nasop.space.values import is_number
from nasop.ui.address import Address
from nasop.ui.snapshot import Snapshot

PAGE = 25
MAX_DECISIONS = 30
MAX_METRICS = 12
_MAX_CELL = 80


@dataclass(frozen=True)
class Column:
    name: str  # in the URL
    title: str
    read: Callable[[TrialState], Any]
    show: Callable[[Any], str] = number


def page_of(snapshot: Snapshot, numbers: Collection[int] | None, address: Address) -> Any:
    """As JSON for the table in the page. Raises SpecError."""
    columns = snapshot.remembered("columns", lambda: _columns(snapshot))
    sort = address.get("sort") or "rank"
    order = snapshot.remembered(("order", sort), lambda: _sorted(snapshot, columns, sort))
    shown = order if numbers is None else [trial for trial in order if trial.number in numbers]
    page = max(0, min((address.number("page") or 1) - 1, (len(shown) - 1) // PAGE))
    front = snapshot.remembered(
        "front", lambda: [r.trial.number for r in snapshot.run.pareto_front()]
    )
    leading = "best" if len(snapshot.run.state.spec.objectives) == 1 else "on the front"
    rows = [
        {
            "number": trial.number,
            "state": trial.state,
            "marks": [leading] * (trial.number in front) + snapshot.run.marks_of(trial),
            "cells": [_cell(column, trial) for column in columns],
        }
        for trial in shown[page * PAGE : (page + 1) * PAGE]
    ]
    return {
        "columns": [{"name": column.name, "title": number(column.title)} for column in columns],
        "rows": rows,
        "sort": sort,
        "page": page,
        "length": PAGE,
        "total": len(order),
        "selected": len(shown),
    }


def _columns(snapshot: Snapshot) -> list[Column]:
    run, state = snapshot.run, snapshot.run.state

    def metric(name: str) -> Column:
        return Column(f"metrics.{name}", name, lambda trial: trial.metrics.get(name))

    def decision(path: str, label: str) -> Column:
        return Column(f"decisions.{path}", label, lambda trial: decisions_of(trial).get(path))

    def mean(trial: TrialState) -> float | None:
        has_repeats = len(state.repeats[trial.config_number]) > 1
        return result.metrics[first] if has_repeats and (result := run.result_of(trial)) else None

    counts = Counter(path for trial in state.trials for path in decisions_of(trial))
    paths = [path for path, _ in counts.most_common(MAX_DECISIONS)]
    sizes = state.trials[-1].size if state.trials else {}
    metrics = [*map(metric, dict.fromkeys([*snapshot.metrics, *sizes]))][:MAX_METRICS]
    objectives = len(state.spec.objectives)
    first = state.spec.objectives[0].metric
    averaged = "folds" if state.spec.folds > 1 else "seeds"
    means = [Column(f"meanMetrics.{first}", f"Mean of {averaged}", mean)]
    means *= any(len(trials) > 1 for trials in state.repeats)
    columns = [
        Column("number", "Trial", lambda trial: trial.number, str),
        Column("rank", "Rank", lambda trial: snapshot.ranks.get(trial.number)),
        Column("state", "State", lambda trial: trial.cause or trial.state),
        *metrics[:objectives],
        *means,
        *map(decision, paths, labels_of(paths)),
        *metrics[objectives:],
        Column("step", "Step", lambda trial: trial.latest and trial.latest.number),
        Column("seconds", "Time", lambda trial: trial.seconds or None, _duration),
    ]
    if state.gpu_seconds:
        columns.append(Column("gpuSeconds", "GPU time", lambda t: t.gpu_seconds or None, _duration))
    if len({trial.code for trial in state.trials} - {None}) > 1:
        columns.append(Column("code", "Code", lambda trial: trial.code))
    return columns


def _sorted(snapshot: Snapshot, columns: list[Column], sort: str) -> list[TrialState]:
    """Trials that lack the column come last, the newest first."""
    trials, name = snapshot.run.state.trials, sort.removeprefix("-")
    column = next((each for each in columns if each.name == name), None)
    if column is None:
        raise SpecError("sort", f'the table has no column "{name}"')
    values = [column.read(trial) for trial in trials]
    known = [trial for trial in trials if values[trial.number] is not None]
    is_numeric = all(is_number(values[trial.number]) for trial in known)
    keys = values if is_numeric else [*map(number, values)]
    known.sort(key=lambda trial: keys[trial.number], reverse=sort.startswith("-"))
    return known + [trial for trial in reversed(trials) if values[trial.number] is None]


def _cell(column: Column, trial: TrialState) -> str:
    text = "" if (value := column.read(trial)) is None else column.show(value)
    return text if len(text) <= _MAX_CELL else f"{text[: _MAX_CELL - 1]}…"


def _duration(seconds: float) -> str:
    return format_duration(round(seconds)) if seconds >= 10 else f"{seconds:.1f}s"
