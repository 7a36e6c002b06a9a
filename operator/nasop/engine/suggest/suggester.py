"""Asks the searcher for new trials, off the loop."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from nasop.api.errors import SpecError
from nasop.api.one_shot import ONE_SHOT
from nasop.api.spec import Spec
from nasop.engine.observe import RunContext
from nasop.engine.state import events as e
from nasop.engine.state import halt_for
from nasop.engine.suggest.creation import numbered
from nasop.engine.suggest.lineage import (
    ancestry,
    find_controller,
    find_loaded,
    fork_point,
    supernet_of,
)
from nasop.engine.suggest.observations import Cursor
from nasop.engine.suggest.profiling import fit_cost_model, sizer_of
from nasop.engine.suggest.proposer import Proposer, Vary, VaryFailed
from nasop.engine.suggest.transitions import supernet_trial
from nasop.engine.suggest.warmstart import warm_start
from nasop.engine.util import clip, compute, printable, timed
from nasop.engine.validation import SEARCH, SUPERNET, Sizer
from nasop.protocol import Start
from nasop.schedule import Fork
from nasop.search import learns
from nasop.search.policy import Policy
from nasop.space.values import canonical

# Reading a long run's results takes seconds, in which other runs and the Lease need the loop.
CONFIGS_AT_ONCE = 1024

log = logging.getLogger(__name__)


class Suggester:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._root, self._folder = context.root, context.address.run
        self._version: tuple[int, int] | None = None  # the proposer's epoch and revision
        self._proposer: Proposer | None = None
        self._cursor = Cursor()

    @property
    def warning(self) -> str:
        return self._proposer.warning if self._proposer else ""

    async def suggest(self) -> None:
        """Records the trials of one new config, or that there is none."""
        state = self._context.state
        spec, search = state.manifest, state.manifest.search
        data, where = state.data, (self._root, self._folder)
        if spec.hardware and data and not state.cost_model:
            await self._look_up("ProfileFailed", lambda: fit_cost_model(state, *where))
        elif spec.hardware and spec.hardware.profile_only:
            return
        elif spec.load and not state.loaded:
            await self._look_up("LoadFailed", lambda: find_loaded(spec, *where))
        elif state.stage == SUPERNET:
            if not state.stages[SUPERNET].configs:
                await self._look_up("ProfileFailed", self._supernet_trial)
        elif (search.warm_start or search.members) and not state.warm_start:
            await self._look_up("WarmStartFailed", lambda: warm_start(spec, *where))
        elif state.points:
            await self._add(state.points[0])
        elif (trials := await self._ask(Proposer.ask)) is not None and state.room > 0:
            assert self._proposer
            parents, start = ancestry(state, self._proposer.last_parent)
            created = tuple(replace(trial, parents=parents, start=start) for trial in trials)
            refusal = self._proposer.last_refusal
            self._context.record(*created or (e.SpaceUsedUp(last_refusal=refusal),))

    async def _add(self, point: dict[str, Any]) -> None:
        state = self._context.state
        trials = await self._ask(lambda proposer, config: proposer.ask_point(config, point))
        if trials:
            start = ancestry(state, None)[1]
            self._context.record(*(replace(t, start=start, is_added=True) for t in trials))
        elif trials is not None and self._proposer:
            text = (
                f"The point {clip(canonical(point), 150)} is skipped. {self._proposer.last_refusal}"
            )
            self._context.record(e.PointSkipped(at=self._context.now(), message=printable(text)))

    async def fork(self, fork: Fork, vary: Vary) -> None:
        """Replaces the paused trial by a child, or resumes it if there can be none."""
        state = self._context.state
        parent = state.trials[fork.parent]

        def ask(proposer: Proposer, config: int) -> list[e.TrialCreated]:
            """Within the space, a child might not suit the weights of a parent outside it."""
            decisions = parent.current_decisions
            return [] if parent.is_outside else proposer.ask_child(config, decisions, vary)

        trials = await self._ask(ask)
        if trials is None or state.room <= 0 or fork.replaced not in state.paused:
            return
        # Chosen only now: a sweep that is under way could remove one that was chosen earlier.
        source, now = fork_point(state, parent), self._context.now()
        if not (trials and source):
            self._context.record(e.TrialResumed(at=now, trial=fork.replaced))
            return
        message = f"Replaced by trial {trials[0].trial}, a child of trial {parent.number}."
        self._context.record(
            e.TrialEnded(at=now, trial=fork.replaced, outcome="Pruned", message=message),
            *(replace(trial, parents=[parent.number], inherits=source) for trial in trials),
        )

    def _sizer(self) -> Sizer:
        return sizer_of(self._context.state, self._context.store)

    def _supernet_trial(self) -> e.TrialCreated:
        state = self._context.state
        return numbered(state, [[supernet_trial(state, self._sizer())]], self._context.now())[0]

    async def _look_up(self, failure: str, find: Callable[[], e.Event]) -> None:
        """Records what is found in the store, or halts for the reason `failure`."""
        epoch, manifest = self._context.epoch, self._context.state.manifest
        try:
            event = await asyncio.to_thread(find)
        except SpecError as error:
            event = halt_for(failure, error, self._context.now())
        if self._context.epoch == epoch and self._context.state.manifest is manifest:
            self._context.record(event)

    async def _fetch_inputs(
        self, spec: Spec, supernet: Start | None
    ) -> tuple[Sizer, Policy | None]:
        """What a new proposer needs from the store."""

        def fetch() -> tuple[Sizer, Policy | None]:
            return self._sizer(), find_controller(spec, supernet, self._root, self._folder)

        needs_store = spec.hardware or spec.search.algorithm in ONE_SHOT
        return await asyncio.to_thread(fetch) if needs_store else fetch()

    async def _ask(
        self, question: Callable[[Proposer, int], list[e.TrialCreated]]
    ) -> list[e.TrialCreated] | None:
        """None if the state or spec changed meanwhile, or the searcher has failed."""
        state, epoch, proposer = self._context.state, self._context.epoch, self._proposer
        spec, config, supernet = state.spec, len(state.searched), supernet_of(state)
        if state.stage != SEARCH:
            return None
        version = epoch, state.revision
        if self._version != version or not (proposer and _basis(proposer.spec) == _basis(spec)):
            proposer, self._cursor = None, Cursor(learns(spec.search.algorithm))
        self._version = None  # after any failure, the next call makes a new proposer
        news = [self._cursor.advance(state, CONFIGS_AT_ONCE)]
        while self._cursor.is_behind(state):
            await asyncio.sleep(0)
            news.append(self._cursor.advance(state, CONFIGS_AT_ONCE))
        sizer, controller = None, None
        try:
            if proposer is None:
                sizer, controller = await self._fetch_inputs(spec, supernet)
        except SpecError as error:
            reason = "ProfileFailed" if error.path == "spec.hardware" else "LoadFailed"
            self._context.record(halt_for(reason, error, self._context.now()))
            return None

        def ask() -> tuple[Proposer, list[e.TrialCreated]]:
            asked = Proposer(spec, sizer, controller) if sizer else proposer
            assert asked
            for results in news:
                asked.tell(results)
            return asked, question(asked, config)

        try:
            with timed(self._context.meter, "suggest"):
                self._proposer, trials = await compute("searcher", ask)
        except VaryFailed as failure:
            log.warning("%s: the scheduler failed.", self._folder, exc_info=failure)
            self._context.record(halt_for("SchedulerFailed", failure.args[0], self._context.now()))
            return None
        except Exception as error:
            log.warning("%s: the searcher failed.", self._folder, exc_info=error)
            self._context.record(halt_for("SearcherFailed", error, self._context.now()))
            return None
        if self._context.epoch != epoch or state.spec is not spec:
            return None
        self._version = version
        return numbered(state, [trials], self._context.now())


def _basis(spec: Spec) -> object:
    """What a proposer depends on, of all that an edit can change besides the space."""
    return spec.budget, spec.search, spec.trial.resources
