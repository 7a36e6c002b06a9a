"""`search.initial`, for every searcher: point k is config k."""

from contextlib import suppress
from functools import partial

from nasop.api.errors import SpecError
from nasop.api.spec import Search
from nasop.search.base import Observation, Searcher
from nasop.search.draws import first_admitted, trial_rng
from nasop.space import Candidate, Space

# How often the decisions that a point leaves out are drawn anew, until it is admitted.
_COMPLETIONS = 200


class InitialFirst(Searcher):
    """Leaves a trial to `searcher` if it has no point, or its point is not admitted."""

    def __init__(self, searcher: Searcher) -> None:
        super().__init__(searcher.problem)
        self._searcher = searcher

    def ask(self, number: int) -> Candidate | None:
        settings = self.problem.search
        if number < len(settings.initial):
            rng = trial_rng(settings.seed, number)
            complete = partial(self.problem.space.replay, settings.initial[number], rng)
            # The first completion was checked; a later one may fail to reach a rare branch.
            with suppress(SpecError):
                if candidate := first_admitted(complete, self.problem, _COMPLETIONS):
                    return candidate
        return self._searcher.ask(number)

    def tell(self, observation: Observation) -> None:
        if observation.fits or self._searcher.takes_misfits:
            self._searcher.tell(observation)


def check_initial(settings: Search, space: Space) -> None:
    for number, point in enumerate(settings.initial):
        try:
            space.replay(point, trial_rng(settings.seed, number))
        except SpecError as error:
            where = f"spec.search.initial[{number}]"
            if error.path in point:
                raise SpecError(f"{where}.{error.path}", error.cause) from None
            raise SpecError(where, str(error)) from None
