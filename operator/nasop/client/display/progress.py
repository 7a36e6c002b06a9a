"""What every way of showing a run's progress has in common."""

import logging
import re
from abc import ABC, abstractmethod
from contextlib import suppress

from nasop.api.status import Hardware, Status
from nasop.api.units import counted, format_duration, seconds
from nasop.client.display.formatting import as_text
from nasop.client.display.tables import print_best, print_trials
from nasop.engine.state import State, TrialState
from nasop.engine.status import describe_profile, describe_warm_start
from nasop.results import StoredRun, advise


class Progress(ABC):
    def __init__(self, name: str, since: float) -> None:
        self._name, self._since = name, since
        self._printed_notes: list[str] = []
        self._printed_warnings: set[str] = set()

    @abstractmethod
    def show(self, run: StoredRun, status: Status) -> None:
        """Called many times a second."""

    def close(self) -> None:  # noqa: B027 - only a terminal has something to restore
        pass

    def finish(self, status: Status, found: StoredRun | None, resume_hint: str) -> None:
        self.close()
        if found:
            self._show_last(found, status)
        self._print_warnings(status)
        if found and status.phase in ("Succeeded", "Failed"):
            self._print_advice(found)
        message = _final_message(status, resume_hint)
        if found and status.phase in ("Succeeded", "Failed") and self._ran_earlier(found.state):
            self._print(f"No new trial has run. These are the stored results of {self._name}.")
            message = in_one_line(message)
        self._print(message)
        if found and status.front and status.front.size:
            self._print(f"The Pareto front has {counted(status.front.size, 'trial')}:")
            print_trials(found, [result.trial for result in found.pareto_front()])
        if found and found.best():
            print_best(found)
        elif status.confirmation:
            self._print(status.confirmation.message)
        if found and status.phase == "Failed" and found.failed_trials():
            self._print(
                f"Once the cause is mended, `nasop retry {self._name} --failed` tries again."
            )
        if (agreement := status.supernet_agreement) is not None:
            self._print(f"The supernet's scores and retraining's have a Spearman of {agreement:g}.")
        if profile := status.hardware:
            self._print_profile(profile)

    @abstractmethod
    def _show_last(self, run: StoredRun, status: Status) -> None: ...

    def _is_earlier(self, trial: TrialState) -> bool:
        return trial.ended < self._since

    def _ran_earlier(self, state: State) -> bool:
        """A halt does not come from a trial, so it may be new."""
        last = state.finished[-1] if state.finished and not state.halt else None
        return last is not None and self._is_earlier(state.trials[last])

    def _print_advice(self, run: StoredRun) -> None:
        try:
            advice = advise(run)
        except Exception:  # the result, which is printed next, matters more
            logging.getLogger(__name__).exception("Could not work out any advice.")
            return
        for each in advice:
            self._print(f"Advice: {each.message}\n{each.edit}")

    def _print_profile(self, profile: Hardware) -> None:
        if (
            profile.cost_model
            and (described := describe_profile(profile)) not in self._printed_notes
        ):
            self._print(described)
        for each in profile.finalists or []:
            measured = f"{each.measured:.4g} ms, with a spread of {each.spread:.2g} ms"
            self._print(f"Trial {each.number} takes {measured}; {each.predicted:g} was predicted.")

    def _print_warnings(self, status: Status) -> None:
        for warning in status.warnings:
            if warning not in self._printed_warnings:
                self._printed_warnings.add(warning)
                self._print(f"Warning: {warning}")

    def _print(self, text: str) -> None:
        with suppress(OSError):  # the log may be on the very disk that is full
            print(indented(text), flush=True)


def indented(text: str) -> str:
    """Fit to print, with the lines after the first set in."""
    return "\n    ".join(map(as_text, text.splitlines()))


def in_one_line(text: str) -> str:
    """Its first and last lines, and so without the traceback between them."""
    return re.sub(r"\n(.*\n)*", " ", text)


def progress_line(state: State, status: Status) -> str:
    if status.reason == "Profiling":
        return status.message
    budget = (state.spec.budget.trials or 0) * state.spec.trials_per_config
    parts = [f"{status.stage}:"] if status.stage else []
    budget = budget and max(budget, state.stages[state.stage].trials)  # with added points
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


def notes_on(status: Status) -> list[str]:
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
