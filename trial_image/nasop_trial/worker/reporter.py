"""One attempt's reports to the engine, and the engine's responses back."""

import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from nasop.protocol import Cause, Ending, Report, ReportResponse, Task, Update, encode
from nasop.protocol.client import TIMEOUT_SECONDS, EngineClient, Refused, Unreachable
from nasop.store import Store, StoreError, layout
from nasop.store.stopfile import read_stop_file
from nasop_trial.log import say
from nasop_trial.worker.process import Process

HEARTBEAT_SECONDS = 3.0
# How long to try when neither the engine nor the store takes the last report.
LAST_REPORT_PATIENCE = 300.0
# Keeps the backlog of a long outage well below MAX_REPORT_BYTES.
UPDATES_PER_REPORT = 1000
HISTOGRAMS_PER_REPORT = 1000


@dataclass(frozen=True)
class Halt:
    """Why an attempt must end now. `pause` saves unsaved work first; `stop` does not."""

    action: Literal["pause", "stop"]
    reason: str
    failure: Ending | None = None


class Reporter:
    """One thread talks to the engine. Another stands in for it through the store while it is away.

    They are apart so that neither a silent engine nor a silent store holds up the other.
    """

    def __init__(
        self,
        process: Process,
        client: EngineClient,
        root: Store,
        run: Store,
        task: Task,
        time_limit: float | None,
    ) -> None:
        self.progress = 0
        self.warning: str | None = None
        self.dataset_warnings: list[str] = []
        self.startup: float | None = None
        self._process, self._client, self._root, self._run = process, client, root, run
        self._changed = threading.Condition()  # guards all below
        self._pending = Report(trial=task.trial, attempt=task.attempt)
        self._halt: Halt | None = None
        self._deadline = _deadline(None if process.follows else time_limit)
        self._problem: str | None = None  # why the latest delivery failed
        self._to_send = False
        self._to_store = False
        self._ending_is_safe = self._ending_was_heard = False

    def start(self) -> None:
        for loop in (self._talk_to_engine, self._talk_to_store):
            threading.Thread(target=loop, daemon=True).start()

    @property
    def failure(self) -> Ending | None:
        """If the engine has refused a report."""
        return self._halt.failure if self._halt else None

    def halt(self) -> Halt | None:
        """Cheap enough to ask before every batch. Once there is one, there always is."""
        if self._halt is None:
            if self._process.terminated():
                self._request(Halt("pause", "told to terminate"))
            elif time.monotonic() >= self._deadline:
                self._request(Halt("pause", "the time allowed without the engine has run out"))
        return self._halt

    def send(self, *updates: Update, dataset: str | None = None, waits: bool = True) -> None:
        """Waits for the response, unless the engine is away or the attempt is ending anyway."""
        with self._changed:
            if self._pending.ending or self._ending_is_safe or self._process.follows:
                return
            self._pending = replace(
                self._pending,
                updates=[*self._pending.updates, *updates],
                dataset=dataset or self._pending.dataset,
            )
            self._announce()
        if waits and self.halt() is None:
            self._wait(lambda: bool(self._problem) or not _has_unsent(self._pending), math.inf)

    def finish(self, ending: Ending) -> bool:
        """Waits until the engine or the store has the last report. True if the engine has."""
        with self._changed:
            self._pending = replace(self._pending, ending=self.failure or ending)
            self._announce()
        self._wait(lambda: self._ending_is_safe or bool(self._problem), TIMEOUT_SECONDS, 1.0)
        with self._changed:
            self._to_store = True
            self._changed.notify_all()
        if not self._wait(lambda: self._ending_is_safe, LAST_REPORT_PATIENCE, 1.0):
            say("Neither the engine nor the store took the last report.")
        return self._ending_was_heard

    def _announce(self) -> None:
        self._to_send = True
        self._to_store |= self._problem is not None
        self._changed.notify_all()

    def _wait(self, ready: Callable[[], bool], seconds: float, once_terminated: float = 0) -> bool:
        with self._changed:
            return self._process.wait(
                lambda timeout: self._changed.wait_for(ready, timeout), seconds, once_terminated
            )

    def _request(self, halt: Halt) -> None:
        with self._changed:
            if self._halt is None or (self._halt.action, halt.action) == ("pause", "stop"):
                self._halt = halt

    def _snapshot(self) -> Report:
        progress = self.progress + self._process.waits
        return replace(
            self._pending,
            progress=progress,
            age=self._process.age,
            startup=self.startup,
            warning=self.warning,
            dataset_warnings=self.dataset_warnings if self._pending.dataset else [],
        )

    def _talk_to_engine(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._to_send, self._time_to_heartbeat())
                if self._ending_is_safe:
                    return
                self._to_send = False
                report = self._snapshot()
            if len(report.updates) > (room := _room(report.updates)):
                report = replace(report, updates=report.updates[:room], ending=None)
            try:
                self._delivered(report, self._client.report(report))
            except Refused as error:
                self._refused(report, f"the engine refused a report: {error}")
            except Unreachable as error:
                self._undelivered(str(error))

    def _time_to_heartbeat(self) -> float:
        """Soon enough to renew the time limit before it runs out."""
        if self._halt is not None:
            return HEARTBEAT_SECONDS
        return min(HEARTBEAT_SECONDS, max(0.1, (self._deadline - time.monotonic()) / 2))

    def _delivered(self, report: Report, response: ReportResponse) -> None:
        if self._problem:
            say("The engine is back.")
        with self._changed:
            self._deadline = _deadline(response.allowance)
            if response.action != "continue":
                self._request(Halt(response.action, f"the engine said {response.action}"))
            self._forget(report)

    def _refused(self, report: Report, message: str) -> None:
        say(message)
        ending = Ending(result="failed", cause=Cause.CRASHED, message=message)
        with self._changed:
            self._request(Halt("stop", message, ending))
            if report.updates and self._pending.ending:  # which did not wait for this response
                self._pending, report = (
                    replace(self._pending, ending=ending),
                    replace(report, ending=None),
                )
            self._forget(report)

    def _forget(self, answered: Report) -> None:
        pending = self._pending
        self._pending = replace(
            pending,
            updates=pending.updates[len(answered.updates) :],
            dataset=None if answered.dataset else pending.dataset,
        )
        self._problem = None
        self._ending_was_heard |= answered.ending is not None
        self._ending_is_safe |= self._ending_was_heard
        self._to_send = _has_unsent(self._pending)
        self._changed.notify_all()

    def _undelivered(self, problem: str) -> None:
        if problem != self._problem:
            say(f"Cannot reach the engine, going on without it: {problem}")
        with self._changed:
            self._problem = problem
            self._to_store = True
            self._changed.notify_all()

    def _talk_to_store(self) -> None:
        told: set[str] = set()
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._to_store or self._ending_is_safe)
                if self._ending_is_safe:
                    return
                self._to_store = False
                report = self._snapshot()
            problems = self._store(report) + ([] if report.ending else self._read_stop_files())
            for problem in set(problems) - told:
                say(problem)
            told = set(problems)

    def _store(self, report: Report) -> list[str]:
        try:
            self._run.put(layout.undelivered_key(report.trial, report.attempt), encode(report))
        except StoreError as error:
            return [f"Cannot leave the report in the store: {error}"]
        with self._changed:
            self._ending_is_safe |= report.ending is not None
            self._changed.notify_all()
        return []

    def _read_stop_files(self) -> list[str]:
        problems = []
        for store in (self._run, self._root):
            file = read_stop_file(store)
            if file.stop:
                self._request(Halt("pause", f"{file.url} says to stop"))
            if file.problem:
                problems.append(f"{file.url}: {file.problem}")
        return problems


def _deadline(time_limit: float | None) -> float:
    return math.inf if time_limit is None else time.monotonic() + time_limit


def _room(updates: list[Update]) -> int:
    most = max((len(update.histograms) for update in updates), default=0)
    return min(UPDATES_PER_REPORT, HISTOGRAMS_PER_REPORT // max(1, most))


def _has_unsent(report: Report) -> bool:
    return bool(report.updates or report.dataset or report.ending)
