"""What the engine asks of a scheduler."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Set
from dataclasses import dataclass, field
from random import Random
from typing import Any, Literal, NamedTuple, TypeVar

from nasop.api.checks import CheckedModel
from nasop.api.errors import SpecError, validate
from nasop.api.spec import Spec
from nasop.space import Candidate, Space

S = TypeVar("S", bound=CheckedModel)

Judgement = Literal["continue", "pause", "prune"]


class Timings(NamedTuple):
    """A trial's seconds, as far as they have been measured."""

    step: float | None = None  # the mean of those that followed another in the same attempt
    start: float | None = None  # from the start of its first attempt to its first report
    resume: float | None = None  # likewise, in the latest attempt after that


@dataclass(frozen=True, kw_only=True)
class Progress:
    """A step of a trial."""

    trial: int
    step: int
    # One finite value per objective, negated where higher is better. Any but the first is None
    # until the trial has reported it.
    losses: tuple[float | None, ...]
    excess: float = 0.0  # how far the constraints are overstepped, summed
    decisions: dict[str, Any] = field(default_factory=dict, compare=False)
    timings: Timings = field(default=Timings(), compare=False)
    fits: bool = field(default=True, compare=False)  # or else an edit left it outside the space
    config: int | None = field(default=None, compare=False)  # see Scheduler.config_of

    @property
    def loss(self) -> float:
        """The first of the `losses`, which is always finite. Lower is better."""
        assert self.losses[0] is not None
        return self.losses[0]


@dataclass(frozen=True, kw_only=True)
class Roster:
    """The trials that have not ended."""

    active: Set[int]  # running, or about to
    paused: Set[int]  # by the scheduler
    can_add: bool  # whether the budget and the space have room for another
    seconds_left: float = math.inf  # until `duration` or `gpuHours` is spent, with all slots busy


@dataclass(frozen=True)
class Resume:
    """An answer of `Scheduler.fill`: `Resume(trial)` gives the free slot to that paused trial."""

    trial: int


@dataclass(frozen=True)
class Fork:
    """A paused trial ends, and a variant of `parent` goes on from the parent's checkpoint."""

    replaced: int
    parent: int


@dataclass(frozen=True)
class Wait:
    """The slot stays free until the scheduler has caught up."""


class Scheduler(ABC):
    """Decides, step by step, whether a trial is worth going on with. It must answer at once.

    A scheduler is never saved: after a restart a new one observes every curve again. It may
    observe the same step twice, and a resumed trial may go back.
    """

    class Settings(CheckedModel):
        """What `scheduler.settings` may hold."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    def settings(self, model: type[S]) -> S:
        """`scheduler.settings` as a `model`. Raises SpecError."""
        return validate(model, self.spec.scheduler.settings, "spec.scheduler.settings")

    def config_of(self, progress: Progress) -> int:
        """A number that is the same for a config's repeats and retries."""
        default = progress.trial // self.spec.trials_per_config
        return default if progress.config is None else progress.config

    @property
    def pauses(self) -> bool:
        """Whether it ever says `pause`. It is then refused for trials that cannot checkpoint."""
        return False

    def check(self, space: Space) -> None:  # noqa: B027 - most schedulers take any space
        """Raises SpecError if it cannot schedule this search."""

    def observe(self, progress: Progress) -> None:  # noqa: B027 - not every scheduler remembers
        """Called for every step."""

    def conclude(self, progress: Progress, outcome: str) -> None:  # noqa: B027
        """Called with the last step of a trial that has ended."""

    @property
    def is_behind(self) -> bool:
        """Whether it has slow work to do, such as fitting a model."""
        return False

    def catch_up(self) -> Callable[[], None]:
        """Gives that work, which then runs on a thread while other calls go on."""
        return lambda: None

    def explain(self, trial: int) -> str:
        """Why it has paused or pruned the trial, in sentences."""
        return ""

    @abstractmethod
    def judge(self, progress: Progress, roster: Roster) -> Judgement:
        """Returns "continue", "prune" or "pause".

        It is called after `observe`, unless the trial ends at that step anyway.
        """

    def fill(self, roster: Roster) -> Resume | Fork | Wait | None:
        """What to do with a free slot while trials are paused. None starts a new trial.

        If there is no room for one and none is active, None prunes all that are paused.
        """
        return None

    def vary(self, space: Space, parent: dict[str, Any], rng: Random) -> Candidate:
        """For a `Fork`: a candidate near the parent's decisions. Raises DrawError."""
        raise NotImplementedError("a scheduler that forks needs a method `vary`")


class NoScheduler(Scheduler):
    def judge(self, progress: Progress, roster: Roster) -> Judgement:
        return "continue"


def misuse(field: str, cause: str) -> SpecError:
    return SpecError(f"spec.scheduler.{field}", cause)


def last_step_of(spec: Spec) -> int:
    """For a scheduler that cannot do without it. Raises SpecError."""
    last = spec.scheduler.max_steps or (spec.model and (spec.training or {}).get("epochs"))
    if not isinstance(last, int):
        name = spec.scheduler.algorithm
        raise misuse("maxSteps", f"is required by {name}, unless training.epochs is a number")
    return last
