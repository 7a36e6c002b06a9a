"""Carries out what was decided. Each action can be cut short or repeated without harm."""

import asyncio
import math
from contextlib import suppress
from functools import partial

from nasop.api.spec import Spec
from nasop.api.units import format_duration
from nasop.engine.decide import Action, may_have_strays, outranked, stall_timeout, unneeded
from nasop.engine.observe import Observer, time_limit
from nasop.engine.reconcile.records import RecordWriter
from nasop.engine.runtime import (
    Backend,
    Launch,
    WorkerRefused,
    WorkerSpec,
    build_launch,
    files_of,
    shape_of,
    sidecar_of,
    trial_tag,
)
from nasop.engine.state import StateStore, TrialState, fail
from nasop.engine.state import events as e
from nasop.engine.suggest import SchedulerDriver, Suggester, timing_settings
from nasop.engine.util import printable
from nasop.engine.workers import Collector, Relay, WorkerService
from nasop.protocol import Cause, StoreAddress
from nasop.schedule import Fork
from nasop.store import Store, StoreError
from nasop.store.checkpoints import delete_checkpoint, list_checkpoints
from nasop.store.journal import JournalError
from nasop.store.saves import Saves

DELETE_TRIES = 4
DELETE_SPACING = 2.0


class Actions:
    def __init__(
        self,
        state_store: StateStore,
        service: WorkerService,
        scheduler: SchedulerDriver,
        suggester: Suggester,
        observer: Observer,
        backend: Backend,
        store: Store,
        address: StoreAddress,
        records: RecordWriter,
    ) -> None:
        self._state_store = state_store
        self._service = service
        self._scheduler = scheduler
        self._suggester = suggester
        self._observer = observer
        self._backend = backend
        self._store = store
        self._address = address
        self._records = records
        self._collector = Collector(state_store, service, observer, backend, store)
        self.sweep_problem: str | None = None

    async def perform(self, action: Action) -> None:
        match action.verb:
            case "suggest":
                await self._suggest(action.subject)
            case "fork":
                if self._state_store.state.paused and isinstance(
                    fork := self._scheduler.fill(), Fork
                ):
                    await self._suggester.fork(fork, self._scheduler.variation())
            case "start":
                await self._start(action.subject)
            case "read":
                parts = self._state_store, self._service, self._observer, self._backend
                await Relay(action.subject, *parts).run()
            case "stop":
                await self._stop(action.subject)
            case "collect":
                await self._collector.collect(action.subject)
            case "remove":
                await self._remove(action.subject)
            case "check":
                await self._check_stalled(action.subject)
            case "sweep":
                sweep = self._sweep if self._state_store.state.spec.model else self._sweep_saves
                await sweep(action.subject)
            case "file":
                await self._records.write_trial(action.subject)
            case "log":
                await self._records.write_run()

    async def _suggest(self, count: int) -> None:
        epoch, spec = self._state_store.epoch, self._state_store.state.spec
        for _ in range(count):
            await self._suggester.suggest()
            state = self._state_store.state
            changed = self._state_store.epoch != epoch or state.spec is not spec
            if changed or state.used_up or state.halt or self._observer.is_pausing:
                return

    async def _start(self, number: int) -> None:
        await self._state_store.commit()
        state, observed = self._state_store.state, self._observer.observed()
        if (worker := state.workers.get(number)) is None or observed.stopped_by:
            return
        spec, trials = state.spec, [t for t in state.trials_of(worker) if not t.outcome]
        if not (trials or worker.aux_task):
            return
        launch = self._launch(spec, number, trials[0] if trials else None)
        values = [*launch.command, *launch.args, *(v.get("value", "") for v in launch.env)]
        if any("\0" in value for value in values):
            message = "A drawn parameter holds a NUL character, which no program can take."
            self._state_store.record(
                *(fail(t, Cause.INVALID, message, observed.now) for t in trials)
            )
            return
        own = trials[0] if len(trials) == 1 and not worker.reuse else None
        is_on_target = worker.aux_task and worker.aux_task.is_on_target
        sidecar = None
        if own:
            folder = self._backend.checkpoint_dir(own.number)
            sidecar = sidecar_of(spec, own, number, launch, self._address, folder)
        order = WorkerSpec(
            worker=number,
            trials=worker.trials,
            settings=timing_settings(state.manifest) if is_on_target else spec.trial,
            gpus=math.ceil(worker.gpus / worker.pods),
            ranks=worker.ranks,
            pods=worker.pods,
            reuse=worker.reuse,
            launch=launch,
            builtin=bool(spec.model),
            parallel=shape_of(spec.trial).workers(spec.budget.parallel),
            time_limit=None if worker.aux_task else time_limit(state, observed, own, worker.gpus),
            files=files_of(spec.trial),
            sidecar=sidecar,
        )
        try:
            await self._backend.start(order)
        except WorkerRefused as error:
            now = self._observer.clock()
            self._state_store.record(
                e.Halted(at=now, reason="JobRefused", message=printable(str(error)))
            )

    def _launch(self, spec: Spec, worker: int, trial: TrialState | None) -> Launch:
        build = partial(build_launch, spec.trial, worker_dir=self._backend.worker_dir(worker))
        if trial is None:
            return build(parameters={}, number=0, seed=0, tag="", checkpoint_dir="")
        return build(
            parameters=trial.parameters,
            number=trial.number,
            seed=trial.seed,
            tag=trial_tag(trial.number, trial.decisions),
            checkpoint_dir=self._backend.checkpoint_dir(trial.number),
        )

    async def _stop(self, number: int) -> None:
        # The reason should be stored first, but a store that is down must not keep a GPU busy.
        with suppress(StoreError, JournalError, TimeoutError):
            await asyncio.wait_for(self._state_store.commit(), 1)
        await self._backend.stop(number)

    async def _remove(self, number: int) -> None:
        await self._state_store.commit()
        if not self._service.has_ended(number):
            await self._state_store.refresh()  # another operator may have launched it
        if number not in self._state_store.state.workers:
            await self._backend.remove(number)

    async def _check_stalled(self, number: int) -> None:
        await self._service.take_undelivered(number)  # it may be hard at work, and only cut off
        state, observed = self._state_store.state, self._observer.observed()
        trial, limit = state.trials[number], stall_timeout(state)
        if limit is None or trial.outcome or trial.attempt is None or trial.is_leaving_pack:
            return
        if observed.is_live(trial) and observed.now >= observed.silent_since(trial.attempt) + limit:
            message = f"Showed no progress for {format_duration(limit)} (trial.stallTimeout)."
            self._state_store.record(fail(trial, Cause.STALLED, message, observed.now))

    async def _sweep(self, number: int) -> None:
        epoch, trial = self._state_store.epoch, self._state_store.state.trials[number]
        revision, stored = trial.checkpoint_revision, []
        if may_have_strays(trial):
            stored = await asyncio.to_thread(list_checkpoints, self._store, number)
        if self._state_store.epoch != epoch:
            return
        doomed = unneeded(self._state_store.state, trial, stored)
        await self._state_store.commit()  # or a crash could bring back a state that needs them
        if doomed:
            await self._delete(number, doomed)
        if self._state_store.epoch == epoch:
            self._state_store.record(
                e.CheckpointsSwept(trial=number, revision=revision, removed=doomed)
            )

    async def _sweep_saves(self, number: int) -> None:
        """While a program runs, its helper thins them out."""
        epoch, state = self._state_store.epoch, self._state_store.state
        trial, revision = state.trials[number], state.trials[number].checkpoint_revision
        keep = int(number not in outranked(state)) if trial.outcome and not trial.attempt else None
        # The next trial may be getting its inheritance at this moment.
        children = [*state.children, len(state.trials)]
        await self._state_store.commit()
        saves = Saves(self._store, number)
        try:
            await asyncio.to_thread(saves.thin_out, keep, children)
        except StoreError as error:
            await asyncio.to_thread(saves.usable)  # which raises if the store is merely down
            self.sweep_problem = f"Old checkpoints could not be removed: {error}"
        if self._state_store.epoch == epoch:
            removed = [trial.save] if keep == 0 and trial.save else []
            self._state_store.record(
                e.CheckpointsSwept(trial=number, revision=revision, removed=removed)
            )

    async def _delete(self, trial: int, folders: list[str]) -> None:
        """A bucket may forbid deleting. That costs storage, and must not hold up the search."""
        for tries_left in reversed(range(1 if self.sweep_problem else DELETE_TRIES)):
            try:
                for folder in folders:
                    await asyncio.to_thread(delete_checkpoint, self._store, folder)
                self.sweep_problem = None
                return
            except StoreError as error:
                # This raises if the store is merely down, and then the sweep is made again.
                await asyncio.to_thread(list_checkpoints, self._store, trial)
                if tries_left:
                    await asyncio.sleep(DELETE_SPACING)
                else:
                    self.sweep_problem = f"Old checkpoints could not be removed: {error}"
