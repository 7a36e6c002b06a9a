"""Runs the tasks of one assignment to their endings, whatever becomes of the trainer."""

import importlib
import threading
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from nasop.protocol import EXIT_INTERRUPTED, Assignment, Cause, Ending
from nasop.protocol.client import EngineClient
from nasop.store import Store, StoreError, layout
from nasop_trial.errors import Invalid
from nasop_trial.log import say
from nasop_trial.worker.attempt import Attempt, Halted
from nasop_trial.worker.background import Background, SerialExecutor
from nasop_trial.worker.endings import ending_of
from nasop_trial.worker.process import Process
from nasop_trial.worker.reporter import Reporter
from nasop_trial.worker.transcript import Transcript

EXIT_FAILED = 1

# Each package has a `run(assignment, attempts)`. It imports torch, so heartbeats start first.
KINDS = dict.fromkeys(["train", "supernet", "score"], "nasop_trial.trainer")

# After SIGTERM, seconds for a store that has failed to come back.
_LAST_CHANCE = 1.0
# Failures that leave nothing broken behind.
_HARMLESS = (None, Cause.DIVERGED, Cause.INVALID)
_LOG_END = 4000


@dataclass(frozen=True)
class Outcome:
    status: int  # to exit with
    can_go_on: bool


class Supervisor:
    def __init__(
        self, process: Process, client: EngineClient, root: Store, executor: SerialExecutor
    ) -> None:
        self._process, self._client, self._root, self._executor = process, client, root, executor
        self._store_works = False

    def carry_out(self, assignment: Assignment) -> Outcome:
        store, ended = self._root.child(assignment.store.run), threading.Event()
        # The engine keeps a worker's whole output, which is a trial's log only if it has one trial.
        with Transcript(enabled=assignment.reuse or len(assignment.tasks) > 1) as transcript:
            attempts = []
            for task in assignment.tasks:
                say(f"Trial {task.trial}, attempt {task.attempt}.")
                parts = self._process, self._client, self._root, store
                reporter = Reporter(*parts, task, assignment.allowance)
                if not self._process.follows:
                    reporter.start()
                attempts.append(Attempt(self._process, reporter, self._root, assignment, task))
                attempts[-1].on_end = ended.set
            trainer = Background(partial(self._train, assignment, attempts), self._executor)
            reports: dict[Attempt, Background[Outcome]] = {}
            while len(reports) < len(attempts):
                ended.wait(0.05)
                ended.clear()
                for attempt in attempts:
                    self._give_up_if_due(attempt)
                    if attempt.has_ended and attempt not in reports:
                        reports[attempt] = Background(partial(self._report, attempt, transcript))
            outcomes = [report.result() for report in reports.values()]
        can_go_on = assignment.reuse and all(outcome.can_go_on for outcome in outcomes)
        return Outcome(max(o.status for o in outcomes), can_go_on and trainer.wait(1.0))

    def _train(self, assignment: Assignment, attempts: list[Attempt]) -> None:
        try:
            if assignment.kind not in KINDS:
                raise Invalid(
                    f'this worker knows no assignment of kind "{assignment.kind}"; '
                    "use the trial image of the operator's version"
                )
            if not (self._store_works or self._process.follows):
                attempts[0].check_store()
                self._store_works = True
            importlib.import_module(KINDS[assignment.kind]).run(assignment, attempts)
        except BaseException as error:  # a user's code may call sys.exit
            exited = RuntimeError(repr(error)).with_traceback(error.__traceback__)
            for attempt in attempts:
                attempt.end(error if isinstance(error, Exception) else exited)

    def _give_up_if_due(self, attempt: Attempt) -> None:
        """A trainer obeys a halt by itself, except while it starts up or waits for the store."""
        halt, problem = attempt.halt(), attempt.store_problem
        if halt is None:
            return
        if not attempt.training or (problem and halt.action == "stop"):
            attempt.abandon(Halted())
        elif problem and self._process.terminated(_LAST_CHANCE):
            attempt.abandon(StoreError(problem))

    def _report(self, attempt: Attempt, transcript: Transcript) -> Outcome:
        halt = attempt.halt()  # read first: the response to the last report changes nothing
        ending = ending_of(attempt)
        attempt.error = None  # its traceback holds on to the model
        is_clean = ending.cause in _HARMLESS and not self._process.terminated()
        if transcript.enabled and is_clean and not (ending.message and ending.cause is None):
            ending = _with_log(attempt, ending, transcript.text())
        was_heard = self._process.follows or attempt.reporter.finish(ending)
        ending = attempt.reporter.failure or ending
        status = EXIT_FAILED if ending.result == "failed" else 0
        if ending.result == "interrupted" and not (halt and halt.action == "stop"):
            status = EXIT_INTERRUPTED
        return Outcome(status, was_heard and ending.log is not None)


def _with_log(attempt: Attempt, ending: Ending, log: str) -> Ending:
    with suppress(StoreError):  # then the engine stores it, once the worker has gone
        key = layout.log_key(attempt.task.trial, attempt.task.attempt)
        attempt.store.put(key, log.encode(errors="replace"))
        return replace(ending, log=log[-_LOG_END:] if ending.cause else "")
    return ending
