"""What an experiment takes over from earlier ones."""

from typing import Annotated, Any, Literal

from pydantic import Field

from nasop.api.checks import CheckedModel, Matches
from nasop.api.fields import CountOrZero, Location
from nasop.api.kube import Name, Word

CheckpointPath = Annotated[
    Location,
    Matches(
        "[a-z0-9][^/]*/[A-Za-z0-9][^/]*/trials/[0-9]+/checkpoints/[-0-9]+",
        "must be NAME/RUN/trials/TRIAL/checkpoints/NUMBER",
    ),
]
Part = Literal["weights", "controller", "trainer"]


class EarlierRun(CheckedModel):
    name: Name
    """An experiment of this namespace that is in the same store."""
    run: Word | None = None
    """Its run. The default is the latest that has trials, other than this one."""


class Load(EarlierRun):
    trial: CountOrZero | None = None
    """The trial to load. The default is that run's supernet for a one-shot search, and otherwise
    its best trial."""
    parts: Annotated[list[Part], Field(min_length=1, max_length=3)] | None = None
    """What to load: any of `weights`, `controller` and `trainer`, which is the optimizer's state
    and the epoch. The default is all for a one-shot search, and otherwise `weights`."""


class Member(CheckedModel):
    decisions: dict[str, Any]
    """A value for each active decision, by its path."""
    metrics: dict[str, Any]
    """Its results, which must include the first objective."""
    checkpoint: CheckpointPath | None = None
    """Its weights, as `NAME/RUN/trials/…` in this namespace's folder of the store."""
