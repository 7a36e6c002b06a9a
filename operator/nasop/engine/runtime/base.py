"""All that differs between the built-in trainer and a user's program."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Protocol

from nasop.api.datasets import DatasetInfo
from nasop.api.errors import SpecError
from nasop.api.spec import Spec
from nasop.api.values import without_points
from nasop.engine.runtime.backend import Backend, Exited, Launch
from nasop.engine.runtime.command import build_launch
from nasop.engine.runtime.output.parser import OutputParser
from nasop.engine.runtime.shape import sharing_field
from nasop.engine.runtime.spec_warnings import spec_warnings
from nasop.engine.runtime.tags import trial_tag
from nasop.engine.runtime.timeline import Timeline
from nasop.network import Graph, ModuleInfo
from nasop.protocol import Cause, Program, Start, StoreAddress
from nasop.space import Candidate, Space
from nasop.store.manifests import Manifest


class TrialValues(Protocol):
    number: int
    seed: int
    decisions: dict[str, Any]
    parameters: dict[str, Any]
    inherits: str | None
    start: Start | None
    value_format: int
    writer: int


class Runtime(ABC):
    """It follows from a spec and holds no state. Checks raise SpecError."""

    # Its worker claims, reports and names its checkpoints. Otherwise the engine reads its output,
    # and finds in the store what its sidecar has uploaded.
    speaks_protocol: ClassVar[bool]
    # It saves when it is told to, so that a pause loses nothing.
    saves_on_demand: ClassVar[bool] = False
    # Its checkpoints hold a network that nasop can load.
    saves_weights: ClassVar[bool] = False
    # It trains on `spec.data`, whose shape has to be known before a config can be sized.
    needs_data: ClassVar[bool] = False
    # In a pack, these may be a neighbour's fault.
    contagious: ClassVar[tuple[Cause, ...]] = (Cause.OUT_OF_MEMORY, Cause.GPU_OUT_OF_MEMORY)
    size_metrics: ClassVar[tuple[str, ...]] = ()  # that a config's size is given in
    default_stall_timeout: ClassVar[float | None] = None
    first_weights: ClassVar[Start | None] = None  # of every trial that is given no others

    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    @property
    @abstractmethod
    def keeps_checkpoints(self) -> bool:
        """Without them, a trial cannot be paused."""

    def can_start_from(self, other: "Runtime") -> bool:
        """Whether the other's checkpoints are of any use to it."""
        return self.keeps_checkpoints and (other.saves_weights or not self.saves_weights)

    # A model that a worker has to inspect.

    @property
    def module_name(self) -> str | None:
        """Its factory or its pretrained model, if it has one."""
        return None

    def completed(self, module: ModuleInfo | None) -> Spec:
        """The spec with its model's defaults, and with what the worker has found."""
        return self.spec

    def check_module(self, module: ModuleInfo) -> None:  # noqa: B027
        """Whether the run can do with what was found."""

    # Validation.

    def check_as_written(self) -> None:
        """Before the spec is completed."""
        if self.spec.search.algorithm == "elastic":
            raise SpecError("spec.search.algorithm", "elastic needs spec.model.pretrained")
        if self.spec.data and self.spec.data.text:
            raise SpecError("spec.data.text", "needs spec.model.pretrained")

    @abstractmethod
    def check(self, space: Space, runnable: bool) -> None:
        """Unless `runnable`, it is enough that configs can be drawn."""

    def check_shape(self) -> None:
        """Whether it can use the workers that `spec.trial` asks for."""
        trial, gpu = self.spec.trial, self.spec.trial.resources.gpus
        if (field := sharing_field(trial)) and trial.workers > 1:
            raise SpecError(field, "a trial with several trial.workers cannot share them")
        if trial.workers > 1 and gpu > 1 and trial.workers % gpu:
            cause = f"{trial.workers} workers, one to a GPU, do not fill pods of {gpu}"
            raise SpecError("spec.trial.resources.gpu", f"{cause}, so some would idle")

    def check_metrics(self, data: DatasetInfo | None) -> None:  # noqa: B027
        """Whether it reports those that the spec names, as far as that can be known."""

    def warnings(self) -> list[str]:
        """Those that follow from the spec alone, which has been checked."""
        return spec_warnings(self.spec)

    # What is known before training.

    def known_data(self) -> DatasetInfo | None:
        """What it trains on, if that is known without reading it."""
        return None

    def network_of(self, candidate: Candidate, data: DatasetInfo | None) -> Graph | None:
        """Raises SpecError if the config cannot be trained."""
        return None

    def last_step(self, config: dict[str, Any]) -> int | None:
        """Where the trial ends by itself."""
        return None

    # Launching.

    def reuses_workers(self, by_default: bool) -> bool:
        return bool(self.spec.trial.reuse)

    @property
    def needs_launcher(self) -> bool:
        """Whether its workers start a process for each trial, or for each rank."""
        return False

    def launch(
        self, worker: int, trial: TrialValues | None, backend: Backend, store: StoreAddress
    ) -> Launch:
        """`trial` is the worker's first, if it has any."""
        worker_dir = backend.worker_dir(worker)
        if trial:
            return self._launch_of(trial, worker_dir, backend.checkpoint_dir(trial.number))
        return build_launch(
            self.spec.trial,
            parameters={},
            number=0,
            seed=0,
            tag="",
            checkpoint_dir="",
            worker_dir=worker_dir,
        )

    def launch_with_launcher(
        self, worker: int, first: TrialValues, backend: Backend, store: StoreAddress
    ) -> Launch:
        raise NotImplementedError

    def program(
        self, worker: int, trial: TrialValues, backend: Backend, store: StoreAddress
    ) -> Program:
        """What that launcher runs for a trial whose attempt has begun."""
        raise NotImplementedError

    def _launch_of(
        self, trial: TrialValues, worker_dir: str, checkpoint_dir: str, output_dir: str = ""
    ) -> Launch:
        return build_launch(
            self.spec.trial,
            parameters=without_points(trial.parameters)
            if trial.value_format == 1
            else trial.parameters,
            number=trial.number,
            seed=trial.seed,
            tag=trial_tag(trial.number, trial.decisions, trial.value_format),
            checkpoint_dir=checkpoint_dir,
            worker_dir=worker_dir,
            output_dir=output_dir,
        )

    # Reading what a worker leaves.

    def parser(self, resumes: bool) -> OutputParser:
        """For one attempt, which may have found a checkpoint."""
        return OutputParser.of(self.spec, resumes)

    @property
    def step_metric(self) -> str | None:
        """The metric that numbers its steps."""
        return None

    def has_completed(self, exited: Exited) -> bool:
        """Whether this exit, with no last report before it, means that the trial ran to its end."""
        return False

    @property
    def awaits_answers(self) -> bool:
        """Whether the scheduler's answers are to be left in the store for it."""
        return False

    def step_of(self, manifest: Manifest, timeline: Timeline, has_completed: bool) -> int | None:
        """The step that an upload is the state after, if that can be told."""
        return None
