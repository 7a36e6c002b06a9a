"""Where workers claim their work and report on it. Messages come here already checked."""

import asyncio
from contextlib import suppress

from nasop.engine.observe import RunContext
from nasop.engine.runtime import Running
from nasop.engine.state import Outdated, TrialState, Work, Worker
from nasop.engine.state import events as e
from nasop.engine.suggest import SchedulerDriver
from nasop.engine.workers.assignments import assignment_for, response_for
from nasop.engine.workers.messages import read_output, read_report, read_undelivered
from nasop.engine.workers.programs import ProgramOutputs
from nasop.engine.workers.reports import ReportHandler
from nasop.engine.workers.task_results import read_result
from nasop.protocol import Claim, Output, OutputResponse, Report, TaskResult
from nasop.protocol.messages import Assignment, ReportResponse

# How long a claim is held while there may soon be work. A worker gives up on it after five seconds.
CLAIM_HOLD = 2.0


class WorkerService:
    """It answers once the news is committed. After Outdated or StoreError, ask again."""

    def __init__(self, context: RunContext, scheduler: SchedulerDriver) -> None:
        self._context = context
        self._scheduler = scheduler
        self._outputs = ProgramOutputs(context, scheduler)
        self._news = asyncio.Event()

    def wake_claims(self) -> None:
        self._news.set()
        self._news = asyncio.Event()

    def has_ended(self, number: int) -> bool:
        state = self._context.state
        return number < state.next_worker and number not in state.workers

    async def claim(self, number: int, claim: Claim, resumes: bool = False) -> Assignment | None:
        """None if there is nothing for this process to do. `resumes`: its steps count on."""
        context = self._context
        started = context.now() - max(0.0, claim.age)
        # A warm worker may have told another operator that the attempt is over.
        is_open_here = any(trial.attempt for trial in self._trials(number)) and not claim.follows
        if number >= context.state.next_worker or is_open_here:
            await context.state_store.refresh()
        for trial in [] if claim.follows else self._trials(number):
            if trial.attempt and trial.attempt.instance != claim.instance:
                await self.take_undelivered(trial)
        assignment = self._answer(number, claim, started, resumes)
        with suppress(TimeoutError):
            async with asyncio.timeout(CLAIM_HOLD):
                while assignment and assignment.kind == "wait":
                    await self._news.wait()
                    assignment = self._answer(number, claim, started, resumes)
        await context.commit()
        return assignment

    async def report(self, number: int, report: Report) -> ReportResponse:
        """Raises PermissionError if it is another's trial."""
        context, response = self._context, ReportResponse(action="stop")
        if trial := await self._reporting_trial(number, report):
            ReportHandler(context, self._scheduler, trial, context.now()).take(report)
            response = response_for(context, trial)
        await context.commit()
        return response

    async def take_output(self, number: int, output: Output) -> OutputResponse:
        """Raises PermissionError if it is another's trial."""
        context, response = self._context, OutputResponse(stop=True, answer="stop")
        if trial := await self._reporting_trial(number, output):
            response = await self._outputs.take(trial, output, context.now())
        await context.commit()
        return response

    async def take_result(self, number: int, result: TaskResult) -> ReportResponse:
        """Of an auxiliary task. Raises ValueError if it does not suit the task."""
        context, epoch = self._context, self._context.epoch
        state, work = context.state, context.state.auxiliary
        if work.worker == number:
            event = await asyncio.to_thread(read_result, state, work, result, context.now())
            if context.epoch != epoch:
                raise Outdated
            if work.worker == number and not state.is_done(work):
                context.record(event)
            if isinstance(view := context.backend.observe().get(number), Running):
                context.observer.hear(view.instance)
            if work.worker == number and work.attempt and state.is_done(work):
                context.record(e.AttemptEnded(at=context.now(), trial=work.number))
        await context.commit()
        return ReportResponse(action="stop")

    async def take_undelivered(self, work: Work) -> None:
        """Records what a trial's open attempt left in the store for want of an engine."""
        context, epoch, attempts = self._context, self._context.epoch, work.attempts
        if work.number is None or work.worker is None or not work.attempt:
            return
        where = context.store, work.number, attempts
        message: Report | Output | None = None
        if context.state.workers[work.worker].has_launcher:
            message = await asyncio.to_thread(lambda: read_undelivered(*where, read_output))
        elif context.state.runtime.speaks_protocol:
            message = await asyncio.to_thread(lambda: read_undelivered(*where, read_report))
        if context.epoch != epoch:
            raise Outdated  # and so are the other trials of its pack, which the caller holds
        trial = context.state.trials[work.number]
        if not (message and trial.attempt and trial.attempts == attempts):
            return
        at = min(max(trial.attempt.seen, trial.attempt.started + message.age), context.now())
        if isinstance(message, Output):
            await self._outputs.take(trial, message, at)
        else:
            ReportHandler(context, self._scheduler, trial, at).take(message)

    async def _reporting_trial(self, number: int, message: Report | Output) -> TrialState | None:
        """If the attempt that it is of is open."""
        context, trials = self._context, self._context.state.trials
        if message.trial >= len(trials) or message.attempt > trials[message.trial].attempts:
            await context.state_store.refresh()
        worker = context.state.workers.get(number)
        if worker and worker.unmarked:
            context.note_code(number)
        # A warm worker's heartbeat, or a repeat, can arrive after it has moved on.
        if worker and message.trial not in worker.trials and not worker.reuse:
            raise PermissionError(f"trial {message.trial} is not this worker's")
        if worker and worker.has_launcher != isinstance(message, Output):
            raise PermissionError("this worker reports in the other way")
        for trial in self._trials(number):
            if trial.attempt and (trial.number, trial.attempts) == (message.trial, message.attempt):
                return trial
        return None

    def _trials(self, number: int) -> list[TrialState]:
        state = self._context.state
        return state.trials_of(state.workers[number]) if number in state.workers else []

    def _answer(
        self, number: int, claim: Claim, started: float, resumes: bool
    ) -> Assignment | None:
        context, observer = self._context, self._context.observer
        if (worker := context.state.workers.get(number)) is None:
            return None
        works = context.state.work_of(worker)
        is_new = claim.instance not in worker.instances
        is_latest = worker.instances[-1:] == [claim.instance]
        if not claim.follows:
            observer.hear(claim.instance)
            observer.worker_versions = claim.versions or observer.worker_versions
            for work in works if is_new or (is_latest and not worker.has_claimed) else []:
                self._begin_attempt(work, worker, claim, max(started, worker.launched), resumes)
        if own := [
            work
            for work in works
            if work.attempt and (claim.follows or work.attempt.instance == claim.instance)
        ]:
            return assignment_for(context, worker, own)
        if claim.follows or (worker.reuse and (is_new or is_latest)):
            return Assignment(tasks=[], store=context.address, data={}, kind="wait")
        return None

    def _begin_attempt(
        self, work: Work, worker: Worker, claim: Claim, at: float, resumes: bool
    ) -> None:
        context = self._context
        if work.attempt:
            ended = context.observer.suspended.get(work.attempt.instance, at)
            context.record(e.AttemptEnded(at=max(ended, work.attempt.seen), trial=work.number))
        if context.state.is_done(work):
            return
        context.observer.forget_attempt(work.number)
        latest = None
        if isinstance(work, TrialState):  # a launcher's program is yet to get its checkpoint
            has_checkpoint = worker.has_launcher and (work.checkpoints or work.inherits)
            latest = work.latest if resumes or has_checkpoint else None
        context.note_code(worker.number)
        context.meter("queue", max(0.0, at - worker.assigned))
        context.record(
            e.AttemptStarted(
                at=at,
                trial=work.number,
                worker=worker.number,
                instance=claim.instance,
                after_step=latest.number if latest else 0,
                node=context.backend.node(worker.number, claim.instance),
            )
        )
