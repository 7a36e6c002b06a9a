"""The `hardware` of a NASExperiment, and the settings of the targets that nasop ships."""

from typing import Annotated, Any, Literal

from pydantic import Field

from nasop.api.checks import CheckedModel
from nasop.api.errors import SpecError, did_you_mean, show, validate
from nasop.api.fields import Location
from nasop.api.kube import Key, LabelValue, PodTemplate
from nasop.api.origins import EarlierRun
from nasop.api.resources import Resources
from nasop.api.trial import Image
from nasop.api.units import Duration

CostModelName = Literal["table", "linear", "learned"]


class Hardware(CheckedModel):
    target: Location = "onnxruntime"
    """What compiles and times a network: `onnxruntime`, `torch`, `command`, or a class of your
    own as `package.module:Class`."""
    settings: dict[str, Any] = Field(default={})
    """The target's own settings."""
    batch_size: Annotated[int, Field(ge=1, le=65536)] = 1
    """A latency is the time for a batch of this size."""
    networks: Annotated[int, Field(ge=5, le=1000)] = 100
    """How many networks are drawn from the space and timed."""
    primitives: Annotated[int, Field(ge=0, le=2000)] = 200
    """Up to this many of the space's primitives are timed, the commonest first."""
    rounds: Annotated[int, Field(ge=1, le=100)] = 7
    """How many rounds each network is timed for. Its latency is their median."""
    cost_model: Literal["auto", CostModelName] = "auto"
    """What predicts `latency`. `auto` is the one with the least error."""
    table: EarlierRun | None = None
    """A run whose latency table is used, in place of profiling."""
    finalists: Annotated[int, Field(ge=0, le=10)] = 3
    """How many of the best trials are timed on the target after the search."""
    node_selector: dict[Key, LabelValue] = Field(default={}, max_length=64)
    """The node to time on. It replaces the pod template's `nodeSelector` and `affinity`."""
    image: Image | None = None
    """The image that times networks: nasop's trial image, with your tool chain added. The default
    is `trial.image`."""
    resources: Resources | None = None
    """The resources of the pod that times networks. The default is `trial.resources`, with a GPU
    only for `cuda`."""
    pod_template: PodTemplate | None = None
    """Replaces `trial.podTemplate` for the pod that times networks."""
    profile_only: bool = False
    """The experiment ends once the cost models are fitted, as with `nasop profile`."""

    @property
    def gpus(self) -> float:
        return self.resources.gpus if self.resources else self.settings.get("device") == "cuda"


class Runtime(CheckedModel):
    device: Literal["cpu", "cuda"] = "cpu"
    """Where it runs."""
    threads: Annotated[int, Field(ge=1, le=1024)] = 1
    """How many threads an operation may use."""


class Commands(CheckedModel):
    compile: list[str] = Field(default=[], max_length=1000)
    """Run once for each network. `${model}` is its ONNX file, `${folder}` a folder of its own, and
    `${batchSize}` the size to compile for."""
    measure: list[str] = Field(min_length=1, max_length=1000)
    """Run once a round, with the same replacements. It prints `latency=` and milliseconds."""
    timeout: Duration = "10m"
    """For each run of either."""


TARGETS: dict[str, type[CheckedModel]] = {
    "onnxruntime": Runtime,
    "torch": Runtime,
    "command": Commands,
}


def target_settings(hardware: Hardware) -> dict[str, Any]:
    """With their defaults, if the target is one of ours. Raises SpecError."""
    if model := TARGETS.get(hardware.target):
        return validate(model, hardware.settings, "spec.hardware.settings").to_json()
    module, _, name = hardware.target.partition(":")
    if not all(map(str.isidentifier, f"{module}.{name}".split("."))):
        hint = did_you_mean(hardware.target, TARGETS)
        cause = f"{show(hardware.target)} is neither a target nor package.module:Class{hint}"
        raise SpecError("spec.hardware.target", cause)
    return hardware.settings
