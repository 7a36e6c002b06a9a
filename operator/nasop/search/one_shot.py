"""Searchers whose candidates are scored with a supernet's weights.

`darts` is after Liu et al. 2019, `enas` after Pham et al. 2018, `singlePath` after Guo et al. 2020.
"""

from functools import cached_property

from nasop.api import one_shot
from nasop.api.errors import SpecError
from nasop.network.genotypes import cell_layers
from nasop.search.base import Problem, Searcher
from nasop.search.draws import first_admitted, trial_rng
from nasop.search.evolution import EvolutionSearcher
from nasop.search.random import RandomSearcher
from nasop.space import Candidate, Space
from nasop.space.choices import is_module
from nasop.space.shared import Path

BEAM = 200
DRAWS = 200


def candidate_of(space: Space, path: Path) -> Candidate:
    """In a space whose only decisions are those of one cell layer, or of a module's choices."""
    layer, shared = space.shared
    values = shared.decisions(path, layer)
    return space.resolve(lambda decision: values.get(decision.path, decision.quantile(0.5)))


def check_only_shared(space: Space, why: str) -> None:
    """`why` starts the message, as in "darts searches". Raises SpecError."""
    model = next(space.cover()).config.get("model")
    if is_module(model):
        labels = {point.label for point in space.choices.points} if space.choices else None
        # Until its choices are known, any parameter may be one of their labels.
        others = [
            decision
            for decision in space.declared
            if decision.path not in (space.searched_parameters if labels is None else labels)
        ]
    else:
        if not len(space.cells) == len([*cell_layers(model)]) == 1:
            cause = f"{why} a model with just one darts, nb201 or rnn layer, which has no genotype"
            raise SpecError("spec.model.layers", f"{cause}; or a factory's module with choices")
        [(layer, cells)] = space.cells.items()
        own = tuple(f"{layer}.{slot.name}" for slot in cells.slots)
        others = [decision for decision in space.declared if not decision.path.startswith(own)]
    for decision in others:
        whose = "module's" if is_module(model) else "cell's"
        raise SpecError(decision.field, f"{why} the {whose} decisions alone; give this a value")


class _OneShot(Searcher):
    @classmethod
    def check(cls, problem: Problem) -> None:
        check_only_shared(problem.space, f"{problem.search.algorithm} searches")


class _Controlled(_OneShot):
    """Draws from the controller, and at random once that has nothing new to offer."""

    def ask(self, number: int) -> Candidate | None:
        problem, rng = self.problem, trial_rng(self.problem.search.seed, number)
        policy = problem.controller
        assert policy

        def draw() -> Candidate:
            return candidate_of(problem.space, policy.draw(rng.random).path)

        return first_admitted(draw, problem, DRAWS) or self._random.ask(number)

    @cached_property
    def _random(self) -> Searcher:
        return RandomSearcher(self.problem)


class DartsSearcher(_Controlled):
    """The derived genotype comes first, and then those nearest to it in strength."""

    class Settings(one_shot.Darts, Searcher.Settings):
        pass

    def ask(self, number: int) -> Candidate | None:
        while self._ranked and not self.problem.admits(self._ranked[0]):
            del self._ranked[0]
        return self._ranked[0] if self._ranked else super().ask(number)

    @cached_property
    def _ranked(self) -> list[Candidate]:
        assert self.problem.controller
        draws = self.problem.controller.strongest(BEAM)
        return [candidate_of(self.problem.space, draw.path) for draw in draws]


class EnasSearcher(_Controlled):
    class Settings(one_shot.Enas, Searcher.Settings):
        pass


class SinglePathSearcher(_OneShot, EvolutionSearcher):
    class Settings(one_shot.SinglePath, Searcher.Settings):
        pass
