"""`search.settings` of the algorithms that train a supernet. The worker reads them too."""

from typing import Annotated, Literal

from pydantic import Field

from nasop.api.checks import CheckedModel
from nasop.api.errors import validate
from nasop.api.fields import Count, CountOrZero
from nasop.api.spec import Search
from nasop.api.units import Number

Positive = Annotated[Number, Field(gt=0, le=100)]


class Population(CheckedModel):
    population: Count = 20
    """How many results can be parents. This many are first drawn at random."""
    tournament: Count = 10
    """The best of this many members is the parent. Its child differs in one decision."""
    evict: Literal["oldest", "worst"] = "oldest"
    """Which member makes way for a new result."""


class OneShot(CheckedModel):
    frozen: bool = False
    """The supernet that `spec.load` names is used as it is, and none is trained."""
    calibration_batches: Annotated[int, Field(ge=1, le=10_000)] = 10
    """On how many training batches a sub-network's batch norms are measured anew."""


class Controlled(OneShot):
    controller_share: Annotated[Number, Field(gt=0, lt=1)] = 0.5
    """This share of the training samples updates the controller, and the rest the weights."""
    warm_up: CountOrZero = 0
    """For this many epochs only the weights learn."""


class Darts(Controlled):
    learning_rate: Positive = 3e-4
    """The controller's, with Adam."""
    mixing: Literal["softmax", "gumbel"] = "softmax"
    """How an edge weighs its operations: by the softmax of their logits, or with Gumbel noise."""
    temperature: Positive = 1.0
    """Of that softmax."""
    latency_weight: Annotated[Number, Field(ge=0, le=100)] = 0.2
    """If `latency` is an objective or has a maximum, the controller's loss gains this times
    (the mixture's expected latency / a random cell's) ** 0.6."""


class Enas(Controlled):
    learning_rate: Positive = 1e-3
    """The controller's, with Adam."""
    entropy: Annotated[Number, Field(ge=0, le=100)] = 0.01
    """The weight of the controller's mean entropy, which keeps it exploring."""
    baseline_decay: Annotated[Number, Field(ge=0, lt=1)] = 0.999
    """The weight of the past in the moving mean that a reward is measured against."""


class SinglePath(OneShot, Population):
    pass


class Elastic(OneShot):
    calibration_batches: Annotated[int, Field(ge=1, le=10_000)] = 1
    """On how many batches a sub-network's `train_` metrics are measured."""
    elastic_epochs: CountOrZero = 1
    """After fine-tuning, the passes over all texts in which the slimmer networks learn."""


ONE_SHOT: dict[str, type[OneShot]] = {
    "darts": Darts,
    "elastic": Elastic,
    "enas": Enas,
    "singlePath": SinglePath,
}


def one_shot_settings(search: Search) -> OneShot | None:
    """None for an algorithm that needs no supernet. Raises SpecError."""
    model = ONE_SHOT.get(search.algorithm)
    return validate(model, search.settings, "spec.search.settings") if model else None
