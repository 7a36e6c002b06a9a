"""TPE, CMA-ES and NSGA-II, through Optuna. The study lives in memory, and is fed like any other."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.samplers import BaseSampler
from optuna.trial import FrozenTrial
from pydantic import Field

from nasop.api.errors import SpecError
from nasop.search.axis import MAX_LEVELS, Axis, Floats
from nasop.search.base import Observation, Problem, Searcher
from nasop.search.learning import LearningSearcher
from nasop.space import Decision, DrawError

ASKS = 3
NEIGHBOURS = 30
_EXCESS = "excess"
_MAX_LOSS = 1e30  # so that a hypervolume of eight objectives does not overflow

Population = Annotated[int, Field(ge=2, le=10_000)]


def quiet_study(objectives: int, sampler: BaseSampler) -> optuna.Study:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        return optuna.create_study(directions=["minimize"] * objectives, sampler=sampler)
    finally:
        optuna.logging.set_verbosity(verbosity)


class OptunaSearcher(LearningSearcher):
    """A sampler that repeats itself is asked again, and then a neighbour of its answer is taken.

    A failed config counts as the worst, so that the sampler learns to leave it.
    """

    has_generations = True

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self._study = quiet_study(problem.objectives, self.sampler(problem.search.seed))
        self._has_proposed = False
        self._proposal: tuple[dict[str, Any], optuna.Trial] | None = None
        self._running: dict[int, optuna.Trial] = {}
        self._finished: dict[int, int] = {}  # the study's number for each config's
        self._news: list[Observation] = []
        self._own_results: dict[int, Observation] = {}  # only beside earlier searches

    @abstractmethod
    def sampler(self, seed: int) -> BaseSampler: ...

    def propose(self, rng: np.random.Generator) -> Iterator[Floats]:
        self._catch_up()
        if not self._has_proposed:  # or after a restart it would draw its first points again
            self._study.sampler, self._has_proposed = self.sampler(int(rng.integers(2**31))), True
        row = None
        for _ in range(ASKS):
            self._drop_proposal()
            self._proposal = {}, (trial := self._study.ask())
            with suppress(DrawError):  # random draws, which come last, will report it
                decisions = self._suggest(trial)
                self._proposal = decisions, trial
                yield (row := self.encoding.encode(decisions))
        if row is not None:
            yield from self.encoding.mutate(np.tile(row, (NEIGHBOURS, 1)), rng)

    def tell(self, observation: Observation) -> None:
        super().tell(observation)
        self._news.append(observation)

    def _catch_up(self) -> None:
        """Beside earlier searches the study gets shares for losses, as their scales may differ."""
        news, self._news, history = self._news, [], self.history
        if history.has_earlier:
            stale = [*self._own_results.values()]
            self._own_results |= {o.number: o for o in news if o.source is None and o.losses}
            shares = dict(zip(history.finished, history.loss_shares().tolist(), strict=True))
            news = [
                replace(o, losses=tuple(shares.get(history.index_of(o.number), o.losses)))
                for o in (*stale, *news)
            ]
        for observation in news:
            self._feed(observation)

    def _feed(self, observation: Observation) -> None:
        number = observation.number
        if number in self._finished:
            if observation.state != "unfinished":
                self._revise(self._finished[number], observation)
            return
        trial = self._running.pop(number, None) or self._adopt(observation.decisions)
        if observation.state == "unfinished":
            self._running[number] = trial
            return
        losses, excess = self._result(observation)
        if excess is not None:
            trial.set_constraint(_EXCESS, excess)
        self._study.tell(trial, losses)
        self._finished[number] = trial.number

    def _result(self, observation: Observation) -> tuple[list[float], float | None]:
        """The losses, and how far the constraints are overstepped in all."""
        if observation.state == "failed":  # were it feasible, it would beat results that are not
            return [math.inf] * self.problem.objectives, math.inf
        losses = [
            math.inf if loss is None else min(max(loss, -_MAX_LOSS), _MAX_LOSS)
            for loss in observation.losses
        ]
        return losses, sum(max(0.0, excess or 0.0) for excess in observation.excesses)

    def _revise(self, number: int, observation: Observation) -> None:
        """Optuna cannot reopen a trial, and a second one would leave the stale result standing."""
        record = self._study.get_trials(deepcopy=False)[number]
        losses, excess = self._result(observation)
        revised = optuna.trial.create_trial(values=losses)
        if excess is not None:
            revised.set_constraint(_EXCESS, excess)
        record.values = losses
        record.system_attrs.update(revised.system_attrs)

    def _suggest(self, trial: optuna.Trial) -> dict[str, Any]:
        def choose(decision: Decision) -> Any:
            axis, path = self.encoding.axis(decision), decision.path
            match _distribution(axis):
                case CategoricalDistribution(choices=choices):
                    return axis.decode(float(str(trial.suggest_categorical(path, choices))))
                case IntDistribution(high=high):
                    index = trial.suggest_int(path, 0, high)
                    return axis.values[index] if axis.values else axis.decode(index)
            return axis.decode(trial.suggest_float(path, 0, 1))

        return self.problem.space.resolve(choose).decisions

    def _adopt(self, decisions: dict[str, Any]) -> optuna.Trial:
        """The study's own trial if it proposed these decisions, and otherwise a new one."""
        if self._proposal and self._proposal[0] == decisions:
            trial, self._proposal = self._proposal[1], None
            return trial
        self._drop_proposal()
        row = self.encoding.encode(decisions)
        active = {self.encoding.axes[c]: row[c] for c in np.flatnonzero(~np.isnan(row))}
        self._study.enqueue_trial({a.decision.path: _parameter(a, x) for a, x in active.items()})
        trial = self._study.ask({axis.decision.path: _distribution(axis) for axis in active})
        if self.has_generations:
            _ = trial.relative_params  # sampling is what enrols a trial in a generation
        return trial

    def _drop_proposal(self) -> None:
        if self._proposal:
            self._study.tell(self._proposal[1], state=optuna.trial.TrialState.FAIL)
            self._proposal = None


def _distribution(axis: Axis) -> BaseDistribution:
    if not axis.is_ordered:
        size = axis.size or 1
        return (
            CategoricalDistribution(range(size))
            if size <= MAX_LEVELS
            else IntDistribution(0, size - 1)
        )
    if axis.values and not axis.decision.log:
        return IntDistribution(0, len(axis.values) - 1)
    return FloatDistribution(0, 1)


def _parameter(axis: Axis, number: float) -> float:
    if isinstance(_distribution(axis), FloatDistribution):
        return min(max(float(number), 0.0), 1.0)
    return int(number if axis.levels is None else np.searchsorted(axis.levels, number))


class TpeSearcher(OptunaSearcher):
    has_generations = False

    def sampler(self, seed: int) -> BaseSampler:
        return optuna.samplers.TPESampler(seed=seed)


class _Nsga2Sampler(optuna.samplers.NSGAIISampler):
    """Optuna's passes on only the decisions that are always active, and mutates one of those.

    Where the others lie under a single choice, that is random search. Here all are passed on.
    """

    def __init__(self, population: int, seed: int) -> None:
        super().__init__(population_size=population, mutation_prob=0.0, seed=seed)
        self._chance = np.random.default_rng(seed)
        self._child: dict[str, Any] = {}

    def sample_relative(
        self, study: optuna.Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        crossed = super().sample_relative(study, trial, search_space)
        parents = self.get_parent_population(study, self.get_trial_generation(study, trial))
        genes: dict[str, Any] = {}
        for index in self._chance.permutation(len(parents)):
            genes |= parents[index].params
        # One mutation a child, but fewer where that would leave little of its parents.
        rate = 1 / max([4, *(len(parent.params) for parent in parents)])
        self._child = {k: v for k, v in (genes | crossed).items() if self._chance.random() >= rate}
        return {}  # Optuna takes none here that is not always active

    def sample_independent(
        self,
        study: optuna.Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        if param_name in self._child:
            return self._child[param_name]
        return super().sample_independent(study, trial, param_name, param_distribution)


class Nsga2Searcher(OptunaSearcher):
    class Settings(Searcher.Settings):
        population: Population = 50
        """How many results make a generation."""

    def sampler(self, seed: int) -> BaseSampler:
        population = self.problem.settings(self.Settings).population
        return _Nsga2Sampler(population, seed)


class CmaEsSearcher(OptunaSearcher):
    """CMA-ES takes the ordered decisions that are always active, and TPE the others."""

    class Settings(Searcher.Settings):
        population: Population | None = None
        """How many results make a generation. The default grows with the number of decisions."""

    @classmethod
    def check(cls, problem: Problem) -> None:
        if problem.objectives > 1:
            cause = "cmaes takes one objective; use auto, nsga2 or tpe for several"
            raise SpecError("spec.search.algorithm", cause)

    def sampler(self, seed: int) -> BaseSampler:
        return optuna.samplers.CmaEsSampler(
            seed=seed,
            popsize=self.problem.settings(self.Settings).population,
            independent_sampler=optuna.samplers.TPESampler(seed=seed, multivariate=False),
            warn_independent_sampling=False,
        )

    def _result(self, observation: Observation) -> tuple[list[float], float | None]:
        """It knows no constraints, so those that break one get losses beyond all real ones."""
        losses, excess = super()._result(observation)
        return [_MAX_LOSS * (2 + math.log1p(excess))] if excess else losses, None
