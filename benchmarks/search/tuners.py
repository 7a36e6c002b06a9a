"""Other tuners behind the interface of `nasop.Search`. Each stops trials, and none pauses."""

import warnings
from datetime import datetime
from itertools import count
from typing import NamedTuple

from benchmarks.search.tables import Table


class Trial(NamedTuple):
    number: int
    parameters: dict
    step: int = 0


class Stopping:
    def __init__(self, table: Table) -> None:
        self._table, self._numbers, self._steps = table, count(), {}

    def ask(self):
        number = next(self._numbers)
        parameters = self._suggest(number) if number < len(self._table.losses) else None
        return parameters and Trial(number, parameters)

    def report(self, trial, metrics, seconds):
        step = self._steps[trial.number] = self._steps.get(trial.number, 0) + 1
        return self._goes_on(trial.number, step, self._table.sign * metrics[self._table.objective])

    def _from_places(self, values):
        """Peers are given an ordinal's index, so that they see its order."""
        kinds = self._table.parameters
        return {
            name: kinds[name]["choices"][value] if kinds[name]["type"] == "ordinal" else value
            for name, value in values.items()
        }


class Optuna(Stopping):
    """TPE with the successive halving pruner."""

    def __init__(self, table, seed):
        import optuna

        super().__init__(table)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=3)
        self._study = optuna.create_study(
            sampler=optuna.samplers.TPESampler(seed=seed), pruner=pruner
        )
        self._pruned, self._trials, self._best = optuna.trial.TrialState.PRUNED, {}, {}

    def _suggest(self, number):
        trial, values = self._trials.setdefault(number, self._study.ask()), {}
        for name, kind in self._table.parameters.items():
            if kind["type"] == "categorical":
                values[name] = trial.suggest_categorical(name, kind["choices"])
            elif kind["type"] == "ordinal":
                values[name] = trial.suggest_int(name, 0, len(kind["choices"]) - 1)
            else:
                values[name] = trial.suggest_float(name, kind["low"], kind["high"], log=kind["log"])
        return self._from_places(values)

    def _goes_on(self, number, step, loss):
        trial, self._best[number] = self._trials[number], min(loss, self._best.get(number, loss))
        trial.report(loss, step)
        if is_pruned := trial.should_prune():
            self._study.tell(trial, state=self._pruned)
        return not is_pruned

    def tell(self, trial):
        self._study.tell(self._trials[trial.number], self._best[trial.number])


class SyneTune(Stopping):
    """One of its baselines, such as ASHACQR."""

    def __init__(self, table, seed, baseline):
        from syne_tune import config_space as domains
        from syne_tune.optimizer import baselines

        super().__init__(table)
        warnings.simplefilter("ignore")
        space = {}
        for name, kind in table.parameters.items():
            if kind["type"] == "categorical":
                space[name] = domains.choice(kind["choices"])
            elif kind["type"] == "ordinal":
                space[name] = domains.randint(0, len(kind["choices"]) - 1)
            else:
                space[name] = (domains.loguniform if kind["log"] else domains.uniform)(
                    kind["low"], kind["high"]
                )
        settings = {"metric": "loss", "time_attr": "step", "max_t": table.about["curve"]["steps"]}
        self._scheduler = getattr(baselines, baseline)(space, random_seed=seed, **settings)
        self._trials, self._latest = {}, {}

    def _suggest(self, number):
        from syne_tune.backend.trial_status import Trial

        config = self._scheduler.suggest().config
        self._trials[number] = Trial(number, config, datetime.now())
        self._scheduler.on_trial_add(self._trials[number])
        return self._from_places(config)

    def _goes_on(self, number, step, loss):
        result = self._latest[number] = {"loss": loss, "step": step}
        return self._scheduler.on_trial_result(self._trials[number], result) == "CONTINUE"

    def tell(self, trial):
        self._scheduler.on_trial_complete(self._trials[trial.number], self._latest[trial.number])


class WithAsha(Stopping):
    """A searcher of whichever nasop is imported, through the interfaces of plug-ins. The
    release's own `Search` has no `report`."""

    def __init__(self, table, seed, algorithm):
        from nasop.api.spec import Spec
        from nasop.schedule import Progress, Roster, make_scheduler
        from nasop.search import Observation, Problem, make_searcher
        from nasop.space import Space

        super().__init__(table)
        search = {"search": {"algorithm": algorithm, "seed": seed}, "budget": {"trials": 10_000}}
        spec = Spec.model_validate(table.spec() | search | {"scheduler": {"algorithm": "asha"}})
        self._taken, self._decisions, self._best = set(), {}, {}
        parts = {"space": Space(spec), "search": spec.search, "budget": spec.budget}
        problem = Problem(**parts, admits=lambda candidate: candidate.key not in self._taken)
        self._searcher, self._scheduler = make_searcher(problem), make_scheduler(spec)
        self._progress, self._observation = Progress, Observation
        self._roster = Roster(active=set(), paused=set(), can_add=True)

    def _suggest(self, number):
        if candidate := self._searcher.ask(number):
            self._taken.add(candidate.key)
            self._decisions[number] = candidate.decisions
        return candidate and candidate.parameters

    def _goes_on(self, number, step, loss):
        self._best[number] = min(loss, self._best.get(number, loss))
        self._scheduler.observe(progress := self._progress(trial=number, step=step, losses=(loss,)))
        if is_pruned := self._scheduler.judge(progress, self._roster) == "prune":
            self._end(number, "pruned")
        return not is_pruned

    def tell(self, trial):
        self._end(trial.number, "succeeded")

    def _end(self, number, state):
        result = {"state": state, "losses": (self._best[number],), "step": self._steps[number]}
        known = {"number": number, "decisions": self._decisions[number]}
        self._searcher.tell(self._observation(**known, **result))
