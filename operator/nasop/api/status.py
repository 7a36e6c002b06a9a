"""The `status` of a NASExperiment. Its size does not grow with the number of trials."""

from typing import Any, Literal

from pydantic import ConfigDict, Field

from nasop.api.base import Model

Phase = Literal["Pending", "Running", "Stopping", "Stopped", "Succeeded", "Failed"]


class StatusModel(Model):
    model_config = ConfigDict(validate_by_name=True)


class Condition(StatusModel):
    type: str
    """Progressing, Stopped, Succeeded or Failed."""
    status: Literal["True", "False"]
    """Whether the condition holds."""
    reason: str
    """Why, in one word."""
    message: str
    """Why, in a sentence."""
    last_transition_time: str
    """When `status` last changed."""
    observed_generation: int
    """The generation of the spec that this is about."""


class TrialCounts(StatusModel):
    total: int = 0
    """All trials so far."""
    pending: int = 0
    """Waiting for a place to run."""
    running: int = 0
    """Training now."""
    paused: int = 0
    """Interrupted or held back by the scheduler, and able to continue."""
    succeeded: int = 0
    """Trained to the end."""
    pruned: int = 0
    """Ended early by the scheduler."""
    failed: int = 0
    """Ended by a fault of their own."""


class Best(StatusModel):
    number: int
    """The trial's number."""
    score: float
    """Its value of the first objective. With repeats, folds or `confirm`, its config's mean."""
    step: int
    """The step that scored it."""
    metrics: dict[str, float] = Field(default={})
    """The metrics of that step. With `search.repeats` or `confirm`, its config's means."""
    parameters: dict[str, Any] | None = None
    """Its named parameters, unless they are too large for a status."""
    checkpoint: str | None = None
    """The URL of that step's checkpoint."""
    checkpoint_note: str | None = None
    """Set if `checkpoint` may be from another step than the scored one."""
    test_metrics: dict[str, float] | None = None
    """That checkpoint's scores on the test set, once the search has succeeded."""
    outside_space: bool | None = None
    """True if the space has been edited, and no longer holds its config."""


class Retrained(StatusModel):
    number: int
    """The trial's number."""
    parent: int
    """The number of the search's trial that it trains again."""
    state: str
    """The trial's state."""
    score: float | None = None
    """Its value of the first objective."""
    test_metrics: dict[str, float] | None = None
    """Its scores on the test set."""


class Confirmed(StatusModel):
    number: int
    """The number of the search's trial whose config was trained again."""
    trial: int | None = None
    """The number of the best of the new trials."""
    seeds: int
    """How many of them have ended with a score."""
    failed: int = 0
    """How many have failed. They are left out of the mean."""
    mean: float | None = None
    """Their mean on the first objective."""
    low: float | None = None
    """The lower end of the mean's 95% confidence interval."""
    high: float | None = None
    """Its upper end."""


class Confirmation(StatusModel):
    leaders: list[Confirmed]
    """The best first; at most ten."""
    is_clear: bool | None = None
    """Whether the first can be told apart from every other. Unset until all seeds have ended."""
    message: str = ""
    """What was found, in a sentence."""


class FrontMember(StatusModel):
    number: int
    """The trial's number."""
    metrics: dict[str, float]
    """Its objectives."""


class Front(StatusModel):
    size: int
    """How many trials are on it."""
    trials: list[FrontMember]
    """The front's trials, sorted by the first objective. Of a large front, an even selection."""


class Timed(StatusModel):
    number: int
    """The trial's number."""
    predicted: float | None = None
    """The `latency` that the search went by."""
    measured: float
    """What the target took, in milliseconds."""
    spread: float
    """The interquartile range of its runs, in milliseconds."""


class Hardware(StatusModel):
    timed: int = 0
    """How many profiling networks have been timed."""
    total: int | None = None
    """How many profiling networks there are in all."""
    device: str | None = None
    """What they ran on."""
    spread: float | None = None
    """The interquartile range of a network's runs as a share of its latency; the median of all."""
    errors: dict[str, float] | None = None
    """Each cost model's relative RMSE on networks that were left out of its fit."""
    cost_model: str | None = None
    """The cost model that predicts `latency`."""
    table: str | None = None
    """The URL of the latency table."""
    finalists: list[Timed] | None = None
    """The best trials, as timed after the search."""


class Skipped(StatusModel):
    reason: str
    """Why these trials were of no use."""
    trials: int
    """How many trials were skipped for this reason."""


class WarmStart(StatusModel):
    used: int
    """How many trials of earlier runs inform the searcher."""
    skipped: int
    """How many trials of earlier runs could not be used."""
    reasons: list[Skipped]
    """The commonest reasons why trials were skipped."""


class Waiting(StatusModel):
    reason: str
    """Why these trials do not run, in one word."""
    message: str
    """What the scheduler, the kubelet or the worker said."""
    trials: int
    """How many trials wait for this reason."""


class Failure(StatusModel):
    cause: str
    """The kind of failure."""
    trials: int
    """How many trials failed in this way."""
    message: str
    """The message of the latest one."""


class Usage(StatusModel):
    duration: str
    """Time in which at least one trial runs."""
    gpu_hours: float
    """GPU hours, over all attempts."""


class GpuUse(StatusModel):
    useful: float = 0
    """Training trials that have succeeded, or still may."""
    startup: float = 0
    """From a worker's start to the built-in trainer's first batch."""
    pruned: float = 0
    """Training trials that were then pruned."""
    lost: float = 0
    """Failed trials, and work that an interruption undid."""


class AuxiliaryUsage(StatusModel):
    duration: str
    """Time in which one of these tasks runs."""
    gpu_hours: float
    """GPU hours, over all their attempts."""


class Spent(Usage):
    gpu_hours_by_use: GpuUse = GpuUse()
    """The GPU hours, split by purpose."""
    auxiliary: AuxiliaryUsage | None = None
    """What inspecting data, profiling, testing and timing took besides. No budget is charged."""


class StorageAccess(StatusModel):
    endpoint: str | None = None
    """The S3 server, unless it is AWS."""
    region: str | None = None
    """The bucket's region."""
    secret_name: str | None = None
    """The Secret in this namespace that has the keys."""


class Status(StatusModel):
    phase: Phase = "Pending"
    """Where the experiment stands."""
    reason: str = ""
    """Why, in one word."""
    message: str = ""
    """Why, in a sentence."""
    conditions: list[Condition] = Field(default=[])
    """The phase, in the form that `kubectl wait` reads."""
    observed_generation: int | None = None
    """The generation of the spec that this status is about."""
    stage: str | None = None
    """`supernet`, `search`, `confirm` or `retrain`, if the experiment has more than the search."""
    requests: int | None = None
    """How many requests from `nasop add` and `nasop retry` the run has received."""
    trials: TrialCounts = TrialCounts()
    """Trials by state."""
    best: Best | None = None
    """The best trial so far that meets the constraints. A retrained one beats a confirmed one,
    which beats any of the search."""
    confirmation: Confirmation | None = None
    """What `spec.confirm` has found."""
    retrained: list[Retrained] | None = None
    """The trials of `spec.retrain`, the best first; at most ten."""
    supernet_agreement: float | None = None
    """Spearman's rank correlation between the supernet's scores of three or more finalists and
    their scores after retraining."""
    front: Front | None = None
    """With several objectives, the Pareto front: the trials that meet the constraints, and that no
    other beats on all objectives."""
    hardware: Hardware | None = None
    """The profile of `spec.hardware`, and the finalists' latencies."""
    warm_start: WarmStart | None = None
    """What `search.warmStart` found."""
    waiting: list[Waiting] = Field(default=[])
    """Why trials wait."""
    failures: list[Failure] = Field(default=[])
    """Failed trials by cause."""
    spent: Spent | None = None
    """What the run has used so far."""
    forecast: Usage | None = None
    """What the run will have used at its end, if trials go on as they have."""
    stopped_by: str | None = None
    """The stop flags that are set."""
    storage: str | None = None
    """The run's URL."""
    storage_access: StorageAccess | None = None
    """How the `nasop` command reaches the store."""
    warnings: list[str] = Field(default=[])
    """Things that deserve a look but stop nothing."""
