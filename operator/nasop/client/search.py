"""Ask and tell: the engine's searchers in a loop of your own."""

import copy
import math
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, SupportsFloat

from nasop.api.errors import SpecError, did_you_mean, validate
from nasop.api.one_shot import ONE_SHOT
from nasop.api.spec import Spec
from nasop.client.history import History, numbers_in, read_history
from nasop.client.manifests import as_json
from nasop.engine.decide import never_resumed
from nasop.engine.observe import (
    ObservedState,
    duration_left,
    gpu_seconds_left,
    has_too_many_failures,
)
from nasop.engine.state import (
    Result,
    State,
    TrialState,
    apply_event,
    best_result,
    fail,
    pareto_front,
    point_of,
)
from nasop.engine.state import events as e
from nasop.engine.suggest import Cursor, Proposer, SchedulerDriver
from nasop.engine.validation import Sizer, check_spec
from nasop.protocol import Cause, Metrics
from nasop.schedule import Fork, Resume, Wait

Told = Mapping[str, SupportsFloat | None]

_REPORTED: Any = object()


@dataclass(frozen=True, kw_only=True)
class Trial:
    """A config to train, or with `metrics` a result.

    - `step` is how many steps the trial has done.
    - `parent` is, under `pbt`, the trial whose weights this one takes.
    - `metrics` is set in `Search.best` and `Search.front`. It holds what was told, or with
      `search.repeats` the mean.
    """

    number: int
    seed: int
    parameters: dict[str, Any] = field(hash=False)
    config: dict[str, Any] = field(hash=False)
    step: int = field(default=0, compare=False)
    parent: int | None = field(default=None, compare=False)
    metrics: Metrics = field(default_factory=dict, hash=False)


class _Run:
    """A state without a journal. Its clock runs by `seconds`, once a report has given them."""

    epoch = 0

    def __init__(self, spec: Spec) -> None:
        applied = e.SpecApplied(at=0.0, spec=spec.to_json(), owner="", generation=1)
        self.state: State = apply_event(None, applied)
        self.told_time: float | None = None
        self.called: dict[int, float] = {}  # by trial, on the real clock

    def now(self) -> float:
        return self.told_time or time.time()

    def observed(self) -> ObservedState:
        return ObservedState(now=self.now(), workers={})

    def time_of(self, trial: TrialState, seconds: float | None) -> float:
        """When it has got to its next call, which may have said how long that took."""
        assert trial.attempt
        since, self.called[trial.number] = self.called[trial.number], time.time()
        if seconds is None and not self.told_time:
            return time.time()
        at = trial.attempt.seen + (time.time() - since if seconds is None else float(seconds))
        self.told_time = max(self.told_time or at, at)
        return at

    def record(self, *events: e.Event) -> None:
        for event in events:
            apply_event(self.state, event)
            if isinstance(event, e.Halted):
                raise RuntimeError(event.message)


class Search:
    """nasop's searchers and schedulers in a loop of your own. It stores nothing.

    - `spec` is the `spec` of a manifest. A bad one raises `SpecError`.
    - `history` has a list for each earlier search, of maps with `parameters` and `metrics`.

    Any number of trials may be in flight. A `Search` is not safe to share between threads.
    """

    def __init__(self, spec: Mapping[str, Any], history: History | None = None) -> None:
        if not isinstance(spec, Mapping):
            raise SpecError("spec", f"expected a map, not {spec!r:.80}")
        if "apiVersion" in spec and "spec" in spec:
            raise SpecError("spec", 'this is a whole manifest; pass its "spec"')
        self._spec = validate(Spec, as_json(spec), "spec")
        if self._spec.scheduler.algorithm == "pbt":  # `report` counts steps as the SDK's does
            trial = self._spec.trial.model_copy(update={"sdk": True})
            self._spec = self._spec.model_copy(update={"trial": trial})
        check_spec(self._spec, runnable=False)
        search = self._spec.search
        needs_store = {
            "search.warmStart": search.warm_start,
            "search.members": search.members,
            "search.algorithm": search.algorithm in ONE_SHOT,
            "load": self._spec.load,
            "hardware": self._spec.hardware,
            "confirm": self._spec.confirm,
            "retrain": self._spec.retrain,
            "webhook": self._spec.webhook,
        }
        for name in (name for name, is_given in needs_store.items() if is_given):
            raise SpecError(f"spec.{name}", "needs a store, and a Search has none")
        self._run = _Run(self._spec)
        self._state, self._record = self._run.state, self._run.record
        if history is not None:
            self._record(read_history(self._spec, history))
        self._proposer = Proposer(self._spec, Sizer(self._spec, self._state.data))
        self._scheduler = SchedulerDriver(self._run)
        self._cursor = Cursor()
        self._told: dict[int, Metrics] = {}  # at each trial's end
        self._waiting: deque[int] = deque()  # the further repeats of a config

    def ask(self) -> Trial | None:
        """Returns a new trial, or a paused one that is to go on from its `step`.

        Returns None once a target is met, or the budget or the space is used up. A trial's time
        runs from this call.
        """
        state = self._state
        if state.on_target is not None or has_too_many_failures(state) or self._is_out_of_time():
            return None
        if not (self._waiting or self._resume()) and state.room > 0:
            self._proposer.tell(self._cursor.advance(state))
            created = self._proposer.ask(state.configs)
            self._record(*created or (e.SpaceUsedUp(),))
            self._waiting += [each.trial for each in created]
            if not created:
                self._resume()
        now = self._run.now()
        if not self._waiting:
            if not state.active:
                self._record(*(never_resumed(state, n, now) for n in sorted(state.paused)))
            return None
        trial, worker = self._trial(self._waiting.popleft()), state.next_worker
        number, gpus = trial.number, self._spec.trial.resources.gpus
        self._run.called[number] = time.time()
        self._record(
            e.WorkerLaunched(at=now, worker=worker, trials=[number], gpus=gpus),
            e.AttemptStarted(
                at=now, trial=number, worker=worker, instance="", after_step=trial.step
            ),
        )
        return trial

    def report(self, trial: Trial, metrics: Told, seconds: float | None = None) -> bool:
        """Ends a step. False if the trial is now paused, pruned or failed, and needs no `tell`.

        `seconds` is what the step has cost, in place of the time on the clock.
        """
        own, spec = self._running(trial), self._spec
        assert own.attempt
        if seconds is not None and not 0 <= seconds < math.inf:
            raise ValueError(f"seconds must be a number from 0 up, not {seconds!r}")
        if self._has_reached_end(own):
            raise ValueError(f"trial {own.number} has reached scheduler.maxSteps; tell ends it")
        values = self._read(metrics, own.size, spec.steering_metrics[:1])
        for name in spec.steering_metrics[1:]:
            if name in metrics and metrics[name] is None:  # it is not known yet
                del values[name]
        at = self._run.time_of(own, seconds)
        if self._is_broken(values):
            self._end(own, fail(spec, own, Cause.DIVERGED, "", at), at)
            return False
        self._add_step(own, own.attempt.step + 1, values, at)
        if spec.scheduler.algorithm == "none":
            return True
        step, goes_on = own.attempt.step, not self._has_reached_end(own)
        if goes_on and self._scheduler.is_behind:
            self._catch_up()
        point = point_of(spec, own.standing | values)
        match self._scheduler.judge(own.number, step, point, goes_on):
            case "pause":
                why = self._scheduler.explain(own.number, "Paused", step)
                self._end(own, e.TrialPaused(at=at, trial=own.number, message=why), at)
            case "prune":
                why = self._scheduler.explain(own.number, "Pruned", step)
                self._end(
                    own, e.TrialEnded(at=at, trial=own.number, outcome="Pruned", message=why), at
                )
        return own.attempt is not None

    def tell(self, trial: Trial, metrics: Told | None = _REPORTED) -> None:
        """Ends a trial. After reports it needs no metrics, and any that it has join the last step.

        With None, or an objective that is None, NaN or infinite, the trial has failed.
        """
        own, spec = self._running(trial), self._spec
        assert own.attempt
        if metrics is _REPORTED and not own.latest:
            if own.parents:  # its parent had no step left
                at = self._run.now()
                return self._end(own, e.TrialEnded(at=at, trial=own.number, outcome="Pruned"), at)
            raise TypeError(f"trial {own.number} has reported no step, so tell needs its metrics")
        has_failed = metrics is None or (
            isinstance(metrics, Mapping) and not (metrics or own.latest)
        )
        known = own.size | own.standing | (own.latest.metrics if own.latest else {})
        told = {} if metrics is _REPORTED or metrics is None else metrics
        values = {} if has_failed else self._read(told, known, spec.steering_metrics)
        at = self._run.time_of(own, 0 if self._run.told_time and own.latest else None)
        if has_failed or self._is_broken(values):
            ending = fail(spec, own, Cause.DIVERGED if values else Cause.CRASHED, "", at)
        else:
            if not own.latest or values != own.latest.metrics:
                self._add_step(own, max(1, own.attempt.step), values, at)
            self._told[own.number] = numbers_in(told)
            ending = e.TrialEnded(at=at, trial=own.number, outcome="Succeeded")
        return self._end(own, ending, at)

    @property
    def best(self) -> Trial | None:
        """The best trial on the first objective, of those that meet the constraints."""
        result = best_result(self._state)
        return self._scored(result) if result else None

    @property
    def front(self) -> list[Trial]:
        """The trials that meet the constraints, and that no other beats on every objective."""
        return [self._scored(result) for result in pareto_front(self._state)]

    def _resume(self) -> bool:
        """Offers the free slot to the scheduler."""
        if self._state.paused and self._scheduler.is_behind:
            self._catch_up()
        while isinstance(answer := self._scheduler.fill() if self._state.paused else None, Wait):
            self._catch_up()
        match answer:
            case Fork() if self._fork(answer):
                pass
            case Resume(number) | Fork(number):
                self._record(e.TrialResumed(at=self._run.now(), trial=number))
                self._waiting.append(number)
            case e.Halted():
                self._record(answer)
        return bool(self._waiting)

    def _fork(self, fork: Fork) -> bool:
        """The caller keeps the weights, so a child starts where its parent stands now."""
        state, parent = self._state, self._state.trials[fork.parent]
        if self._has_reached_end(parent):
            return False
        self._proposer.tell(self._cursor.advance(state))
        vary = self._scheduler.variation()
        for child in self._proposer.ask_child(state.configs, parent.decisions, vary):
            self._record(
                e.TrialEnded(at=self._run.now(), trial=fork.replaced, outcome="Pruned"),
                replace(child, parents=[parent.number], inherits="in memory"),
            )
            self._waiting.append(child.trial)
        return bool(self._waiting)

    def _catch_up(self) -> None:
        if halt := self._scheduler.catch_up()():
            self._record(halt)

    def _running(self, trial: Trial) -> TrialState:
        if not isinstance(trial, Trial):
            raise TypeError(f"expected a trial that ask() returned, not {trial!r:.80}")
        number, trials = trial.number, self._state.trials
        own = trials[number] if 0 <= number < len(trials) else None
        if not (own and own.attempts and own.seed == trial.seed):
            raise ValueError(f"trial {number} was not asked of this search")
        if own.cause == Cause.DIVERGED:
            raise ValueError(f"trial {number} has failed already, as an objective was no number")
        if own.outcome and own.outcome != "Pruned":
            raise ValueError(f"trial {number} has been told its result already")
        if not own.attempt:
            raise ValueError(f"trial {number} is not running, and needs no tell. {own.message}")
        return own

    def _has_reached_end(self, own: TrialState) -> bool:
        last = self._spec.scheduler.max_steps
        return bool(last and own.latest and own.latest.number >= last)

    def _is_broken(self, values: Metrics) -> bool:
        return any(values.get(objective.metric, 0) is None for objective in self._spec.objectives)

    def _add_step(self, own: TrialState, step: int, values: Metrics, at: float) -> None:
        assert own.attempt
        sequence = own.attempt.sequence + 1
        self._record(
            e.StepReported(at=at, trial=own.number, sequence=sequence, step=step, metrics=values),
            e.RecordsFiled(trial=own.number, steps=own.steps_recorded + 1),  # there are no files
        )

    def _end(self, own: TrialState, ending: e.Event, at: float) -> None:
        assert own.worker is not None
        self._record(
            e.AttemptEnded(at=at, trial=own.number), ending, e.WorkerEnded(worker=own.worker)
        )

    def _is_out_of_time(self) -> bool:
        observed = self._run.observed()
        lefts = duration_left(self._state, observed), gpu_seconds_left(self._state, observed)
        return any(left is not None and left <= 0 for left in lefts)

    def _read(self, metrics: Mapping[str, Any], known: Metrics, needed: list[str]) -> Metrics:
        if not isinstance(metrics, Mapping):
            example = {self._spec.objectives[0].metric: 0.5}
            raise TypeError(f"metrics must be a map such as {example}, not {metrics!r:.80}")
        values = numbers_in(metrics)
        for name in [] if self._is_broken(values) else self._spec.steering_metrics:
            if name in metrics and name not in values:
                raise TypeError(f'"{name}" must be a number, not {metrics[name]!r:.80}')
            if name in needed and name not in values and name not in known:
                raise ValueError(
                    f'the metrics lack "{name}"{did_you_mean(name, map(str, metrics))}'
                )
        return known | values

    def _trial(self, number: int) -> Trial:
        own = self._state.trials[number]
        parameters, config = copy.deepcopy(own.parameters), copy.deepcopy(own.config)
        parent = own.parents[0] if own.parents and not own.latest else None
        latest = own.latest if parent is None else self._state.trials[parent].latest
        return Trial(
            number=number,
            seed=own.seed,
            parameters=parameters,
            config=config,
            step=latest.number if latest else 0,
            parent=parent,
        )

    def _scored(self, result: Result) -> Trial:
        number = result.trial.number
        return replace(self._trial(number), metrics=self._told.get(number, {}) | result.metrics)
