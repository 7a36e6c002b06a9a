"""What every searcher has in common: given points, and results that lie outside the space."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from random import Random
from typing import Any

from nasop.api.errors import SpecError
from nasop.api.spec import Search
from nasop.search.base import Observation, Searcher
from nasop.search.draws import first_admitted, trial_rng
from nasop.space import Candidate, Space
from nasop.space.edits import nearest

# How often the decisions that a point leaves out are drawn anew, until it is admitted.
_COMPLETIONS = 200
# A result that lies within this share of a narrowed range from its end stands for that end.
_NEAR = 0.25


class InitialFirst(Searcher):
    """Point k is config k. `searcher` gets those that have no point, or none that is admitted."""

    def __init__(self, searcher: Searcher, is_plug_in: bool) -> None:
        super().__init__(searcher.problem)
        self._searcher, self._is_plug_in = searcher, is_plug_in
        self.points = searcher.problem.search.initial

    def ask(self, number: int) -> Candidate | None:
        # The first completion was checked; a later one may fail to reach a rare branch.
        with suppress(SpecError):
            if number < len(self.points) and (found := self.complete(self.points[number], number)):
                return found
        return self._searcher.ask(number)

    def complete(self, point: dict[str, Any], number: int) -> Candidate | None:
        """Raises SpecError if the point is none of this space."""
        draw = partial(
            self.problem.space.replay, point, trial_rng(self.problem.search.seed, number)
        )
        return first_admitted(draw, self.problem, _COMPLETIONS)

    def tell(self, observation: Observation) -> None:
        is_own = observation.source is None
        if observation.fits:
            self._searcher.tell(observation)
        elif self._is_plug_in and is_own:
            return
        elif self._searcher.takes_misfits:
            self._searcher.tell(observation)
        elif is_own and (near := nearest(self.problem.space, observation.decisions, _NEAR)):
            self._searcher.tell(replace(observation, decisions=near.decisions, fits=True))


def check_initial(settings: Search, space: Space) -> None:
    for number, point in enumerate(settings.initial):
        where, rng = f"spec.search.initial[{number}]", trial_rng(settings.seed, number)
        try:
            check_point(point, space, rng)
        except SpecError as error:
            if error.path in point:
                raise SpecError(f"{where}.{error.path}", error.cause) from None
            raise SpecError(where, str(error)) from None


def check_point(point: dict[str, Any], space: Space, rng: Random) -> None:
    """Raises SpecError unless the space has a config with these values."""
    condition = space.forbidding(space.replay(point, rng))
    for _ in range(_COMPLETIONS if condition else 0):
        with suppress(SpecError):
            if not space.forbidding(space.replay(point, rng)):
                return
    if condition:
        raise SpecError("", f"is ruled out by {condition.field}, {condition.text}")
