"""The NASExperiment as a whole."""

from typing import Any, ClassVar, Literal

from pydantic import Field, model_validator

from nasop.api.checks import CheckedModel, Rule
from nasop.api.kube import Key, LabelValue, Name
from nasop.api.spec import Spec

MAX_NAME = 63

_CLUSTER_METADATA = {
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "finalizers",
    "generateName",
    "generation",
    "managedFields",
    "ownerReferences",
    "resourceVersion",
    "selfLink",
    "uid",
}


class Metadata(CheckedModel):
    name: Name
    namespace: Name | None = None
    labels: dict[Key, LabelValue] = Field(default={})
    annotations: dict[str, str] = Field(default={})

    @model_validator(mode="before")
    @classmethod
    def _drop_what_only_a_cluster_reads(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {key: item for key, item in value.items() if key not in _CLUSTER_METADATA}


_NAME_FITS = Rule(
    "metadata",
    f"name may have at most {MAX_NAME} characters, as it becomes a label",
    lambda experiment: len(experiment.metadata.name) <= MAX_NAME,
    f"size(self.metadata.name) <= {MAX_NAME}",
)


class Experiment(CheckedModel):
    """A search over architectures and hyperparameters, whose trials run as Jobs."""

    api_version: Literal["nasop.dev/v1alpha1"]
    kind: Literal["NASExperiment"]
    metadata: Metadata
    spec: Spec
    """What to search, and how."""
    status: Any = Field(default=None, exclude=True)
    """What the operator has seen. In a file it is ignored."""

    rules: ClassVar[tuple[Rule, ...]] = (
        _NAME_FITS,
        # Not a rule of Spec: a search that is driven from Python runs no trials.
        Rule(
            "spec.trial",
            "needs a command or an image, unless it has a function or spec.model is given",
            lambda e: (
                e.spec.model is not None
                or e.spec.trial.command
                or e.spec.trial.image
                or e.spec.trial.function
            ),
            "has(self.spec.model) || size(self.spec.trial.command) > 0"
            " || has(self.spec.trial.image) || has(self.spec.trial.__function__)",
        ),
    )


class Draft(Experiment):
    """An experiment that is only drawn from, and so need not say what a trial runs."""

    rules: ClassVar = (_NAME_FITS,)
