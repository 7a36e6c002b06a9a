"""Everything that can happen in a run. These are the stored format: see docs/storage.md.

A released event keeps its name, its fields and their meaning. A new field needs a default.
"""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from nasop.api.datasets import DatasetInfo
from nasop.network import ModuleInfo
from nasop.protocol import Cause, Histogram, Metrics, Start, Timing

WorkId = int | None  # a trial's number, or None for the auxiliary task
Outcome = Literal["Succeeded", "Pruned", "Failed"]
# blocked: the user has to mend something
RetryKind = Literal["disrupted", "killed", "blocked", "out of memory"]


@dataclass(frozen=True, kw_only=True)
class SpecApplied:
    """The run was opened, or its spec edited. Either lifts a halt."""

    type: Literal["SpecApplied"] = "SpecApplied"
    at: float
    spec: dict[str, Any]
    owner: str  # the resource's uid, or one invocation of `nasop run`
    generation: int
    backfill: dict[str, Any] = field(default_factory=dict)  # see search.backfill
    corrects: bool = False  # the run had no result, and its search begins again


@dataclass(frozen=True, kw_only=True)
class Requested:
    """The next request in the run's folder is taken in, which lifts a halt."""

    type: Literal["Requested"] = "Requested"
    at: float
    point: dict[str, Any] | None = None  # to try next; a retry's trials follow as events


@dataclass(frozen=True, kw_only=True)
class PointSkipped:
    """The first of the added points gives no config that can be tried."""

    type: Literal["PointSkipped"] = "PointSkipped"
    at: float
    message: str


@dataclass(frozen=True, kw_only=True)
class Notified:
    """The webhook was called, or could not be."""

    type: Literal["Notified"] = "Notified"
    at: float
    event: Literal["succeeded", "failed", "stalled"]
    ending: str = ""  # tells one end of the run from the next
    problem: str = ""


@dataclass(frozen=True, kw_only=True)
class StopChanged:
    """These stop flags are now set. Clearing the last one also lifts a halt."""

    type: Literal["StopChanged"] = "StopChanged"
    at: float
    flags: list[str]


@dataclass(frozen=True, kw_only=True)
class Halted:
    """The run cannot go on until someone mends something."""

    type: Literal["Halted"] = "Halted"
    at: float
    reason: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Warned:
    """A trial has shown something that the user should know. A run has one of each kind."""

    type: Literal["Warned"] = "Warned"
    at: float
    kind: str
    message: str


@dataclass(frozen=True, kw_only=True)
class NodeAvoided:
    """It seems to be broken. The retries of these trials, which failed there, follow as events."""

    type: Literal["NodeAvoided"] = "NodeAvoided"
    at: float
    node: str
    trials: list[int]
    next_trial: int  # the first that only a pod template can send there
    message: str


@dataclass(frozen=True, kw_only=True)
class NodeReadmitted:
    type: Literal["NodeReadmitted"] = "NodeReadmitted"
    at: float
    node: str


@dataclass(frozen=True, kw_only=True)
class DatasetSeen:
    type: Literal["DatasetSeen"] = "DatasetSeen"
    digest: str


@dataclass(frozen=True, kw_only=True)
class DataInspected:
    type: Literal["DataInspected"] = "DataInspected"
    info: DatasetInfo
    module: ModuleInfo | None = None


@dataclass(frozen=True, kw_only=True)
class ProfileAdvanced:
    """The run's latency table holds so many of its timings."""

    type: Literal["ProfileAdvanced"] = "ProfileAdvanced"
    at: float
    timed: int
    total: int


@dataclass(frozen=True, kw_only=True)
class CostModelFitted:
    """To the run's latency table, which is complete."""

    type: Literal["CostModelFitted"] = "CostModelFitted"
    name: str
    errors: dict[str, float]  # of each cost model
    device: str
    spread: float
    timed: int


@dataclass(frozen=True, kw_only=True)
class SpaceUsedUp:
    type: Literal["SpaceUsedUp"] = "SpaceUsedUp"
    last_refusal: str = ""


@dataclass(frozen=True, kw_only=True)
class ConfigResult:
    """As much of a config's result as a searcher needs."""

    decisions: dict[str, Any]
    state: Literal["unfinished", "succeeded", "pruned", "failed"]
    metrics: Metrics
    step: int
    weights: Start | None = None
    source: int | None = None  # which of the earlier searches it is from
    fits: bool = True  # or else it has values that this space lacks, or lacks some


@dataclass(frozen=True, kw_only=True)
class WarmStarted:
    """Copied from earlier runs, so that this one no longer depends on them."""

    type: Literal["WarmStarted"] = "WarmStarted"
    trials: list[ConfigResult]
    skipped: dict[str, int]  # by reason


@dataclass(frozen=True, kw_only=True)
class CheckpointFound:
    """The one that `spec.load` names."""

    type: Literal["CheckpointFound"] = "CheckpointFound"
    start: Start
    warning: str = ""  # if it may not be the scored step's


@dataclass(frozen=True, kw_only=True)
class StageEntered:
    """The unfinished trials of the stage before rest until it is entered again."""

    type: Literal["StageEntered"] = "StageEntered"
    at: float
    stage: str


@dataclass(frozen=True, kw_only=True)
class TrialCreated:
    type: Literal["TrialCreated"] = "TrialCreated"
    at: float
    trial: int
    seed: int
    decisions: dict[str, Any]
    parameters: dict[str, Any]
    config: dict[str, Any]
    size: Metrics = field(default_factory=dict)  # the metrics that are known before training
    stage: str = "search"
    parents: list[int] = field(default_factory=list)
    inherits: str | None = None  # the checkpoint of its first parent that it goes on from
    start: Start | None = None
    value_format: int = 1  # see VALUE_FORMAT
    # Of the config that it begins or joins. Without it, `search.repeats` in a row share one.
    config_number: int | None = None
    retry_of: int | None = None
    is_added: bool = False  # its config is the first of the added points


@dataclass(frozen=True, kw_only=True)
class TrialPaused:
    """By the scheduler. It gets no worker until it is resumed."""

    type: Literal["TrialPaused"] = "TrialPaused"
    at: float
    trial: int
    message: str = ""


@dataclass(frozen=True, kw_only=True)
class TrialResumed:
    type: Literal["TrialResumed"] = "TrialResumed"
    at: float
    trial: int


@dataclass(frozen=True, kw_only=True)
class AuxiliaryTask:
    """A worker's assignment, if it is not to train."""

    kind: Literal["inspect", "profile", "evaluate", "time"]
    trial: int | None = None  # to evaluate
    checkpoint: str | None = None
    finalists: tuple[int, ...] = ()  # to time
    revision: int = 0  # of the space, if an edit has called for another inspection

    @property
    def is_on_target(self) -> bool:
        return self.kind in ("profile", "time")


@dataclass(frozen=True, kw_only=True)
class WorkerLaunched:
    type: Literal["WorkerLaunched"] = "WorkerLaunched"
    at: float
    worker: int
    trials: list[int]
    gpus: float  # of all its pods
    ranks: int = 1
    pods: int = 1
    reuse: bool = False
    has_launcher: bool = False
    checkpoints: int = 1  # the version that was current, and so the newest that it can read
    aux_task: Annotated[AuxiliaryTask | None, Field(alias="errand")] = None
    resources: dict[str, Any] | None = None  # if they are not those of the spec as it is


@dataclass(frozen=True, kw_only=True)
class CodeSeen:
    """The script or image that the worker runs from now on, or has run if none was known."""

    type: Literal["CodeSeen"] = "CodeSeen"
    worker: int
    version: str


@dataclass(frozen=True, kw_only=True)
class WorkerAssigned:
    """A warm worker has this to do, in place of what it had. With nothing, it is idle."""

    type: Literal["WorkerAssigned"] = "WorkerAssigned"
    worker: int
    trials: list[int] = field(default_factory=list)
    aux_task: Annotated[AuxiliaryTask | None, Field(alias="errand")] = None
    at: float | None = None  # unless it is idle


@dataclass(frozen=True, kw_only=True)
class AttemptStarted:
    type: Literal["AttemptStarted"] = "AttemptStarted"
    at: float
    trial: WorkId
    worker: int
    instance: str
    after_step: int = 0  # where counted steps carry on from
    node: str = ""


@dataclass(frozen=True, kw_only=True)
class NothingRestored:
    """The attempt was to go on from a checkpoint, and none was whole. Its steps count from 1."""

    type: Literal["NothingRestored"] = "NothingRestored"
    trial: int


@dataclass(frozen=True, kw_only=True)
class TrainingBegan:
    """The attempt's start-up is over."""

    type: Literal["TrainingBegan"] = "TrainingBegan"
    at: float
    trial: int


@dataclass(frozen=True, kw_only=True)
class StepReported:
    """Replaces this step and all later ones, if an earlier attempt had reported them.

    Within an attempt a number may come again, and each report can score the trial.
    """

    type: Literal["StepReported"] = "StepReported"
    at: float
    trial: int
    sequence: int
    step: int
    metrics: Metrics
    checkpoint: str | None = None
    histograms: dict[str, Histogram] = field(default_factory=dict)
    replaces: Literal["step", "attempt"] | None = None  # the attempt's latest step, or all of them
    first_epoch: float | None = None  # with an attempt's first step, by the program's own count


@dataclass(frozen=True, kw_only=True)
class StepSkipped:
    """An objective was no number, and the attempt has yet to give one."""

    type: Literal["StepSkipped"] = "StepSkipped"
    at: float
    trial: int
    sequence: int
    step: int
    message: str


@dataclass(frozen=True, kw_only=True)
class CheckpointSaved:
    """A checkpoint taken some way into the step after `step`."""

    type: Literal["CheckpointSaved"] = "CheckpointSaved"
    at: float
    trial: int
    sequence: int
    step: int
    checkpoint: str


@dataclass(frozen=True, kw_only=True)
class CheckpointUploaded:
    """By a program's sidecar. It comes a second time if its step is known only at the end."""

    type: Literal["CheckpointUploaded"] = "CheckpointUploaded"
    trial: int
    checkpoint: str
    step: int | None  # that it is the state after, if that is known


@dataclass(frozen=True, kw_only=True)
class FolderSaved:
    """In format 1: a program's attempt has ended, and this is its newest checkpoint."""

    type: Literal["FolderSaved"] = "FolderSaved"
    trial: int
    save: str


@dataclass(frozen=True, kw_only=True)
class StillRunning:
    """Bounds the time that goes uncounted if these attempts vanish without a trace."""

    type: Literal["StillRunning"] = "StillRunning"
    at: float
    trials: list[WorkId]


@dataclass(frozen=True, kw_only=True)
class AttemptEnded:
    type: Literal["AttemptEnded"] = "AttemptEnded"
    at: float
    trial: WorkId
    is_tidy: bool = False  # each checkpoint that it has uploaded is on record


@dataclass(frozen=True, kw_only=True)
class TrialSetBack:
    """The trial or task lost its worker, though nobody asked for that. It is tried again."""

    type: Literal["TrialSetBack"] = "TrialSetBack"
    at: float
    trial: WorkId
    kind: RetryKind
    message: str
    memory: float = 0.0  # the bytes that it gets from now on, if it ran out of them


@dataclass(frozen=True, kw_only=True)
class TrialEnded:
    """A trial's one result."""

    type: Literal["TrialEnded"] = "TrialEnded"
    at: float
    trial: int
    outcome: Outcome
    cause: Cause | None = None
    message: str = ""


@dataclass(frozen=True, kw_only=True)
class TrialTested:
    """The checkpoint's metrics on the test set. They steer nothing."""

    type: Literal["TrialTested"] = "TrialTested"
    trial: int
    checkpoint: str | None
    metrics: Metrics = field(default_factory=dict)
    problem: str = ""


@dataclass(frozen=True, kw_only=True)
class FinalistsTimed:
    """On the target."""

    type: Literal["FinalistsTimed"] = "FinalistsTimed"
    timings: dict[int, Timing] = field(default_factory=dict)  # by trial
    problem: str = ""


@dataclass(frozen=True, kw_only=True)
class LogSaved:
    type: Literal["LogSaved"] = "LogSaved"
    trial: int
    key: str | None  # None if the store would not take it
    last_lines: str = ""  # of a failed trial


@dataclass(frozen=True, kw_only=True)
class WorkerEnded:
    """All that the worker had to say is recorded, so it may be removed."""

    type: Literal["WorkerEnded"] = "WorkerEnded"
    worker: int


@dataclass(frozen=True, kw_only=True)
class CheckpointsSwept:
    type: Literal["CheckpointsSwept"] = "CheckpointsSwept"
    trial: int
    revision: int  # of the trial's checkpoints, when the sweep looked
    removed: list[str]


@dataclass(frozen=True, kw_only=True)
class RecordsFiled:
    """The trial's files hold the first so many steps that it has had recorded."""

    type: Literal["RecordsFiled"] = "RecordsFiled"
    trial: int
    steps: int


@dataclass(frozen=True, kw_only=True)
class RunLogged:
    """So many more notable events are in search.log, which now has this many bytes."""

    type: Literal["RunLogged"] = "RunLogged"
    events: int
    size: int


Notable = (
    SpecApplied
    | PointSkipped
    | Notified
    | StopChanged
    | Halted
    | Warned
    | NodeAvoided
    | NodeReadmitted
    | StageEntered
    | TrialCreated
    | TrialPaused
    | TrialResumed
    | AttemptStarted
    | TrialSetBack
    | TrialEnded
)
Event = Annotated[
    SpecApplied
    | Requested
    | PointSkipped
    | Notified
    | StopChanged
    | Halted
    | Warned
    | NodeAvoided
    | NodeReadmitted
    | DatasetSeen
    | DataInspected
    | ProfileAdvanced
    | CostModelFitted
    | SpaceUsedUp
    | WarmStarted
    | CheckpointFound
    | StageEntered
    | TrialCreated
    | TrialPaused
    | TrialResumed
    | WorkerLaunched
    | CodeSeen
    | WorkerAssigned
    | AttemptStarted
    | NothingRestored
    | TrainingBegan
    | StepReported
    | StepSkipped
    | CheckpointSaved
    | CheckpointUploaded
    | FolderSaved
    | StillRunning
    | AttemptEnded
    | TrialSetBack
    | TrialEnded
    | TrialTested
    | FinalistsTimed
    | LogSaved
    | WorkerEnded
    | CheckpointsSwept
    | RecordsFiled
    | RunLogged,
    Field(discriminator="type"),
]
