"""Records all that is left of a worker that is over, or of one that a queue holds back."""

import asyncio
import copy
from dataclasses import replace

from nasop.engine.observe import RunContext
from nasop.engine.runtime import Exited, OutputSummary, Waiting
from nasop.engine.state import TrialState, Work, Worker, retry_later
from nasop.engine.state import events as e
from nasop.engine.util import last_lines, printable
from nasop.engine.workers.exits import record_exit
from nasop.engine.workers.service import WorkerService
from nasop.engine.workers.uploads import record_uploads
from nasop.protocol import EXIT_INTERRUPTED
from nasop.store import layout


async def collect_worker(context: RunContext, service: WorkerService, number: int) -> None:
    """First gathers, which takes time, and then records in one go."""
    epoch, state = context.epoch, context.state
    if (worker := state.workers.get(number)) is None:
        return
    before, claims = copy.deepcopy(worker), len(worker.instances)
    # Work that a warm worker had yet to claim is not charged with its end.
    works = state.work_of(worker) if worker.has_claimed or not claims else []
    trials = [work for work in works if isinstance(work, TrialState)]
    held = context.backend.observe().get(number)
    if suspended := isinstance(held, Waiting) and held.suspended:
        # Should the store be down until its next pod claims, the wait must not be charged.
        instances = (work.attempt.instance for work in works if work.attempt)
        context.observer.suspended.update(dict.fromkeys(instances, suspended))
    for trial in trials:
        await service.take_undelivered(trial)
    # A worker that died before it could claim is about to be counted as an attempt.
    keys = {layout.log_key(t.number, t.attempts + (not claims)): t for t in trials}
    unlogged = {key: trial for key, trial in keys.items() if trial.log != key}
    is_unexplained = worker.aux_task and not all(map(state.is_done, works))
    output = await context.backend.log(number) if unlogged or is_unexplained else b""
    for key, trial in unlogged.items() if output else []:
        await asyncio.to_thread(context.store.put, key, _own_part(output, trial, worker))
    for trial in trials:
        if context.epoch == epoch:  # or else the trial may be gone
            await record_uploads(
                context, trial.number, _for_trials(worker, _exit_of(context, number))
            )
    if context.epoch != epoch or worker != before:
        return  # overtaken: the next pass decides again

    view, exited = context.backend.observe().get(number), _exit_of(context, number)
    tail, has_not_claimed = last_lines(output), exited and exited.instance not in worker.instances
    if exited and exited.warning and trials:
        context.warnings["worker"] = printable(f"Trial {trials[0].number}: {exited.warning}")
    if exited and worker.aux_task:  # which has no log of its own to show
        exited = replace(exited, message=f"{exited.message} {tail}".strip())
    for work in works:
        if work.attempt:
            _close_attempt(context, work, _for_trials(worker, exited), tail)
        elif exited and has_not_claimed and not state.is_done(work):
            _explain_unclaimed(context, work, worker, exited, tail)
    for key, trial in keys.items():
        if output and trial.log != key:
            shown = tail if trial.outcome == "Failed" else ""
            context.record(e.LogSaved(trial=trial.number, key=key, last_lines=shown))
    is_held = suspended or (isinstance(view, Waiting) and view.suspended)
    if is_held and view and not (exited or all(map(state.is_done, works))):
        return  # it keeps its place in the queue, or has been let in again meanwhile
    if worker.unmarked:
        context.note_code(number)
    context.record(e.WorkerEnded(worker=number))
    service.wake_claims()  # so that an idle worker hears at once that it may go
    await context.commit()
    context.observer.forget(worker.instances)


def _exit_of(context: RunContext, worker: int) -> Exited | None:
    view = context.backend.observe().get(worker)
    return view if isinstance(view, Exited) else None


def _for_trials(worker: Worker, exited: Exited | None) -> Exited | None:
    """A worker's status 0 is not its trial's: a claim may have been answered as it was leaving."""
    is_own = (worker.reuse or worker.has_launcher) and not worker.aux_task
    if exited and is_own and (exited.how, exited.code) == ("exited", 0):
        return replace(exited, how="killed", code=None, message="The worker ended before it.")
    return exited


def _close_attempt(context: RunContext, work: Work, exited: Exited | None, tail: str) -> None:
    """For an attempt that sent no last report."""
    attempt, observed = work.attempt, context.observer.observed()
    assert attempt
    context.record(e.AttemptEnded(at=observed.end_of(work, attempt), trial=work.number))
    context.observer.forget_attempt(work.number)
    if exited and exited.instance != attempt.instance:
        exited = None  # the news is of another process
    record_exit(context, work, exited, observed.read.get(attempt.instance, OutputSummary()), tail)


def _explain_unclaimed(
    context: RunContext, work: Work, worker: Worker, exited: Exited, tail: str
) -> None:
    """For a process that ended before it had claimed its work, or never started."""
    if exited.how == "exited" and exited.code in (0, EXIT_INTERRUPTED):
        message = f"The worker could not get its assignment. {tail[-300:]}"
        context.record(retry_later(work, "blocked", message, context.now()))
    elif instance := exited.instance:  # it has held its GPUs, so it is charged as an attempt
        at, number = max(exited.started, worker.launched), worker.number
        started = e.AttemptStarted(at=at, trial=work.number, worker=number, instance=instance)
        context.record(replace(started, node=context.backend.node(number, instance)))
        _close_attempt(context, work, exited, tail)
    else:
        record_exit(context, work, exited, OutputSummary(), tail)


def _own_part(output: bytes, trial: TrialState, worker: Worker) -> bytes:
    """Less what a warm worker said of earlier trials."""
    start = output.rfind(b"Trial %d, attempt %d.\n" % (trial.number, trial.attempts))
    return output[max(0, start) :] if worker.reuse else output
