"""Where workers claim their trials and report on them."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import asdict, replace

from nasop.api.one_shot import ONE_SHOT
from nasop.api.units import seconds
from nasop.engine.decide import is_open, read_finding
from nasop.engine.observe import Observer, time_limit
from nasop.engine.runtime import shape_of
from nasop.engine.state import Outdated, StateStore, TrialState, Worker
from nasop.engine.state import events as e
from nasop.engine.suggest import SchedulerDriver, conclude
from nasop.engine.util import Meter, printable
from nasop.engine.validation import SUPERNET, final_spec
from nasop.engine.workers.limits import check_report
from nasop.engine.workers.reports import ReportHandler
from nasop.protocol import (
    Assignment,
    Claim,
    Finding,
    Report,
    StoreAddress,
    Task,
    Verdict,
    decode,
)
from nasop.store import Store, layout

# A worker that was cut off can have much to tell.
MAX_UNDELIVERED_BYTES = 16 << 20
# How long a claim is held while there may soon be work. A worker gives up on it after five seconds.
CLAIM_HOLD = 2.0

log = logging.getLogger(__name__)


class WorkerService:
    """Its answers come once the news is committed. After Outdated or StoreError, ask again."""

    def __init__(
        self,
        state_store: StateStore,
        scheduler: SchedulerDriver,
        observer: Observer,
        store: Store,
        address: StoreAddress,
        meter: Meter,
    ) -> None:
        self._meter = meter
        self._state_store = state_store
        self._scheduler = scheduler
        self._observer = observer
        self._store = store
        self._address = address
        self.warning: str | None = None  # the latest from any worker
        self._news = asyncio.Event()

    def wake_claims(self) -> None:
        self._news.set()
        self._news = asyncio.Event()

    def has_ended(self, number: int) -> bool:
        state = self._state_store.state
        return number < state.next_worker and number not in state.workers

    async def claim(self, number: int, claim: Claim, resumes: bool = False) -> Assignment | None:
        """None if there is nothing for this process to do. `resumes`: its steps count on."""
        started = self._observer.clock() - max(0.0, claim.age)
        # A warm worker may have told another operator that the attempt is over.
        is_open_here = any(trial.attempt for trial in self._trials(number)) and not claim.follows
        if number >= self._state_store.state.next_worker or is_open_here:
            await self._state_store.refresh()
        for trial in [] if claim.follows else self._trials(number):
            if trial.attempt and trial.attempt.instance != claim.instance:
                await self.take_undelivered(trial.number)
        assignment = self._answer(number, claim, started, resumes)
        with suppress(TimeoutError):
            async with asyncio.timeout(CLAIM_HOLD):
                while assignment and assignment.kind == "wait":
                    await self._news.wait()
                    assignment = self._answer(number, claim, started, resumes)
        await self._state_store.commit()
        return assignment

    async def take_finding(self, number: int, finding: Finding) -> Verdict:
        """Raises ValueError if it is malformed."""
        state, epoch = self._state_store.state, self._state_store.epoch
        if (worker := state.workers.get(number)) and (aux_task := worker.aux_task):
            now = self._observer.clock()
            event = await asyncio.to_thread(read_finding, state, aux_task, finding, now)
            if self._state_store.epoch != epoch:
                raise Outdated
            if is_open(state, aux_task):
                self._state_store.record(event)
        await self._state_store.commit()
        return Verdict(action="stop")

    async def report(self, number: int, report: Report) -> Verdict:
        """Raises ValueError if it is malformed, and PermissionError if it is another's trial."""
        check_report(report)
        trials = self._state_store.state.trials
        if report.trial >= len(trials) or report.attempt > trials[report.trial].attempts:
            await self._state_store.refresh()
        state = self._state_store.state
        worker = state.workers.get(number)
        # A warm worker's heartbeat, or a repeat, can arrive after it has moved on.
        if worker and report.trial not in worker.trials and not worker.reuse:
            raise PermissionError(f"trial {report.trial} is not this worker's")
        verdict = Verdict(action="stop")
        for trial in self._trials(number):
            if trial.attempt and (trial.number, trial.attempts) == (report.trial, report.attempt):
                self._take(trial, report, self._observer.clock())
                verdict = self._verdict(trial)
        await self._state_store.commit()
        return verdict

    async def take_undelivered(self, number: int) -> None:
        """Records what the trial's open attempt left in the store for want of an engine."""
        trial = self._state_store.state.trials[number]
        if (
            trial.attempt is None or not self._state_store.state.spec.model
        ):  # a program leaves nothing
            return
        attempts = trial.attempts
        key = layout.undelivered_key(number, attempts)
        data = await asyncio.to_thread(self._store.get, key, MAX_UNDELIVERED_BYTES)
        trial = self._state_store.state.trials[number]
        if data is None or trial.attempt is None or trial.attempts != attempts:
            return
        try:
            report = decode(Report, data)
            check_report(report)
            if (report.trial, report.attempt) != (number, attempts):
                raise ValueError("it is of another attempt")
        except ValueError as error:
            log.warning("%s/%s is passed over: %s", self._store.url, key, error)
            return
        at = max(trial.attempt.seen, trial.attempt.started + report.age)
        self._take(trial, report, min(at, self._observer.clock()))

    def _trials(self, number: int) -> list[TrialState]:
        state = self._state_store.state
        return state.trials_of(state.workers[number]) if number in state.workers else []

    def _answer(
        self, number: int, claim: Claim, started: float, resumes: bool
    ) -> Assignment | None:
        state = self._state_store.state
        if (worker := state.workers.get(number)) is None:
            return None
        if worker.aux_task:
            return self._errand(worker.aux_task)
        is_new, is_latest = (
            claim.instance not in worker.instances,
            worker.instances[-1:] == [claim.instance],
        )
        if not claim.follows:
            self._observer.hear(claim.instance)
            self._observer.worker_versions = claim.versions or self._observer.worker_versions
            for trial in (
                state.trials_of(worker) if is_new or (is_latest and not worker.has_claimed) else []
            ):
                self._begin_attempt(trial, worker, claim, max(started, worker.launched), resumes)
        if trials := [
            trial
            for trial in state.trials_of(worker)
            if trial.attempt and (claim.follows or trial.attempt.instance == claim.instance)
        ]:
            return self._assignment(worker, trials)
        may_get_work = claim.follows or (worker.reuse and (is_new or is_latest))
        return (
            Assignment(tasks=[], store=self._address, data={}, kind="wait")
            if may_get_work
            else None
        )

    def _errand(self, aux_task: e.AuxiliaryTask) -> Assignment:
        state = self._state_store.state
        trials = [state.trials[n] for n in (aux_task.trial, *aux_task.finalists) if n is not None]
        tasks = [
            replace(
                self._task(t), checkpoints=[*filter(None, [aux_task.checkpoint or t.checkpoint])]
            )
            for t in trials
        ]
        survey = {}
        if aux_task.is_on_target and state.data:
            survey = {"spec": final_spec(state.manifest).to_json(), "data": asdict(state.data)}
        assert state.spec.data
        data = state.spec.data.to_json()
        return Assignment(
            tasks=tasks, store=self._address, data=data, kind=aux_task.kind, survey=survey
        )

    def _begin_attempt(
        self, trial: TrialState, worker: Worker, claim: Claim, at: float, resumes: bool
    ) -> None:
        if trial.attempt:
            self._state_store.record(
                e.AttemptEnded(at=max(at, trial.attempt.seen), trial=trial.number)
            )
        if not trial.outcome:
            self._meter("queue", max(0.0, at - worker.assigned))
            self._state_store.record(
                e.AttemptStarted(
                    at=at,
                    trial=trial.number,
                    worker=worker.number,
                    instance=claim.instance,
                    after_step=trial.latest.number if resumes and trial.latest else 0,
                )
            )

    def _take(self, trial: TrialState, report: Report, at: float) -> None:
        assert trial.attempt
        if report.warning:
            self.warning = printable(report.warning)
        self._observer.hear(trial.attempt.instance, report.progress)
        ReportHandler(self._state_store, self._scheduler, trial, at).take(report)

    def _task(self, trial: TrialState) -> Task:
        spec = self._state_store.state.spec
        own = [checkpoint.folder for checkpoint in reversed(trial.checkpoints)]
        return Task(
            trial=trial.number,
            attempt=trial.attempts,
            seed=trial.seed,
            config=trial.config,
            checkpoints=[*own, *filter(None, [trial.inherits])],
            step_limit=spec.scheduler.max_steps,
            repeat=trial.number % spec.search.repeats,
            start=trial.start,
        )

    def _assignment(self, worker: Worker, trials: list[TrialState]) -> Assignment:
        spec = self._state_store.state.spec
        kind, search = "train", {}
        if spec.search.algorithm in ONE_SHOT:
            kind = "supernet" if trials[0].stage == SUPERNET else "score"
            search = spec.search.model_dump(include={"algorithm", "settings"})
        return Assignment(
            tasks=[self._task(trial) for trial in trials],
            kind=kind,
            search=search,
            reuse=worker.reuse,
            ranks=worker.ranks,
            pods=worker.pods,
            store=self._address,
            data=spec.data.to_json() if spec.data else {},
            stage=trials[0].stage,
            gpus=sum(trial.attempt.gpus for trial in trials if trial.attempt),
            checkpoint_interval=seconds(spec.checkpoints.interval),
            allowance=self._verdict(trials[0]).allowance,
        )

    def _verdict(self, trial: TrialState) -> Verdict:
        if trial.outcome or trial.attempt is None:
            return Verdict(action="stop")
        state, observed = self._state_store.state, self._observer.observed()
        is_leaving = trial.number in state.paused or trial.is_leaving_pack
        if observed.stopped_by or is_leaving or any(conclude(state, observed)):
            return Verdict(action="pause")
        # As if every slot were busy, so that all who are cut off together keep to the budget.
        assert trial.worker is not None
        slots = shape_of(state.spec.trial).workers(state.spec.budget.parallel)
        busy = {state.trials[number].worker for number in state.running}
        gpus = state.workers[trial.worker].gpus * max(slots, len(busy))
        return Verdict(action="continue", allowance=time_limit(state, observed, trial, gpus))
