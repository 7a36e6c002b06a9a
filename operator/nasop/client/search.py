"""Ask and tell: the engine's searchers in a loop of your own."""

import copy
import math
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, SupportsFloat

from nasop.api.errors import SpecError, did_you_mean, validate
from nasop.api.one_shot import ONE_SHOT
from nasop.api.spec import Spec
from nasop.client.manifests import as_json
from nasop.engine.observe import (
    ObservedState,
    duration_left,
    gpu_seconds_left,
    has_too_many_failures,
)
from nasop.engine.state import Result, apply_event, best_result, fail, pareto_front
from nasop.engine.state import events as e
from nasop.engine.suggest import Cursor, Proposer
from nasop.engine.validation import Sizer, check_spec
from nasop.protocol import Cause, Metrics


@dataclass(frozen=True, kw_only=True)
class Trial:
    number: int
    seed: int
    parameters: dict[str, Any] = field(hash=False)
    config: dict[str, Any] = field(hash=False)
    # Of `best` and `front`: what was told, and with `search.repeats` its mean.
    metrics: Metrics = field(default_factory=dict, hash=False)


class Search:
    """`spec` is the `spec` of a manifest. Raises SpecError, naming the field and the cause.

    Any number of trials may be in flight. It is not safe to share between threads.
    """

    def __init__(self, spec: Mapping[str, Any]) -> None:
        if not isinstance(spec, Mapping):
            raise SpecError("spec", f"expected a map, not {spec!r:.80}")
        if "apiVersion" in spec and "spec" in spec:
            raise SpecError("spec", 'this is a whole manifest; pass its "spec"')
        self._spec = validate(Spec, as_json(spec), "spec")
        check_spec(self._spec, runnable=False)
        search = self._spec.search
        needs_store = {
            "search.warmStart": search.warm_start,
            "search.members": search.members,
            "search.algorithm": search.algorithm in ONE_SHOT,
            "load": self._spec.load,
            "hardware": self._spec.hardware,
            "retrain": self._spec.retrain,
        }
        for name in (name for name, is_given in needs_store.items() if is_given):
            raise SpecError(f"spec.{name}", "needs a store, and a Search has none")
        applied = e.SpecApplied(at=0.0, spec=self._spec.to_json(), owner="", generation=1)
        self._state = apply_event(None, applied)
        self._proposer = Proposer(self._spec, Sizer(self._spec, self._state.data))
        self._cursor = Cursor()
        self._asked = 0

    def ask(self) -> Trial | None:
        """None once a target is met, or the budget or the space is used up.

        A trial's time runs from here, and is charged to the budget when it is told.
        """
        state = self._state
        if state.on_target is not None or has_too_many_failures(state) or self._is_out_of_time():
            return None
        if self._asked == len(state.trials) and state.room > 0:
            self._proposer.tell(self._cursor.advance(state))
            self._record(*self._proposer.ask(state.configs) or (e.SpaceUsedUp(),))
        if self._asked == len(state.trials):
            return None
        number, now, gpus = self._asked, time.time(), self._spec.trial.resources.gpu
        self._asked += 1
        self._record(
            e.WorkerLaunched(at=now, worker=number, trials=[number], gpus=gpus),
            e.AttemptStarted(at=now, trial=number, worker=number, instance=""),
        )
        return self._trial(number)

    def tell(self, trial: Trial, metrics: Mapping[str, SupportsFloat | None] | None) -> None:
        """With no metrics, or an objective that is None, NaN or infinite, the trial has failed."""
        if not isinstance(trial, Trial):
            raise TypeError(f"expected a trial that ask() returned, not {trial!r:.80}")
        number, now = trial.number, time.time()
        if not 0 <= number < self._asked or self._state.trials[number].seed != trial.seed:
            raise ValueError(f"trial {number} was not asked of this search")
        own = self._state.trials[number]
        if own.outcome:
            raise ValueError(f"trial {number} has been told its result already")
        values = {} if metrics is None else self._read(metrics, own.size)
        if any(values.get(objective.metric) is None for objective in self._spec.objectives):
            ending = fail(self._spec, own, Cause.DIVERGED if values else Cause.CRASHED, "", now)
        else:
            self._record(e.StepReported(at=now, trial=number, sequence=1, step=1, metrics=values))
            ending = e.TrialEnded(at=now, trial=number, outcome="Succeeded")
        self._record(e.AttemptEnded(at=now, trial=number), ending, e.WorkerEnded(worker=number))

    @property
    def best(self) -> Trial | None:
        """The best on the first objective, of those that meet the constraints."""
        result = best_result(self._state)
        return self._scored(result) if result else None

    @property
    def front(self) -> list[Trial]:
        """Those that meet the constraints, and that no other beats on every objective."""
        return [self._scored(result) for result in pareto_front(self._state)]

    def _is_out_of_time(self) -> bool:
        observed = ObservedState(now=time.time(), workers={})
        lefts = duration_left(self._state, observed), gpu_seconds_left(self._state, observed)
        return any(left is not None and left <= 0 for left in lefts)

    def _read(self, metrics: Mapping[str, Any], size: Metrics) -> Metrics:
        if not isinstance(metrics, Mapping):
            example = {self._spec.objectives[0].metric: 0.5}
            raise TypeError(f"metrics must be a map such as {example}, not {metrics!r:.80}")
        if not metrics:
            return {}
        values: Metrics = {}
        for name, value in metrics.items():
            # Other things may ride along. RuntimeError is torch's, for a tensor of many numbers.
            with suppress(TypeError, ValueError, OverflowError, RuntimeError):
                number = math.nan if value is None else float(value)
                values[name] = number if abs(number) < 1e308 else None
        failed = any(values.get(o.metric, 0) is None for o in self._spec.objectives)
        for name in [] if failed else self._spec.steering_metrics:
            if name in metrics and name not in values:
                raise TypeError(f'"{name}" must be a number, not {metrics[name]!r:.80}')
            if name not in values and name not in size:
                raise ValueError(
                    f'the metrics lack "{name}"{did_you_mean(name, map(str, metrics))}'
                )
        return size | values

    def _record(self, *events: e.Event) -> None:
        for event in events:
            apply_event(self._state, event)

    def _trial(self, number: int) -> Trial:
        own = self._state.trials[number]
        parameters, config = copy.deepcopy(own.parameters), copy.deepcopy(own.config)
        return Trial(number=number, seed=own.seed, parameters=parameters, config=config)

    def _scored(self, result: Result) -> Trial:
        return replace(self._trial(result.trial.number), metrics=dict(result.metrics))
