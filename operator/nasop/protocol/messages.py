"""The messages. A new field needs a default, because old workers outlive an operator upgrade."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

from nasop.protocol.histogram import Histogram

# None, NaN and infinity all mean that the value is not a usable number.
Metrics = dict[str, int | float | None]


class Cause(StrEnum):
    """Why a trial failed."""

    CRASHED = "Crashed"
    OUT_OF_MEMORY = "OutOfMemory"
    GPU_OUT_OF_MEMORY = "GPUOutOfMemory"
    DIVERGED = "Diverged"
    TIMED_OUT = "TimedOut"
    STALLED = "Stalled"
    NO_OBJECTIVE = "NoObjective"
    INVALID = "Invalid"


@dataclass(frozen=True, kw_only=True)
class Claim:
    """A process asks for its work. A claim by another `instance` supersedes the earlier one."""

    instance: str
    # Seconds since the process started, or ended its last assignment: its GPUs are paid for.
    age: float = 0.0
    # A further rank of a data-parallel trial only asks what the first has claimed.
    follows: bool = False
    versions: dict[str, str] = field(default_factory=dict)  # of its software, by name


@dataclass(frozen=True, kw_only=True)
class StoreAddress:
    """Where a run lives. Credentials never travel with it: a worker has its own."""

    url: str  # the store's root: an absolute folder or s3://bucket/prefix
    run: str  # the run's folder below it: namespace/name/run
    endpoint: str | None = None
    region: str | None = None


@dataclass(frozen=True, kw_only=True)
class Start:
    """Another trial's checkpoint, parts of which a trial begins with."""

    checkpoint: str
    run: str = ""  # its run's folder below the store's root, unless that is the trial's own
    parts: list[str] = field(default_factory=lambda: ["weights"])
    is_optional: bool = False  # if it is gone or nothing of it fits, the trial does without


@dataclass(frozen=True, kw_only=True)
class SidecarConfig:
    """What is to be done beside one attempt of a program."""

    store: StoreAddress
    trial: int
    worker: int
    writer: int | None = None  # in its checkpoints' names, if that is not the worker
    checkpoint_dir: str | None = None
    inherits: str | None = None  # a parent's checkpoint, for when it has none of its own
    start: Start | None = None  # or else another trial's, from which it takes no steps
    parent: int | None = None  # only in a Job from before an upgrade, where that is a bare name
    program_dir: str | None = None  # the program's own path to that folder, if it is another
    sdk: bool = False
    answers: bool = False  # the SDK waits for them
    patience: float = 0.0  # the seconds for which a stop may wait for a save
    metrics_file: str | None = None
    events_dir: str | None = None
    metric_names: list[str] = field(default_factory=list)  # that the spec uses

    @property
    def reads_metrics(self) -> bool:
        return bool(self.metrics_file or self.events_dir)


@dataclass(frozen=True, kw_only=True)
class Program:
    """What a launcher runs for a task."""

    command: list[str]  # empty for a function
    env: dict[str, str]
    output_dir: str
    grace: float  # the seconds between SIGTERM and SIGKILL
    gpu: int | None = None  # in a pack: which of the worker's is its own
    sidecar: SidecarConfig


@dataclass(frozen=True, kw_only=True)
class Task:
    """One attempt at one trial."""

    trial: int
    attempt: int
    seed: int
    config: dict[str, Any]
    # Folders below the run's, newest first. The first that is whole is the one to resume from.
    checkpoints: list[str] = field(default_factory=list)
    step_limit: int | None = None
    # Its place among its config's trials. That decides its fold, and the order of the data.
    repeat: int = 0
    start: Start | None = None  # for when it has no checkpoint to resume from
    program: Program | None = None  # in place of the built-in trainer


@dataclass(frozen=True, kw_only=True)
class Assignment:
    tasks: list[Task]
    store: StoreAddress
    data: dict[str, Any]  # the manifest's `data`
    # `train`, `supernet` or `score`, whose tasks are reported on. `score` takes a supernet's
    # weights in place of training. `inspect`, `profile`, `evaluate` or `time` end in a TaskResult.
    # `wait`: there may soon be work, so claim again.
    kind: str = "train"
    stage: str = "search"
    class_metrics: bool = False  # whether ROC AUC and the like are wanted
    search: dict[str, Any] = field(default_factory=dict)  # if one-shot: `algorithm` and `settings`
    # For `inspect`, `profile` and `time`: the `spec` of the final networks and the `manifest`, and
    # what is known of the `data` and of the `module`.
    survey: dict[str, Any] = field(default_factory=dict)
    reuse: bool = False  # whether to claim again afterwards
    ranks: int = 1  # processes that train the one task together
    pods: int = 1  # over which the ranks are spread evenly
    gpus: float = 0  # how many the user pays for
    requires_gpu: bool = False  # failing to use them fails the tasks
    checkpoint_interval: float = 600.0
    # Seconds that the worker may go on for without hearing from the engine; None is no limit.
    allowance: float | None = None


@dataclass(frozen=True, kw_only=True)
class Update:
    """A step, or without `metrics` a checkpoint taken some way into the step after `step`."""

    # Starts at 1 or above and grows within an attempt, so that the engine can drop repeats.
    sequence: int
    metrics: Metrics = field(default_factory=dict)
    step: int | None = None  # None is "the next one"
    checkpoint: str | None = None
    amends: bool = False  # these metrics came late, and belong to the latest step
    histograms: dict[str, Histogram] = field(default_factory=dict)
    # The rest is for steps that are read from a program's output.
    replaces: Literal["step", "attempt"] | None = None  # the attempt's latest step, or all of them
    is_tentative: bool = False  # a more explicit form of report would replace it
    # Where a tentative step's line stands in training, if the output tells.
    place: Literal["batch", "epoch", "whole epoch"] | None = None
    first_epoch: float | None = None  # with the attempt's first step, by the program's own count


@dataclass(frozen=True, kw_only=True)
class Ending:
    """How an attempt ended. A worker that obeys a `pause` or a `stop` was `interrupted`."""

    result: Literal["completed", "interrupted", "failed"]
    cause: Cause | None = None
    # What failed, or what interrupted the attempt if the user has to mend it.
    message: str = ""
    doubtful: bool = False  # the failure may be another process's, so it is worth a new attempt
    # If the worker has stored the attempt's log itself: the end of it.
    log: str | None = None


@dataclass(frozen=True, kw_only=True)
class TaskResult:
    """What came of an assignment that trains nothing. A `profile` has one after each stretch."""

    result: dict[str, Any] = field(default_factory=dict)
    problem: str = ""  # why there is no result


@dataclass(frozen=True)
class Timing:
    """How long a network takes on a target."""

    milliseconds: float
    spread: float  # the interquartile range of its runs

    def times(self, factor: float) -> "Timing":
        """Rounded to what is worth storing."""
        return Timing(
            float(f"{self.milliseconds * factor:.5g}"), float(f"{self.spread * factor:.4g}")
        )


@dataclass(frozen=True, kw_only=True)
class Report:
    """All that the engine has not yet acknowledged. With no updates it is a sign of life."""

    trial: int
    attempt: int
    updates: list[Update] = field(default_factory=list)
    # Any count that grows while work gets done, such as batches. If it stands still, so do we.
    progress: int = 0
    # As in a Claim. It dates a report that is found in the store later.
    age: float = 0.0
    startup: float | None = None  # the age at which it began to train
    # A digest of the data, sent before training on it. All trials of a run must agree.
    dataset: str | None = None
    dataset_warnings: list[str] = field(default_factory=list)  # which come with the digest
    # Something that the user should know of, though the work goes on.
    warning: str | None = None
    ending: Ending | None = None


@dataclass(frozen=True, kw_only=True)
class ReportResponse:
    """`pause` asks for a checkpoint of any unsaved work first; `stop` does not."""

    action: Literal["continue", "pause", "stop"]
    allowance: float | None = None  # replaces the earlier one
