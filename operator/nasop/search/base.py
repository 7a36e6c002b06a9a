"""What the engine asks of a searcher."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeVar

from nasop.api.checks import CheckedModel
from nasop.api.errors import validate
from nasop.api.spec import Budget, Search
from nasop.search.policy import Policy
from nasop.space import Candidate, DrawError, Space

S = TypeVar("S", bound=CheckedModel)


@dataclass(frozen=True, kw_only=True)
class Problem:
    """What a searcher searches.

    `search` and `budget` are as in the spec, and `objectives` is their number. `admits` is false
    for a duplicate, and for an impossible or oversized network.
    """

    space: Space
    search: Search
    budget: Budget
    objectives: int = 1
    # False for a candidate that must not become a trial: a duplicate, or one over a size limit.
    # What it has refused once, it refuses for good.
    admits: Callable[[Candidate], bool] = lambda candidate: True
    # Called for each assignment that is passed over because it gives no config.
    on_impossible: Callable[[DrawError], None] = lambda error: None
    controller: Policy | None = None  # that was trained with the supernet
    # Set if a scheduler ends trials by their forecasts, so that configs are worth their end.
    last_step: int | None = None
    keeps_best: bool = True  # a trial scores its best step, and not its last

    def settings(self, model: type[S]) -> S:
        """Returns `search.settings` as a `model`. Raises SpecError."""
        return validate(model, self.search.settings, "spec.search.settings")


@dataclass(frozen=True, kw_only=True)
class Observation:
    """Where a config stands, its repeats taken together.

    A later one with the same number replaces it: a trial that a scheduler has paused counts as
    pruned, and may yet succeed. Those of a warm start have numbers below 0.
    """

    number: int
    decisions: dict[str, Any]
    state: Literal["unfinished", "succeeded", "pruned", "failed"]
    # One value per objective, negated where higher is better; None if it was not reported.
    losses: tuple[float | None, ...] = ()
    # One value per constraint: how far it is overstepped. At or below 0 it is met.
    excesses: tuple[float | None, ...] = ()
    step: int = 0
    curve: tuple[tuple[int, float], ...] = ()  # the first loss by step, if there is a `last_step`
    step_seconds: float | None = None
    source: int | None = None  # which earlier search it is of, if any
    fits: bool = True  # the config is one of this space as it is


class Searcher(ABC):
    """Proposes candidates. It is called from one thread at a time, and may take long.

    A searcher is never saved: after a restart a new one is told of every config so far.
    """

    class Settings(CheckedModel):
        """What `search.settings` may hold."""

    takes_misfits: ClassVar[bool] = False  # observations that do not fit the space

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @classmethod  # noqa: B027 - most searchers take any problem
    def check(cls, problem: Problem) -> None:
        """Raises SpecError if it cannot search this problem."""

    @abstractmethod
    def ask(self, number: int) -> Candidate | None:
        """A candidate for config `number` that the problem admits; None if none is left."""

    def tell(self, observation: Observation) -> None:  # noqa: B027 - not every searcher learns
        """Called when a config is created and when it has a result."""
