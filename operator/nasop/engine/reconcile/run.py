"""The loop of one run: observe, decide, act."""

import asyncio
import math
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial

from nasop.api.status import Status
from nasop.api.units import seconds
from nasop.engine.decide import Action, DesiredState, ReconcilePlan, decide, review_spec
from nasop.engine.observe import Conclusion, ObservedState, Observer, StopFiles
from nasop.engine.reconcile.actions import Actions
from nasop.engine.reconcile.background import BackgroundTasks, Work
from nasop.engine.reconcile.records import RecordWriter
from nasop.engine.runtime import Backend, Exited
from nasop.engine.state import StateStore
from nasop.engine.state import events as e
from nasop.engine.status import Trouble, phase_of, summarize
from nasop.engine.suggest import SchedulerDriver, Suggester
from nasop.engine.util import Clock, Meter, clip, timed, unmetered
from nasop.engine.workers import WorkerService
from nasop.protocol import StoreAddress
from nasop.store import Store, honours_create

REST_FACTOR = 8
MAX_REST = 0.02
_WORKER_VERBS = ("start", "stop", "collect", "remove")


class Run:
    """Each pass records what is decided, and leaves all that takes time to chores."""

    def __init__(
        self,
        root: Store,
        address: StoreAddress,
        backend: Backend,
        desired: DesiredState,
        *,
        clock: Clock = time.time,
        stop_file_interval: Callable[[], float] = lambda: 2.0,
        meter: Meter = unmetered,
    ) -> None:
        self.root, self.store = root, root.child(address.run)
        self.backend = backend
        self.on_pass: Callable[[], None] = lambda: None
        self._clock = clock
        self._meter = meter
        self._woken = asyncio.Event()
        backend.on_change = self._woken.set
        self.state_store = StateStore(self.store, self._woken.set, meter)
        self._observer = Observer(backend, clock)
        self._scheduler = SchedulerDriver(self.state_store, clock)
        self._suggester = Suggester(self.state_store, clock, root, address.run, meter)
        self.service = WorkerService(
            self.state_store, self._scheduler, self._observer, self.store, address, meter
        )
        self._actions = Actions(
            self.state_store,
            self.service,
            self._scheduler,
            self._suggester,
            self._observer,
            backend,
            self.store,
            address,
            RecordWriter(self.state_store, self._observer, self.store, address.run.split("/")[-2]),
        )
        self._background = BackgroundTasks(address.run, clock, self._woken.set)
        self._stop_files = StopFiles([self.store, root], clock, stop_file_interval)
        self._desired = desired
        self._reviewed: tuple[int, DesiredState] | None = None  # with the ledger's epoch
        self._refusal: Conclusion | None = None
        self._plan: ReconcilePlan | None = None
        self._store_has_locks: bool | None = None

    def want(self, desired: DesiredState) -> None:
        if desired != self._desired:
            self._desired = desired
            self._plan = None  # no status may pass the old answer off as one to this wish
            self._woken.set()

    @property
    def is_open(self) -> bool:
        """Whether the journal is loaded, and ours to write."""
        return self.state_store.exists and self.state_store.state.owner == self._desired.owner

    @property
    def generation(self) -> int:
        return self._desired.generation

    @property
    def grace_period(self) -> float:
        return (
            seconds(self.state_store.state.spec.trial.grace_period)
            if self.state_store.exists
            else 0.0
        )

    @property
    def has_store_trouble(self) -> bool:
        troubles = self._background.troubles.values()
        return any(t.reason == "StoreUnavailable" for t in troubles) or bool(
            self._stop_files.problems()
        )

    def observed(self) -> ObservedState:
        return self._observer.observed()

    async def drive(self) -> None:
        """Runs until it is cancelled, which leaves the workers alone."""
        try:
            while True:
                began = self._clock()
                with timed(self._meter, "reconcile"):
                    deadline = self._pass()
                self._woken.clear()  # the pass has seen all that it recorded itself
                self.on_pass()
                # News that comes meanwhile shares a pass, so a wide run cannot hog the loop.
                await asyncio.sleep(min((self._clock() - began) * REST_FACTOR, MAX_REST))
                timeout = None if deadline == math.inf else max(1e-3, deadline - self._clock())
                with suppress(TimeoutError):
                    async with asyncio.timeout(timeout):
                        await self._woken.wait()
        finally:
            await self._background.cancel()

    def _pass(self) -> float:
        """Returns when the next one is due, if nothing happens before."""
        self._review_spec()
        self._observer.stopped_by = self._stop_flags()
        self._observer.stopped_trials = (
            self._desired.stopped_trials | self._stop_files.stopped_trials
        )
        if self._refusal:
            self._observer.stopped_by.append(self._refusal.reason)
        can_decide = self.is_open and self._stop_files.are_known
        self._plan = plan = self._decide() if can_decide else None

        work = self._work_of(plan) if plan else self._work_without_journal()
        deadline = plan.next_deadline if plan else math.inf
        if not self.state_store.is_committed:
            work["commit"] = self.state_store.commit
        if not self._has_succeeded():
            if self._clock() >= self._stop_files.next_read:
                work["stop files"] = self._stop_files.read
            else:
                deadline = min(deadline, self._stop_files.next_read)
        return min(deadline, self._background.ensure(work))

    def _review_spec(self) -> None:
        """Puts the wished spec into the journal, or objects to it."""
        desired, epoch = self._desired, self.state_store.epoch
        if self._reviewed == (epoch, desired):
            return
        if self._reviewed and self._reviewed[0] != epoch:
            self._observer.wake()
        self._reviewed = epoch, desired
        state = self.state_store.state if self.state_store.exists else None
        answer = review_spec(desired, state, self._clock())
        self._refusal = answer if isinstance(answer, Conclusion) else None
        if isinstance(answer, e.SpecApplied) and epoch:  # before the first load, nothing is known
            self.state_store.record(answer)
            self._stop_files.forget_if_old()

    def _stop_flags(self) -> list[str]:
        before = self.state_store.state.stopped_by if self.state_store.exists else []
        return [*self._desired.stopped_by, *self._stop_files.flags(before)]

    def _decide(self) -> ReconcilePlan:
        while True:
            state = self.state_store.state
            plan = decide(state, self._observer.survey(state), self._scheduler.fill)
            if not plan.events:
                self._observer.is_pausing = plan.pausing
                return plan
            self.state_store.record(*plan.events)
            self.service.wake_claims()

    def _work_of(self, plan: ReconcilePlan) -> dict[Hashable, Work]:
        work: dict[Hashable, Work] = {
            _key(action): partial(self._actions.perform, action) for action in plan.actions
        }
        if self._store_has_locks is None:
            work["probe"] = self._probe_store
        return work

    def _work_without_journal(self) -> dict[Hashable, Work]:
        """Stopping needs none, so that it works while the store is down."""
        return {
            _key(Action("stop", number)): partial(self.backend.stop, number)
            for number, view in self.backend.observe().items()
            if self._observer.stopped_by and not (isinstance(view, Exited) or view.stopping)
        }

    async def _probe_store(self) -> None:
        await self.state_store.commit()
        self._store_has_locks = await asyncio.to_thread(honours_create, self.store)

    def _has_succeeded(self) -> bool:
        """And has no errand left that a stop file should end."""
        conclusion = self._plan and self._plan.conclusion
        if not (conclusion and conclusion.phase == "Succeeded"):
            return False
        return not any(worker.aux_task for worker in self.state_store.state.workers.values())

    def status(self) -> Status | None:
        """None while the run is opening and there is nothing to say."""
        plan, trouble = self._plan, self._trouble()
        reviewed = self._reviewed and self._reviewed[1] == self._desired
        if not reviewed or not (plan or trouble or self._refusal):
            return None
        status, state = Status(), self.state_store.state if self.state_store.exists else None
        if state:
            pausing = plan is None or plan.pausing
            status = summarize(state, self._observer.observed(), self.store.url, pausing)
        flags = self._stop_flags()
        views = self.backend.observe().values()
        idle = all(isinstance(view, Exited) for view in views)
        settled = idle
        if plan and state:
            settled = self.state_store.is_committed and not (views or plan.actions or state.workers)
        conclusion = self._refusal or (plan.conclusion if plan else None)
        phase, reason, message = phase_of(status, conclusion, flags, trouble, idle, settled)
        return status.model_copy(
            update={
                "phase": phase,
                "reason": reason,
                "message": clip(message, 1000),
                "stopped_by": ", ".join(flags) or None,
                "storage": self.store.url,
                "warnings": [clip(text) for text in status.warnings + self._warnings(reason)][:5],
            }
        )

    def _trouble(self) -> Trouble | None:
        troubles = self._background.troubles
        return troubles.get("commit") or next(iter(troubles.values()), None)

    def _warnings(self, shown_reason: str) -> list[str]:
        trouble = self._trouble()
        found = [trouble.message] if trouble and trouble.reason != shown_reason else []
        if not (trouble and trouble.reason == "StoreUnavailable"):
            found += self._stop_files.problems()
        if self._store_has_locks is False:
            found.append("The store ignores If-None-Match: never let two operators share it.")
        others = self.service.warning, self._actions.sweep_problem, self._suggester.warning
        return found + [text for text in others if text]


def _key(action: Action) -> Hashable:
    """Actions on one worker take turns, but for reading, which lasts as long as it runs."""
    if action.verb in ("suggest", "fork"):
        return "searcher"
    return ("worker", action.subject) if action.verb in _WORKER_VERBS else action
