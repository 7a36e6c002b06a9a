"""The loop of one run: observe, decide, act."""

import asyncio
import math
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from nasop.api.status import Status
from nasop.api.units import seconds
from nasop.engine.decide import (
    Action,
    DesiredState,
    ReconcilePlan,
    abandon_trials,
    decide,
    demand_of,
    review_spec,
)
from nasop.engine.observe import (
    Conclusion,
    Demand,
    ObservedState,
    Observer,
    Requests,
    RunContext,
    Share,
    StopFiles,
)
from nasop.engine.reconcile.actions import Actions
from nasop.engine.reconcile.background import BackgroundTasks, Call
from nasop.engine.reconcile.webhook import FindUrl, Notifier, no_url
from nasop.engine.runtime import Backend, Exited
from nasop.engine.state import State, StateStore
from nasop.engine.state import events as e
from nasop.engine.status import RunFacts, Trouble, build_status
from nasop.engine.suggest import SchedulerDriver, Suggester, take_request
from nasop.engine.util import Clock, Meter, timed, unmetered
from nasop.engine.workers import WorkerService
from nasop.protocol import StoreAddress
from nasop.store import Store, honours_create

REST_FACTOR = 8
MAX_REST = 0.02
_WORKER_VERBS = ("start", "stop", "collect", "remove")


class Run:
    """Each pass records what is decided, and leaves all that takes time to background tasks."""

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
        find_webhook: FindUrl = no_url,
        ask_share: Callable[[Demand], Share | None] | None = None,
    ) -> None:
        self.root, self.store = root, root.child(address.run)
        self.backend = backend
        self.on_pass: Callable[[], None] = lambda: None
        self._clock = clock
        self._meter = meter
        self._ask_share = ask_share
        self._woken = asyncio.Event()
        backend.on_change = self._woken.set
        self.state_store = StateStore(self.store, self._woken.set, meter)
        self._observer = Observer(backend, clock)
        self._context = context = RunContext(
            self.state_store, self._observer, backend, root, self.store, address, meter
        )
        self._scheduler, self._suggester = SchedulerDriver(context), Suggester(context)
        self.service = WorkerService(context, self._scheduler)
        self._actions = Actions(context, self.service, self._scheduler, self._suggester)
        self._background = BackgroundTasks(address.run, clock, self._woken.set)
        self._stop_files = StopFiles([self.store, root], clock, stop_file_interval)
        self._requests = Requests(self.store)
        self._announced = 0  # the requests that the plan is known to answer
        self._notifier = Notifier(context, find_webhook, lambda: self._status(self._facts()))
        self._desired = desired
        self._reviewed: tuple[int, DesiredState] | None = None  # with the state store's epoch
        self._refusal: Conclusion | None = None
        self._awaits_correction = False  # until its workers have ended
        self._plan: ReconcilePlan | None = None
        self._store_has_locks: bool | None = None

    def want(self, desired: DesiredState) -> None:
        if desired != self._desired:
            if desired.requests != self._desired.requests:
                self._stop_files.next_read = 0.0
            self._desired = desired
            self._plan = None  # no status may pass the old answer off as one to this
            self._woken.set()

    def wake(self) -> None:
        """For news that neither the backend nor the journal brings."""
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
        return seconds(self._state.spec.trial.grace_period) if self._state else 0.0

    @property
    def _state(self) -> State | None:
        return self.state_store.state if self.state_store.exists else None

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
        if self._awaits_correction:
            self._observer.stopped_by.append("a correction of the spec")
        can_decide = self.is_open and self._stop_files.are_known
        if can_decide and not self._awaits_correction:
            self._take_requests()
        self._plan = plan = self._decide() if can_decide else None

        calls = self._calls_of(plan) if plan else self._calls_without_journal()
        deadline = plan.next_deadline if plan else math.inf
        if plan:
            ending = self._ending() if plan.pausing and self._facts().is_settled else None
            notices, next_notice = self._notifier.plan(ending, plan.pausing)
            calls, deadline = calls | notices, min(deadline, next_notice)
        if not self.state_store.is_committed:
            calls["commit"] = self.state_store.commit
        if not self._has_succeeded() or self._desired.requests > self._requests.announced:
            if self._clock() >= self._stop_files.next_read:
                calls["stop files"] = self._read_folder
            else:
                deadline = min(deadline, self._stop_files.next_read)
        return min(deadline, self._background.ensure(calls))

    def _review_spec(self) -> None:
        """Puts the desired spec into the journal, or refuses it."""
        desired, epoch = self._desired, self.state_store.epoch
        is_drained = self._awaits_correction and not (self._state and self._state.workers)
        if self._reviewed == (epoch, desired) and not is_drained:
            return
        if self._reviewed and self._reviewed[0] != epoch:
            self._observer.wake()
        self._reviewed = epoch, desired
        answer = review_spec(desired, self._state, self._clock())
        self._refusal = answer if isinstance(answer, Conclusion) else None
        self._awaits_correction = False
        if not (isinstance(answer, e.SpecApplied) and epoch):  # before a load, nothing is known
            return
        if answer.corrects and (state := self.state_store.state).workers:
            self._awaits_correction = True
            # Its workers are collected under the spec that they ran by, and by the new owner.
            spec, is_ours = state.written.to_json(), state.owner == desired.owner
            taken = e.SpecApplied(at=answer.at, spec=spec, owner=desired.owner, generation=-1)
            self.state_store.record(*[] if is_ours else [taken])
            return
        ended = abandon_trials(self.state_store.state, answer.at) if answer.corrects else []
        self.state_store.record(*ended, answer)
        self._stop_files.forget_if_old()

    async def _read_folder(self) -> None:
        """The requests first, so that a run that seems finished does not end before them."""
        await self._requests.read(self._desired.requests)
        await self._stop_files.read()

    def _take_requests(self) -> None:
        state = self.state_store.state
        for request in self._requests.after(state.requests):
            self.state_store.record(*take_request(state, request, self._clock()))
        self._announced = self._requests.announced

    def _stop_flags(self) -> list[str]:
        before = self._state.stopped_by if self._state else []
        return [*self._desired.stopped_by, *self._stop_files.flags(before)]

    def _decide(self) -> ReconcilePlan:
        while True:
            state = self.state_store.state
            if self._ask_share:
                self._observer.share = self._ask_share(demand_of(state, self.observed()))
            plan = decide(state, self._observer.survey(state), self._scheduler.fill)
            if not plan.events:
                self._observer.is_pausing = plan.pausing
                return plan
            self.state_store.record(*plan.events)
            self.service.wake_claims()

    def _calls_of(self, plan: ReconcilePlan) -> dict[Hashable, Call]:
        is_behind = not plan.pausing and self._scheduler.is_behind
        actions = [*plan.actions, *[Action("catch up", 0)] * is_behind]
        calls: dict[Hashable, Call] = {
            _key(action): partial(self._actions.perform, action) for action in actions
        }
        if self._store_has_locks is None:
            calls["probe"] = self._probe_store
        return calls

    def _calls_without_journal(self) -> dict[Hashable, Call]:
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
        """And has no auxiliary task left that a stop file should end."""
        plan = self._plan
        if not (plan and plan.conclusion and plan.conclusion.phase == "Succeeded"):
            return False
        return not plan.aux_task and self.state_store.state.auxiliary.worker is None

    def status(self) -> Status | None:
        """None while the run is opening and there is nothing to say."""
        facts, is_reviewed = self._facts(), self._reviewed and self._reviewed[1] == self._desired
        if not is_reviewed or not (self._plan or facts.trouble or self._refusal):
            return None
        is_settled = facts.is_settled and not (self._awaits_correction or self._ending())
        return self._status(replace(facts, is_settled=is_settled))

    def _ending(self) -> e.Notified | None:
        """What the webhook has yet to be told."""
        plan = self._plan
        return self._notifier.due_at_end(self._refusal or plan.conclusion) if plan else None

    def _status(self, facts: RunFacts) -> Status:
        status = build_status(self._state, self._observer.observed(), self.store.url, facts)
        # The resource may tell of more than there are, as after its store was emptied.
        requests = max(status.requests or 0, self._announced)
        return status.model_copy(update={"requests": requests or None})

    def _facts(self) -> RunFacts:
        plan, state, troubles = self._plan, self._state, self._background.troubles
        trouble = troubles.get("commit") or next(iter(troubles.values()), None)
        views = self.backend.observe().values()
        is_settled = is_idle = all(isinstance(view, Exited) for view in views)
        if plan and state:
            is_busy = views or plan.actions or plan.aux_task or state.workers
            is_settled = self.state_store.is_committed and not is_busy
        return RunFacts(
            conclusion=self._refusal or (plan.conclusion if plan else None),
            stop_flags=self._stop_flags(),
            is_pausing=plan is None or plan.pausing,
            is_idle=is_idle,
            is_settled=is_settled,
            trouble=trouble,
            warnings=self._warnings(trouble),
        )

    def _warnings(self, trouble: Trouble | None) -> list[str]:
        is_store_down = trouble and trouble.reason == "StoreUnavailable"
        found = [] if is_store_down else self._stop_files.problems()
        if self._store_has_locks is False:
            found.append("The store ignores If-None-Match: never let two operators share it.")
        return [*found, *self._context.warnings.values(), *filter(None, [self._suggester.warning])]


def _key(action: Action) -> Hashable:
    """Actions on one worker take turns, but for reading, which lasts as long as it runs."""
    if action.verb in ("suggest", "fork"):
        return "searcher"
    return ("worker", action.subject) if action.verb in _WORKER_VERBS else action
