"""The `spec` of a NASExperiment."""

from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field

from nasop.api.checks import CheckedModel, Matches, Rule
from nasop.api.data import Data as Data
from nasop.api.fields import Count, CountOrZero, Identifier, Location, Seed
from nasop.api.goals import Bound, Objective
from nasop.api.hardware import Hardware
from nasop.api.kube import Name, Word
from nasop.api.origins import EarlierRun, Load, Member
from nasop.api.resources import Resources
from nasop.api.trial import TrialSpec, Workers
from nasop.api.units import Duration, number_schema, unquote_number

Factor = Annotated[
    float, Field(gt=1), BeforeValidator(unquote_number), number_schema(exclusiveMinimum=1)
]
Hours = Annotated[
    float, Field(gt=0), BeforeValidator(unquote_number), number_schema(exclusiveMinimum=0)
]
Condition = Annotated[str, Field(max_length=500)]
StoreUrl = Annotated[
    Location,
    Matches(
        "s3://[A-Za-z0-9][-A-Za-z0-9._]*(/.*)?|[^:]+|[^:]*/.*",
        "must be s3://bucket/prefix or a folder's path",
    ),
]
Endpoint = Annotated[
    Location,
    Matches("https?://[^/@?# ]+(/[^?# ]*)?", "must be http(s)://host[:port], without credentials"),
]


class Search(CheckedModel):
    algorithm: Identifier = "auto"
    """How configs are chosen: `auto`, `random`, `grid`, `sobol`, `tpe`, `cmaes`, `nsga2`,
    `evolution`, `sracos`, `reinforce`, `mcts`; with a supernet `darts`, `enas`, `singlePath` or
    `elastic`; or the name of your own."""
    settings: dict[str, Any] = Field(default={})
    """The algorithm's own settings."""
    seed: Seed = 0
    """Seeds the searcher's random draws, and gives each trial its own seed."""
    initial: list[dict[str, Any]] = Field(default=[], max_length=1000)
    """Points to try first, each a map from a parameter's name or a decision's path to a value.
    One that is added later runs next."""
    backfill: dict[str, Any] | None = None
    """For each parameter or decision that is added within a run, the value that earlier trials
    had."""
    repeats: Annotated[int, Field(ge=1, le=100)] = 1
    """Each config runs as this many trials, with different seeds, and scores their mean."""
    warm_start: list[EarlierRun] = Field(default=[], max_length=16)
    """Earlier runs, whose trials inform the searcher where they fit this space."""
    members: list[Member] = Field(default=[], max_length=1000)
    """Results that the searcher starts with, and does not try again. `nasop population seed`
    writes them."""


class Scheduler(CheckedModel):
    algorithm: Identifier = "none"
    """How weak trials are ended early: `none`, `auto`, `asha`, `hyperband`, `median`, `plateau`,
    `pbt`, or the name of your own."""
    settings: dict[str, Any] = Field(default={})
    """The algorithm's own settings."""
    pause: bool = False
    """With `auto`, `asha` or `hyperband`: pause a weak trial instead of pruning it. It saves a
    checkpoint and frees its GPU, and resumes if later trials turn out worse."""
    min_steps: Count = 1
    """The first step at which a trial can be pruned. For `pbt`, the steps between comparisons."""
    max_steps: Count | None = None
    """A trial that reaches this step ends as Succeeded, whatever the algorithm.
    `auto` and `hyperband` need it, unless `training.epochs` is a number."""
    reduction_factor: Factor = 3.0
    """For `asha` and `hyperband`, which judge trials at steps called rungs. One trial in this many
    passes a rung, and each rung's step is this many times the last one's."""

    rules: ClassVar = (
        Rule(
            "minSteps",
            "must not be above maxSteps",
            lambda s: s.max_steps is None or s.min_steps <= s.max_steps,
            "!has(self.maxSteps) || self.minSteps <= self.maxSteps",
        ),
    )


class Budget(CheckedModel):
    trials: Count | None = None
    """How many trials to run, failed ones and the children of `pbt` included. The repeats and
    folds of a config count as one."""
    parallel: Count = 1
    """How many trials run at once."""
    failures: CountOrZero | None = None
    """How many trials may fail. One more fails the experiment."""
    duration: Duration | None = None
    """How long the search may run, counting only time in which a trial runs."""
    gpu_hours: Hours | None = None
    """How many GPU hours all attempts of all trials may use."""
    patience: Count | None = None
    """The search ends after this many trials in a row without a better result."""


class StageBudget(CheckedModel):
    parallel: Count | None = None
    """How many trials run at once. The default is the search's."""
    duration: Duration | None = None
    """How long this stage may run."""
    gpu_hours: Hours | None = None
    """How many GPU hours it may use, on top of the search's."""


class Confirm(CheckedModel):
    top: Annotated[int, Field(ge=1, le=20)] = 3
    """How many of the search's best configs are trained again."""
    seeds: Annotated[int, Field(ge=2, le=100)] = 5
    """How many times each config is trained, with fresh seeds."""
    budget: StageBudget = StageBudget()
    """This stage's budget, which is separate from the search's."""


class Retrain(CheckedModel):
    top: Annotated[int, Field(ge=1, le=20)] = 1
    """How many of the search's best configs are trained again: from scratch, or with
    `elastic` from the supernet."""
    parameters: dict[str, Any] = Field(default={})
    """New values for some of `spec.parameters`, such as the network's depth and width."""
    training: dict[str, Any] = Field(default={})
    """New values for some fields of `spec.training`."""
    resources: Resources | None = None
    """What each pod is given. The default is `trial.resources`."""
    workers: Workers | None = None
    """How many processes train each trial. The default is `trial.workers`."""
    timeout: Duration | None = None
    """Replaces `trial.timeout` for this stage. The default is no limit."""
    budget: StageBudget = StageBudget()
    """This stage's budget, which is separate from the search's."""


class Checkpoints(CheckedModel):
    interval: Duration = "10m"
    """The built-in trainer saves after each epoch, and this often within one."""
    keep_top: Count | None = None
    """Only this many of the best finished trials keep their checkpoints, besides those on the
    front and those that others still need. The default is all."""


class Storage(CheckedModel):
    url: StoreUrl | None = None
    """The store, as `s3://bucket/prefix`. The default comes from the chart."""
    endpoint: Endpoint | None = None
    """The S3 server, if it is not AWS. The administrator must have allowed it."""
    secret_name: Name | None = None
    """A Secret in this namespace with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."""


class Webhook(CheckedModel):
    secret_name: Name
    """A Secret in this namespace that holds the URL. `nasop run` reads NASOP_WEBHOOK_URL."""
    key: Identifier = "url"
    """The URL's key in that Secret."""
    stalled_after: Duration = "1h"
    """The URL is also called once no trial has shown any progress for this long."""


def _not_with_model(field: str, cel_unused: str) -> Rule:
    return Rule(
        f"trial.{field}",
        "is for your own program, and cannot be given together with spec.model",
        lambda spec: spec.model is None or not getattr(spec.trial, field),
        f"!has(self.model) || {cel_unused}",
    )


class Spec(CheckedModel):
    objectives: list[Objective] = Field(min_length=1, max_length=8)
    """What to optimise. The first objective picks the best trial. With several, the status also has
    the Pareto front."""
    constraints: list[Bound] = Field(default=[], max_length=32)
    """Bounds that the best trial must meet, and that steer the search. `parameters`, `flops`
    and, with `hardware`, `latency` are known before training."""
    parameters: dict[str, Any] = Field(default={})
    """Named decisions, each drawn once per trial. A plain value is a constant."""
    forbid: Annotated[list[Condition], Field(max_length=64)] | None = None
    """Conditions such as `units * depth > 2048`. A config that meets one never becomes a trial."""
    model: dict[str, Any] | None = None
    """For the built-in trainer: `layers`, a `factory` with its `args`, or a `pretrained` encoder;
    and any `hooks`. Without it, the trial is your own program."""
    data: Data | None = None
    """What the built-in trainer trains on."""
    training: dict[str, Any] | None = None
    """How the built-in trainer trains. Any value may be a decision."""
    search: Search = Search()
    """The searcher, which chooses the config to try next."""
    scheduler: Scheduler = Scheduler()
    """The scheduler, which ends weak trials early."""
    budget: Budget = Budget()
    """When the search ends. Raising a budget reopens a finished experiment."""
    trial: TrialSpec = TrialSpec()
    """How each trial runs."""
    load: Load | None = None
    """A checkpoint of an earlier run, which the supernet, or else each trial, starts from."""
    confirm: Confirm | None = None
    """After the search, its best configs are trained again with fresh seeds, and the best mean
    wins."""
    retrain: Retrain | None = None
    """After the search, its best configs are trained in full and scored on the test set.
    Constraints on size then hold for those networks."""
    hardware: Hardware | None = None
    """The device that the network is meant for. It is profiled before the search, which makes
    `latency`, in milliseconds, a metric that is known before training."""
    checkpoints: Checkpoints = Checkpoints()
    """How often trials are saved, and which checkpoints are kept."""
    storage: Storage = Storage()
    """Where results and checkpoints are kept."""
    priority: Annotated[int, Field(ge=-1000, le=1000)] | None = None
    """When GPUs are capped, a namespace's experiments get them from the highest priority down.
    The default is 0, and equal ones share equally."""
    webhook: Webhook | None = None
    """A URL to call when the experiment succeeds, fails or stalls."""
    stop: bool = False
    """Stops all trials at a checkpoint. Clearing it resumes them."""
    run: Word = "1"
    """The run's name. A new one starts afresh beside the old, and any field may change with it."""

    rules: ClassVar = (
        Rule(
            "objectives",
            "must each have a different metric",
            lambda spec: len({o.metric for o in spec.objectives}) == len(spec.objectives),
            "self.objectives.all(a, self.objectives.exists_one(b, a.metric == b.metric))",
        ),
        Rule(
            "data",
            "is required with spec.model",
            lambda spec: spec.model is None or spec.data is not None,
            "!has(self.model) || has(self.data)",
        ),
        Rule(
            "hardware",
            "is for the built-in trainer, and needs spec.model",
            lambda spec: spec.hardware is None or spec.model is not None,
            "!has(self.hardware) || has(self.model)",
        ),
        _not_with_model("command", "size(self.trial.command) == 0"),
        _not_with_model("args", "size(self.trial.args) == 0"),
        _not_with_model("sdk", "!self.trial.sdk"),
        Rule(
            "trial.metrics",
            "is for your own program, and cannot be given together with spec.model",
            lambda spec: (
                spec.model is None or not (spec.trial.metrics.path or spec.trial.metrics.patterns)
            ),
            "!has(self.model) || !(has(self.trial.metrics.file) || "
            "has(self.trial.metrics.tensorBoard) || size(self.trial.metrics.patterns) > 0)",
        ),
        _not_with_model("flags", "size(dyn(self.trial.flags)) == 0"),
    )

    @property
    def folds(self) -> int:
        return (self.data and self.data.folds) or 1

    @property
    def trials_per_config(self) -> int:
        return self.search.repeats * self.folds

    @property
    def steering_metrics(self) -> list[str]:
        """Those of the objectives, and then of the constraints."""
        return [o.metric for o in self.objectives] + [b.metric for b in self.constraints]
