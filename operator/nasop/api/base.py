"""What all the models of the resource share."""

from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

GROUP = "nasop.dev"
VERSION = "v1alpha1"
KIND = "NASExperiment"
PLURAL = "nasexperiments"
STOP_ANNOTATION = f"{GROUP}/stop"
# Followed by a trial's number. Its value is the run that the trial belongs to.
STOP_TRIAL_ANNOTATION = f"{GROUP}/stop-trial-"
# RUN/N: so many requests, of `nasop add` and `nasop retry`, are in that run's folder.
REQUESTS_ANNOTATION = f"{GROUP}/requests"


class Model(BaseModel):
    """camelCase outside, snake_case inside; tools/generate reads the fields' docstrings."""

    model_config = ConfigDict(
        alias_generator=to_camel,
        extra="forbid",
        frozen=True,
        defer_build=True,
    )

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)
