"""Trials as people read them. Users' text is never taken for markup."""

import textwrap
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.console import Console
from rich.table import Table
from rich.text import Text

from nasop.api.units import format_duration
from nasop.client.display.formatting import (
    as_size,
    as_text,
    network,
    pairs,
    parameter_pairs,
    summarize_configs,
)
from nasop.client.source import Listed
from nasop.engine.state import TrialState
from nasop.engine.status import confirmation_status
from nasop.results import StoredRun

if TYPE_CHECKING:
    from nasop.client.old_runs.survey import Surveyed

_COLOURS = {"Running": "cyan", "Succeeded": "green", "Pruned": "yellow", "Failed": "red"}
_LABEL_WIDTH = 12
_MAX_HEADER = 24
_MAX_STYLED_ROWS = 200  # rich takes a millisecond for each


def console() -> Console:
    found = Console(markup=False, emoji=False, highlight=False, force_jupyter=False)
    if not found.is_terminal:
        found.width = 10_000  # a pipe gets whole lines
    return found


def trial_table(run: StoredRun, trials: Sequence[TrialState], now: float | None = None) -> Table:
    """With `now`, the times include the attempts that are under way."""
    (_, _, *numeric, _), *rows = _trial_rows(run, trials, now)
    table = Table(box=None, pad_edge=False, header_style="dim", expand=True)
    table.add_column("TRIAL", no_wrap=True)
    table.add_column("STATE", no_wrap=True, min_width=len("Succeeded"))
    for header in numeric:
        table.add_column(Text(header), justify="right", no_wrap=True, max_width=_MAX_HEADER)
    table.add_column("CONFIG", no_wrap=True, ratio=1)
    for trial, (number, word, *others) in zip(trials, rows, strict=True):
        cells = Text(number), Text(word, _COLOURS.get(trial.state, "dim")), *map(Text, others)
        table.add_row(*cells, style="bold" if number.endswith("*") else None)
    return table


def print_trials(run: StoredRun, trials: Sequence[TrialState]) -> None:
    if len(trials) <= _MAX_STYLED_ROWS and (out := console()).is_terminal:
        out.print(trial_table(run, trials))
    else:
        rows = _trial_rows(run, trials)
        _print_plain(rows, numeric=range(2, len(rows[0]) - 1))


def print_experiments(experiments: Sequence[Listed], everywhere: bool) -> None:
    rows = [["NAMESPACE", "NAME", "RUN", "PHASE", "TRIALS", "RUNNING", "FAILED", "BEST"]]
    rows[0] += ["GPU HOURS", "TIME", "REASON"]
    for namespace, name, run, status in experiments:
        counts, spent = status.trials, status.spent
        row = [namespace, name, run, status.phase, counts.total, counts.running, counts.failed]
        row.append(_score(status.best.score if status.best else None))
        row += [f"{spent.gpu_hours:.2f}", spent.duration] if spent else ["", ""]
        rows.append([as_text(cell) for cell in (*row, status.reason)])
    first = 0 if everywhere else 1
    _print_plain([row[first:] for row in rows], numeric=range(4 - first, 10 - first))


def print_sizes(runs: "Sequence[Surveyed]", everywhere: bool) -> None:
    rows = [["NAMESPACE", "NAME", "RUN", "PHASE", "SIZE", "CHECKPOINTS", "LAST ACTIVE", "IN USE"]]
    for run in runs:
        day = time.strftime("%Y-%m-%d", time.localtime(run.last_active)) if run.last_active else ""
        row = [run.namespace, run.name, run.run, run.phase, as_size(run.size)]
        rows.append([*map(as_text, [*row, as_size(run.weights.total()), day, run.in_use or ""])])
    first = 0 if everywhere else 1
    _print_plain([row[first:] for row in rows], numeric=range(4 - first, 6 - first))


def _trial_rows(
    run: StoredRun, trials: Sequence[TrialState], now: float | None = None
) -> list[list[str]]:
    """The header is the first."""
    metrics = [objective.metric for objective in run.state.spec.objectives]
    best = {result.trial.number for result in run.pareto_front()}
    rows = [["TRIAL", "STATE", "STEP", *map(as_text, metrics), "TIME", "CONFIG"]]
    for trial, config in zip(
        trials, summarize_configs([trial.config for trial in trials]), strict=True
    ):
        seconds = trial.seconds + (now - trial.attempt.started if now and trial.attempt else 0)
        rows.append(
            [
                f"{trial.number}{' *' if trial.number in best else ''}",
                trial.cause or trial.state,
                str(trial.latest.number) if trial.latest else "",
                *(_score(trial.metrics.get(metric)) for metric in metrics),
                format_duration(round(seconds)) if trial.attempts else "",
                " ".join([*(f"[{as_text(mark)}]" for mark in _marks(run, trial)), config]),
            ]
        )
    return rows


def _marks(run: StoredRun, trial: TrialState) -> list[str]:
    has_versions = len(run.state.code_versions) > 1
    return run.marks_of(trial) + ([trial.code] if trial.code and has_versions else [])


def _print_plain(rows: list[list[str]], numeric: range) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = (
        "  ".join(
            cell.rjust(width) if index in numeric else cell.ljust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )
    print("\n".join(lines))


def print_best(run: StoredRun) -> None:
    """Raises NotFound."""
    trial, confirmed = run.describe(best := run.trial(None)), confirmation_status(run.state)
    remarks = ", ".join(map(as_text, [trial["state"], *_marks(run, best)]))
    averaged = "Folds" if run.state.spec.folds > 1 else "Seeds"
    rows = {
        "Best trial": f"{trial['number']} ({remarks}), at step {trial['step']}",
        "Metrics": pairs(trial["metrics"]),
        f"{averaged}' mean": pairs(trial["meanMetrics"] or {}),
        "Confirm": as_text(confirmed.message) if confirmed else "",
        "Test set": pairs(trial["testMetrics"] or {}),
        "Parameters": parameter_pairs(trial["parameters"]),
        "Training": pairs(trial["config"].get("training") or {}),
        "Network": network(trial["config"]),
        "Checkpoint": as_text(trial["checkpoint"] or ""),
        "Note": trial["checkpointNote"] or "",
    }
    out = console()
    for label, text in rows.items():
        width = max(20, out.width - _LABEL_WIDTH)
        lines = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
        if label == "Checkpoint" and text:
            lines = [text]  # in one piece, to be copied
        for index, line in enumerate(lines):
            margin = ("" if index else label).ljust(_LABEL_WIDTH)
            out.print(Text.assemble((margin, "bold"), line), soft_wrap=True)


def _score(value: float | None) -> str:
    """Equally many decimals, so that a column of scores lines up."""
    if value is None:
        return ""
    return (
        f"{value:.4f}"
        if isinstance(value, float) and 0.01 <= abs(value) < 1e6
        else as_text(value, 4)
    )
