"""Carries out what was decided. Each action can be cut short or repeated without harm."""

import asyncio
import math
from contextlib import suppress

from nasop.api.resources import Resources
from nasop.api.units import format_duration
from nasop.engine.decide import Action, stall_deadline, stall_timeout
from nasop.engine.observe import RunContext, time_limit
from nasop.engine.reconcile.records import RecordWriter
from nasop.engine.reconcile.sweep import sweep
from nasop.engine.runtime import WorkerRefused, WorkerRequest, shape_of, without_citations
from nasop.engine.state import events as e
from nasop.engine.state import fail
from nasop.engine.suggest import SchedulerDriver, Suggester, timing_settings
from nasop.engine.util import compute, printable
from nasop.engine.workers import Relay, WorkerService, collect_worker, record_uploads
from nasop.protocol import Cause
from nasop.schedule import Fork
from nasop.store import StoreError
from nasop.store.journal import JournalError


class Actions:
    def __init__(
        self,
        context: RunContext,
        service: WorkerService,
        scheduler: SchedulerDriver,
        suggester: Suggester,
    ) -> None:
        self._context = context
        self._service = service
        self._scheduler = scheduler
        self._suggester = suggester
        self._records = RecordWriter(context)

    async def perform(self, action: Action) -> None:
        match action.verb:
            case "suggest":
                await self._suggest(action.subject)
            case "fork":
                await self._fork()
            case "catch up":
                await self._catch_up()
            case "start":
                await self._start(action.subject)
            case "read":
                await Relay(self._context, self._service, action.subject).run()
            case "stop":
                await self._stop(action.subject)
            case "collect":
                await collect_worker(self._context, self._service, action.subject)
            case "remove":
                await self._remove(action.subject)
            case "check":
                await self._check_stalled(action.subject)
            case "sweep":
                await sweep(self._context, action.subject)
            case "write":
                await self._records.write_trial(action.subject)
            case "log":
                await self._records.write_run()

    async def _suggest(self, count: int) -> None:
        context = self._context
        epoch, spec = context.epoch, context.state.spec
        for _ in range(count):
            await self._suggester.suggest()
            state = context.state
            changed = context.epoch != epoch or state.spec is not spec
            if changed or state.used_up or state.halt or context.observer.is_pausing:
                return

    async def _fork(self) -> None:
        if self._context.state.paused and isinstance(fork := self._scheduler.fill(), Fork):
            await record_uploads(self._context, fork.parent)
            await self._suggester.fork(fork, self._scheduler.variation())

    async def _catch_up(self) -> None:
        halt = await compute("scheduler", self._scheduler.catch_up())
        if halt and not self._context.state.halt:
            self._context.record(halt)

    async def _start(self, number: int) -> None:
        context = self._context
        await context.commit()
        state, observed = context.state, context.observer.observed()
        worker = state.workers.get(number)
        if not worker or observed.stopped_by or all(map(state.is_done, state.work_of(worker))):
            return
        spec, trials = state.spec, [t for t in state.trials_of(worker) if not t.outcome]
        first = next(iter(trials), None)
        if first and worker.has_launcher:
            launch = state.runtime.launch_with_launcher(
                number, first, context.backend, context.address
            )
        else:
            launch = state.runtime.launch(number, first, context.backend, context.address)
        values = [*launch.command, *launch.args, *(v.get("value", "") for v in launch.env)]
        if any("\0" in value for value in values):
            message = "A drawn parameter holds a NUL character, which no program can take."
            context.record(*(fail(spec, t, Cause.INVALID, message, observed.now) for t in trials))
            return
        own = first if len(trials) == 1 and not worker.reuse else None
        is_on_target = worker.aux_task and worker.aux_task.is_on_target
        resources = without_citations(spec.trial.resources)
        resources = Resources.model_validate(worker.resources) if worker.resources else resources
        settings = spec.trial.model_copy(update={"resources": resources})
        request = WorkerRequest(
            worker=number,
            trials=worker.trials,
            settings=timing_settings(state.manifest) if is_on_target else settings,
            gpus=math.ceil(worker.gpus / worker.pods),
            ranks=worker.ranks,
            pods=worker.pods,
            reuse=worker.reuse,
            launch=launch,
            programs=shape_of(spec.trial).pack if worker.has_launcher else 1,
            parallel=shape_of(spec.trial).workers(spec.budget.parallel),
            time_limit=None if worker.aux_task else time_limit(state, observed, own, worker.gpus),
            avoided_nodes=tuple(state.avoided),
        )
        try:
            await context.backend.start(request)
        except WorkerRefused as error:
            message = printable(str(error))
            context.record(e.Halted(at=context.now(), reason="JobRefused", message=message))

    async def _stop(self, number: int) -> None:
        # The reason should be stored first, but a store that is down must not keep a GPU busy.
        with suppress(StoreError, JournalError, TimeoutError):
            await asyncio.wait_for(self._context.commit(), 1)
        await self._context.backend.stop(number)

    async def _remove(self, number: int) -> None:
        await self._context.commit()
        if not self._service.has_ended(number):
            await self._context.state_store.refresh()  # another operator may have launched it
        if number not in self._context.state.workers:
            await self._context.backend.remove(number)

    async def _check_stalled(self, number: int) -> None:
        context, state = self._context, self._context.state
        for work in state.work_of(state.workers[number]) if number in state.workers else []:
            await self._service.take_undelivered(work)  # it may be hard at work, and only cut off
            observed, limit = context.observer.observed(), stall_timeout(state) or 0
            deadline = stall_deadline(state, observed, work, limit)
            if state is context.state and observed.now >= deadline:
                message = f"Showed no progress for {format_duration(limit)} (trial.stallTimeout)."
                context.record(fail(state.spec, work, Cause.STALLED, message, observed.now))
