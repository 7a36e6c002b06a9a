"""What `nasop run` and `nasop watch` show: a live table on a terminal, and elsewhere lines."""

import time
from contextlib import suppress

from rich.console import Group
from rich.live import Live
from rich.text import Text

from nasop.api.status import Hardware, Status
from nasop.api.units import counted, format_duration, seconds
from nasop.cli.formatting import as_text
from nasop.cli.tables import console, print_best, print_trials, trial_table
from nasop.engine.state import State
from nasop.engine.status import describe_profile, describe_warm_start
from nasop.results import StoredRun

MAX_ROWS = 16
LINES_BESIDE_ROWS = 6  # the title, the header and a few notes
REDRAW_EVERY = 0.5
PRINT_EVERY, PRINT_PROFILE_EVERY = 30.0, 10.0


class Progress:
    def __init__(self, name: str) -> None:
        self._name = name
        self._console = console()
        self._is_live = self._console.is_terminal and not self._console.is_dumb_terminal
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._drawn = 0.0
        self._printed_trials: int | None = None
        self._printed_notes: list[str] = []
        self._printed_warnings: set[str] = set()

    def close(self) -> None:
        self._live.stop()

    def show(self, run: StoredRun, status: Status) -> None:
        if not self._is_live:
            with suppress(OSError):  # the log may be on the very disk that is full
                self._print_finished(run.state, status)
                self._print_progress(run.state, status)
                self._print_notes(status)
                self._print_warnings(status)
        elif time.monotonic() > self._drawn + REDRAW_EVERY:
            self._drawn = time.monotonic()
            warnings = [f"Warning: {warning}" for warning in status.warnings]
            notes = [Text(as_text(note), "yellow") for note in _notes(status) + warnings]
            self._live.start()
            self._live.update(Group(self._table(run, status), *notes), refresh=True)

    def finish(self, status: Status, found: StoredRun | None, resume_hint: str) -> None:
        self.close()
        if found and self._is_live:
            self._print_table(found, status)
        elif found:
            self._print_finished(found.state, status)
        self._print_warnings(status)
        self._print(_final_message(status, resume_hint))
        if found and status.front and status.front.size:
            self._print(f"The Pareto front has {counted(status.front.size, 'trial')}:")
            print_trials(found, [result.trial for result in found.pareto_front()])
        if found and (best := found.best()):
            print_best(best)
        if profile := status.hardware:
            self._print_profile(profile)

    def _print_profile(self, profile: Hardware) -> None:
        if (
            profile.cost_model
            and (described := describe_profile(profile)) not in self._printed_notes
        ):
            self._print(described)
        for each in profile.finalists or []:
            measured = f"{each.measured:.4g} ms, with a spread of {each.spread:.2g} ms"
            self._print(f"Trial {each.number} takes {measured}; {each.predicted:g} was predicted.")

    def _print_table(self, found: StoredRun, status: Status) -> None:
        if found.state.trials:
            self._console.print(self._table(found, status), "")
        for failure in status.failures if status.phase != "Failed" else []:
            self._print(f"{failure.trials} failed as {failure.cause}: {failure.message}")

    def _table(self, run: StoredRun, status: Status) -> Group:
        """The unfinished trials, and the leaders in the rows that are left."""
        state, rows = run.state, max(2, min(MAX_ROWS, self._console.height - LINES_BESIDE_ROWS))
        active = [state.trials[number] for number in sorted(state.active)][: rows // 2]
        finished = (state.trials[number] for number in state.finished)
        leaders = run.best_first(finished)[: rows - len(active)]
        title = Text.assemble(
            (self._name, "bold"), f"  {status.phase}  {_progress_line(state, status)}"
        )
        return Group(title, trial_table(run, active + leaders, time.time()))

    def _print_finished(self, state: State, status: Status) -> None:
        if self._printed_trials is None:
            self._printed_trials = 0
            self._print(f"{self._name}: results are kept in {status.storage}")
        metric = state.spec.objectives[0].metric
        for trial in (state.trials[number] for number in state.finished[self._printed_trials :]):
            if trial.worker is not None and status.phase in ("Pending", "Running"):
                break  # the last lines of its log are yet to come
            self._printed_trials += 1
            score = trial.metrics.get(metric)
            result = "" if score is None else f" {as_text(metric)}={as_text(score)}"
            why = f" {trial.cause}: {trial.message}" if trial.cause else ""
            self._print(f"Trial {trial.number} {trial.state}{result}{why}")

    def _print_progress(self, state: State, status: Status) -> None:
        every = PRINT_PROFILE_EVERY if status.reason == "Profiling" else PRINT_EVERY
        if time.monotonic() > self._drawn + every:
            self._drawn = time.monotonic()
            best = (
                status.best
                and f"  trial {status.best.number} leads with {as_text(status.best.score)}"
            )
            self._print(f"{status.phase}  {_progress_line(state, status)}{best or ''}")

    def _print_notes(self, status: Status) -> None:
        notes = _notes(status)
        for note in notes:
            if note not in self._printed_notes:
                self._print(note)
        self._printed_notes = notes

    def _print_warnings(self, status: Status) -> None:
        for warning in status.warnings:
            if warning not in self._printed_warnings:
                self._printed_warnings.add(warning)
                self._print(f"Warning: {warning}")

    def _print(self, text: str) -> None:
        self._console.print("\n    ".join(map(as_text, text.splitlines())), soft_wrap=True)


def _progress_line(state: State, status: Status) -> str:
    if status.reason == "Profiling":
        return status.message
    budget = (state.spec.budget.trials or 0) * state.spec.search.repeats
    parts = [f"{status.stage}:"] if status.stage else []
    parts.append(f"{state.done}{f'/{budget}' if budget else ''} trials done")
    if spent := status.spent:
        parts.append(f"{spent.duration} spent")
        parts += [f"{spent.gpu_hours:.3g} GPU hours"] if spent.gpu_hours else []
        if tasks := spent.auxiliary:
            gpus = f", {tasks.gpu_hours:.3g} GPU hours" if tasks.gpu_hours else ""
            parts.append(f"(and {tasks.duration}{gpus} on auxiliary tasks)")
        if status.forecast and status.phase == "Running":
            left = seconds(status.forecast.duration) - seconds(spent.duration)
            parts.append(f"about {format_duration(max(0.0, left))} left")
    return "  ".join(parts)


def _final_message(status: Status, resume_hint: str) -> str:
    if status.phase == "Stopped":
        return f"{status.message} {resume_hint}"
    if status.phase in ("Succeeded", "Failed"):
        return f"{status.phase} ({status.reason}): {status.message}"
    return "Killed the trials. Run it again to go on from their last checkpoints."


def _notes(status: Status) -> list[str]:
    notes = [f"Waiting ({wait.reason}): {wait.message}" for wait in status.waiting]
    if status.hardware and status.hardware.cost_model:
        notes.append(describe_profile(status.hardware))
    if status.warm_start:
        notes.append(f"Warm start: {describe_warm_start(status.warm_start)}")
    if status.phase == "Stopping":
        if status.reason == "StopFlag":
            notes.append(f"{status.message} Trials get trial.gracePeriod to save.")
        elif status.trials.running:  # the final message says why
            notes.append(f"Stopping the running trials ({status.reason}).")
    elif status.reason in ("StoreUnavailable", "BackendError", "InternalError"):
        notes.append(f"Trying again ({status.reason}): {status.message}")
    elif status.reason == "Unattended":
        notes.append("Nothing has been recorded for minutes. Is it still being run?")
    return notes
