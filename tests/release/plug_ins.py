"""A searcher and a scheduler that use every member which the release documents. Do not update."""

import json
from contextlib import suppress
from pathlib import Path
from random import Random

from nasop import SpecError
from nasop.schedule import Progress, Resume, Roster, Scheduler
from nasop.search import Observation, Problem, Searcher
from nasop.space import Candidate, Decision, DrawError, Space


def note(kind, **facts):
    with Path(f"{kind}.jsonl").open("a") as file:
        print(json.dumps(facts), file=file)


class Counter(Searcher):
    """Tries the values of each decision in turn, from a given one on."""

    class Settings(Searcher.Settings):
        first_index: int = 0

    @classmethod
    def check(cls, problem: Problem):
        if problem.budget.trials > 5 or problem.objectives > 1:
            raise SpecError("spec.budget.trials", "the counter cannot count so far")

    def __init__(self, problem):
        super().__init__(problem)
        self.first = problem.settings(self.Settings).first_index

    def ask(self, number):
        def choose(decision: Decision):
            if decision.size is None:
                return decision.quantile(0.5)
            assert decision.path in drawn.decisions
            return decision.value_at((self.first + number) % decision.size)

        space: Space = self.problem.space
        with suppress(DrawError):
            drawn: Candidate = space.draw(Random(self.problem.search.seed))
            candidate = space.resolve(choose)
            note("asked", parameters=candidate.parameters, config=candidate.config)
            if self.problem.admits(candidate):
                return candidate
        return None

    def tell(self, observation: Observation):
        names = ("number", "decisions", "state", "losses", "excesses", "step")
        note("told", **{name: getattr(observation, name) for name in names})


class Gap(Scheduler):
    """Prunes a trial that lags at its first step, and pauses the first trial there."""

    pauses = True

    class Settings(Scheduler.Settings):
        max_gap: float = 0.1

    def __init__(self, spec):
        super().__init__(spec)
        self.max_gap = self.settings(self.Settings).max_gap
        self.best = {}

    def observe(self, progress: Progress):
        assert (progress.losses[0], progress.excess) == (progress.loss, 0)
        self.best[progress.step] = min(progress.loss, self.best.get(progress.step, progress.loss))

    def judge(self, progress, roster: Roster):
        assert progress.trial in roster.active
        if progress.step != self.spec.scheduler.min_steps:
            return "continue"
        if progress.loss > self.best[progress.step] + self.max_gap:
            return "prune"
        return "pause" if progress.trial == 0 else "continue"

    def fill(self, roster):
        return None if roster.can_add else Resume(min(roster.paused))
