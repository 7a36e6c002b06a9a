"""What `nasop run` and `nasop watch` show: a live table on a terminal, and elsewhere lines."""

import time
from contextlib import suppress

from rich.console import Group
from rich.live import Live
from rich.text import Text

from nasop.api.status import Hardware, Status
from nasop.api.units import counted, format_duration, seconds
from nasop.cli.tables import console, print_best, print_trials, trial_table
from nasop.cli.wording import shown
from nasop.engine.state import State
from nasop.engine.status import describe_profile, describe_warm_start
from nasop.results import StoredRun

MAX_ROWS = 16
LINES_BESIDE_ROWS = 6  # the title, the header and a few notes
REDRAW_EVERY = 0.5
TELL_EVERY, TELL_PROFILE_EVERY = 30.0, 10.0


class Progress:
    def __init__(self, name: str) -> None:
        self._name = name
        self._console = console()
        self._is_live = self._console.is_terminal and not self._console.is_dumb_terminal
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._drawn = 0.0
        self._told_finished: int | None = None
        self._told_notes: list[str] = []
        self._told_warnings: set[str] = set()

    def close(self) -> None:
        self._live.stop()

    def show(self, run: StoredRun, status: Status) -> None:
        if not self._is_live:
            with suppress(OSError):  # the log may be on the very disk that is full
                self._tell_trials(run.state, status)
                self._tell_advance(run.state, status)
                self._tell_notes(status)
                self._tell_warnings(status)
        elif time.monotonic() > self._drawn + REDRAW_EVERY:
            self._drawn = time.monotonic()
            warnings = [f"Warning: {warning}" for warning in status.warnings]
            notes = [Text(shown(note), "yellow") for note in _notes(status) + warnings]
            self._live.start()
            self._live.update(Group(self._table(run, status), *notes), refresh=True)

    def finish(self, status: Status, found: StoredRun | None, how_to_go_on: str) -> None:
        self.close()
        if found and self._is_live:
            self._print_table(found, status)
        elif found:
            self._tell_trials(found.state, status)
        self._tell_warnings(status)
        self._say(_last_word(status, how_to_go_on))
        if found and status.front and status.front.size:
            self._say(f"The Pareto front has {counted(status.front.size, 'trial')}:")
            print_trials(found, [result.trial for result in found.pareto_front()])
        if found and (best := found.best()):
            print_best(best)
        if profile := status.hardware:
            self._print_profile(profile)

    def _print_profile(self, profile: Hardware) -> None:
        if profile.cost_model and (described := describe_profile(profile)) not in self._told_notes:
            self._say(described)
        for each in profile.finalists or []:
            measured = f"{each.measured:.4g} ms, with a spread of {each.spread:.2g} ms"
            self._say(f"Trial {each.number} takes {measured}; {each.predicted:g} was predicted.")

    def _print_table(self, found: StoredRun, status: Status) -> None:
        if found.state.trials:
            self._console.print(self._table(found, status), "")
        for failure in status.failures if status.phase != "Failed" else []:
            self._say(f"{failure.trials} failed as {failure.cause}: {failure.message}")

    def _table(self, run: StoredRun, status: Status) -> Group:
        """The unfinished trials, and the leaders in the rows that are left."""
        state, rows = run.state, max(2, min(MAX_ROWS, self._console.height - LINES_BESIDE_ROWS))
        active = [state.trials[number] for number in sorted(state.active)][: rows // 2]
        finished = (state.trials[number] for number in state.finished)
        leaders = run.best_first(finished)[: rows - len(active)]
        title = Text.assemble((self._name, "bold"), f"  {status.phase}  {_advance(state, status)}")
        return Group(title, trial_table(run, active + leaders, time.time()))

    def _tell_trials(self, state: State, status: Status) -> None:
        if self._told_finished is None:
            self._told_finished = 0
            self._say(f"{self._name}: results are kept in {status.storage}")
        metric = state.spec.objectives[0].metric
        for trial in (state.trials[number] for number in state.finished[self._told_finished :]):
            if trial.worker is not None and status.phase in ("Pending", "Running"):
                break  # the last lines of its log are yet to come
            self._told_finished += 1
            score = trial.metrics.get(metric)
            result = "" if score is None else f" {shown(metric)}={shown(score)}"
            why = f" {trial.cause}: {trial.message}" if trial.cause else ""
            self._say(f"Trial {trial.number} {trial.state}{result}{why}")

    def _tell_advance(self, state: State, status: Status) -> None:
        every = TELL_PROFILE_EVERY if status.reason == "Profiling" else TELL_EVERY
        if time.monotonic() > self._drawn + every:
            self._drawn = time.monotonic()
            best = (
                status.best
                and f"  trial {status.best.number} leads with {shown(status.best.score)}"
            )
            self._say(f"{status.phase}  {_advance(state, status)}{best or ''}")

    def _tell_notes(self, status: Status) -> None:
        notes = _notes(status)
        for note in notes:
            if note not in self._told_notes:
                self._say(note)
        self._told_notes = notes

    def _tell_warnings(self, status: Status) -> None:
        for warning in status.warnings:
            if warning not in self._told_warnings:
                self._told_warnings.add(warning)
                self._say(f"Warning: {warning}")

    def _say(self, text: str) -> None:
        self._console.print("\n    ".join(map(shown, text.splitlines())), soft_wrap=True)


def _advance(state: State, status: Status) -> str:
    if status.reason == "Profiling":
        return status.message
    budget = (state.spec.budget.trials or 0) * state.spec.search.repeats
    parts = [f"{status.stage}:"] if status.stage else []
    parts.append(f"{state.done}{f'/{budget}' if budget else ''} trials done")
    if spent := status.spent:
        parts.append(f"{spent.duration} spent")
        parts += [f"{spent.gpu_hours:.3g} GPU hours"] if spent.gpu_hours else []
        if status.forecast and status.phase == "Running":
            left = seconds(status.forecast.duration) - seconds(spent.duration)
            parts.append(f"about {format_duration(max(0.0, left))} left")
    return "  ".join(parts)


def _last_word(status: Status, how_to_go_on: str) -> str:
    if status.phase == "Stopped":
        return f"{status.message} {how_to_go_on}"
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
        elif status.trials.running:  # the last word says why
            notes.append(f"Stopping the running trials ({status.reason}).")
    elif status.reason in ("StoreUnavailable", "BackendError", "InternalError"):
        notes.append(f"Trying again ({status.reason}): {status.message}")
    elif status.reason == "Unattended":
        notes.append("Nothing has been recorded for minutes. Is it still being run?")
    return notes
