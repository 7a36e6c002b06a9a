"""The `trial` of a NASExperiment."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from nasop.api.checks import CheckedModel, Matches, Rule
from nasop.api.fields import Identifier, Location
from nasop.api.goals import Bound
from nasop.api.kube import EnvSource, EnvVar, LabelValue, PodTemplate, TrialKey
from nasop.api.resources import Resources
from nasop.api.units import Duration, DurationOrZero

Image = Annotated[Location, Matches("[!-~]+", "must be an image reference, without spaces")]
Workers = Annotated[int, Field(ge=1, le=1024)]
Pattern = Annotated[str, Field(min_length=1, max_length=1000)]
FileName = Annotated[
    str,
    Field(max_length=63),
    Matches("[A-Za-z0-9_][-A-Za-z0-9_.]*", "a file's name takes letters, digits, '-', '_' and '.'"),
]
FunctionName = Annotated[
    Location, Matches("[^: ]+:[^: ]+", "must be MODULE:NAME, such as train:objective")
]
Digest = Annotated[Location, Matches("[0-9a-f]{64}", "must be a SHA-256, in hexadecimal")]
Requirement = Annotated[
    Location, Matches("[^- ].*", "must be a pip requirement such as xgboost==3.0, not an option")
]
MAX_FILES_BYTES = 100_000


class MetricSource(CheckedModel):
    step: Identifier | None = None
    """The metric that numbers a program's steps. Without it they are counted."""
    file: Location | None = None
    """A file whose lines are read in place of the program's output, such as
    `${trial.outputDir}/train.log`."""
    tensor_board: Location | None = None
    """A folder whose TensorBoard event files are read in place of the program's output."""
    patterns: list[Pattern] = Field(default=[], max_length=16)
    """Regular expressions (RE2) in place of the usual formats. Each has groups that are named
    after metrics, or else two or more of which the first is a name and the second its value."""
    skip_first: Annotated[int, Field(ge=0, le=1000)] = 0
    """How many reports to ignore at a trial's start, such as a check before training."""
    folds: bool = False
    """Score a trial by the mean of its cross-validation folds. A new fold begins when the step goes
    back or `fold` changes."""
    nan_patience: Annotated[int, Field(ge=0, le=10_000)] = 20
    """How many reports of NaN to ignore before an attempt's first number. One more fails the trial
    as Diverged."""

    rules: ClassVar = (
        Rule(
            "tensorBoard",
            "cannot be given together with file or patterns",
            lambda source: not (source.tensor_board and (source.file or source.patterns)),
            "!has(self.tensorBoard) || (!has(self.file) && size(self.patterns) == 0)",
        ),
    )

    @property
    def path(self) -> str | None:
        return self.file or self.tensor_board


class FlagStyle(CheckedModel):
    syntax: Literal["equals", "space", "hydra"] = "equals"
    """`--name=value`, `--name value`, or Hydra's `name=value`."""
    booleans: Literal["bare", "negated", "value"] | None = None
    """`--name` or nothing; `--name` or `--no-name`; `--name=true` or `--name=false`. The default
    is as `bare`, with a warning if a decision can be false."""
    nulls: Literal["omit", "value"] | None = None
    """Nothing, or `--name=null`. The default is as `omit`, with a warning if a decision can be
    null; with `hydra` it is `value`."""
    lists: Literal["json", "separate", "repeated"] | None = None
    """`--name=[1,2]`, which is the default; `--name 1 2`; or `--name=1 --name=2`."""

    rules: ClassVar = (
        Rule(
            "syntax",
            "hydra has its own booleans and lists, so leave those two fields out",
            lambda style: style.syntax != "hydra" or not (style.booleans or style.lists),
            "self.syntax != 'hydra' || !(has(self.booleans) || has(self.lists))",
        ),
    )

    @property
    def writes_null(self) -> bool:
        return self.nulls == "value" if self.nulls else self.syntax == "hydra"


class TrialSpec(CheckedModel):
    image: Image | None = None
    """The container image. The default is the chart's trial image."""
    command: list[str] = Field(default=[], max_length=1000)
    """Your program. `${params.NAME}` and `${trial.NAME}` are replaced."""
    function: FunctionName | None = None
    """In place of a command: a Python function that takes a `nasop_sdk.Trial`, as `MODULE:NAME`.
    The module may be among `files` or in `code`."""
    args: list[str] = Field(default=[], max_length=1000)
    """The program's arguments, with the same replacements."""
    flags: dict[str, Any] = Field(default={})
    """Further arguments, written as `--name=value`. True gives `--name` alone. A false or inactive
    value is left out."""
    flag_style: FlagStyle | None = None
    """Writes `flags` in another way, to suit the program's parser."""
    env: list[EnvVar] = Field(default=[], max_length=256)
    """Environment variables, as in a container, with the same replacements."""
    env_from: list[EnvSource] = Field(default=[], max_length=32)
    """Secrets and ConfigMaps to take variables from, as in a container."""
    files: dict[FileName, str] = Field(default={}, max_length=32)
    """Small text files by their names, such as a script. The trial finds them in
    `${trial.filesDir}`."""
    code: Digest | None = None
    """A folder that `nasop.submit` has put into the store. Trials run in a copy of it."""
    requirements: Annotated[list[Requirement], Field(max_length=100)] | None = None
    """Packages that pip installs when a worker starts on a cluster."""
    sdk: bool = False
    """Set this if the program uses `nasop_sdk`. It then gets a checkpoint folder, and a copy of the
    SDK beside `files`."""
    restricted: bool = True
    """The pod meets the `restricted` Pod Security Standard, as user 10001. Without that, a program
    runs as its image's own user, with the runtime's usual capabilities."""
    metrics: MetricSource = MetricSource()
    """How a program's output is read."""
    stop_when: list[Bound] = Field(default=[], max_length=32)
    """A step that meets any of these bounds ends its trial as Succeeded."""
    resources: Resources = Resources()
    """What each pod is given."""
    require_gpu: bool | None = None
    """Fail a trial of the built-in trainer that has a GPU and cannot use it. Without this, it
    trains on the CPU, with a warning."""
    reuse: bool | None = None
    """Whether a worker runs one trial after another, which saves starting each. The default is true
    for a function, and for the built-in trainer under `nasop run`."""
    pack: Annotated[int, Field(ge=1, le=100)] | None = None
    """How many trials share one worker and its GPUs. The built-in trainer's share a process too."""
    workers: Workers = 1
    """How many processes train each trial data-parallel. There is one for each GPU, or without GPUs
    one for each pod."""
    labels: dict[TrialKey, LabelValue] = Field(default={}, max_length=64)
    """Labels for each Job and its pod."""
    annotations: dict[TrialKey, str] = Field(default={}, max_length=64)
    """Annotations for each Job and its pod."""
    pod_template: PodTemplate = Field(default={})
    """A pod template to merge into each Job's. The container is named `trial`."""
    timeout: Duration | None = None
    """A trial that has run for this long, over all its attempts, fails as TimedOut."""
    stall_timeout: Duration | None = None
    """A trial with no progress (for a program, no output) for this long fails as Stalled.
    The default is 30m for the built-in trainer and no limit for a program."""
    pending_timeout: Duration | None = None
    """The experiment fails when trials wait and none runs for this long. The default is 1h for
    a cause that needs mending, such as a wrong image, and no limit for lack of capacity."""
    grace_period: DurationOrZero = "30s"
    """The time between SIGTERM and SIGKILL."""

    rules: ClassVar = (
        Rule(
            "files",
            f"may hold at most {MAX_FILES_BYTES:,} bytes in all; put more into an image",
            lambda trial: len("".join(trial.files.values()).encode()) <= MAX_FILES_BYTES,
            None,
        ),
    )

    @property
    def step_metric(self) -> str | None:
        return self.metrics.step or ("step" if self.uses_sdk else None)

    @property
    def uses_sdk(self) -> bool:
        return self.sdk or self.function is not None
