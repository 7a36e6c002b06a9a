"""What is known about a run: the result of its events. Only the reducer changes it.

The indexes at the end of State let a pass of the loop cost the same at 10 trials and at 10,000.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import Field

from nasop.api.datasets import DatasetInfo, is_downloaded
from nasop.api.spec import Spec
from nasop.engine.runtime import Runtime, runtime_of
from nasop.engine.state.events import (
    AuxiliaryTask,
    CostModelFitted,
    Halted,
    NodeAvoided,
    Notable,
    Notified,
    Outcome,
    ProfileAdvanced,
    SpaceUsedUp,
    WarmStarted,
    WorkId,
)
from nasop.engine.state.trials import Trials
from nasop.engine.state.work import Attempt, AuxiliaryState, Point, TrialState, TrialSummary, Work
from nasop.engine.validation import CONFIRM, RETRAIN, SEARCH, STAGES
from nasop.network import ModuleInfo
from nasop.protocol import Cause, Start

Use = Literal["useful", "startup", "pruned", "lost"]


@dataclass(slots=True, kw_only=True)
class Worker:
    number: int
    trials: list[int]
    gpus: float
    launched: float
    assigned: float = 0.0  # when it was given its present work
    ranks: int = 1
    pods: int = 1
    reuse: bool = False
    has_launcher: bool = False  # see Launch
    aux_task: AuxiliaryTask | None = None
    has_claimed: bool = False  # since it was last assigned work
    outdated: bool = False  # `spec.trial` has been edited since, or nasop upgraded
    instances: list[str] = field(default_factory=list)  # every process that has claimed
    node: str = ""
    resources: dict[str, Any] | None = None  # if they are its trials' own
    files: str = ""  # the version of the code that the spec itself holds
    code: str | None = None  # and of its script or image, once that is known
    unmarked: list[int] = field(default_factory=list)  # trials begun before `code` was known


@dataclass(slots=True, kw_only=True)
class Stage:
    configs: list[int] = field(default_factory=list)
    # A retry takes the place of the trial that it repeats.
    trials: int = 0
    failed: int = 0
    # As they were when it was last left.
    seconds: float = 0.0
    gpu_seconds: float = 0.0
    active: set[int] = field(default_factory=set)
    paused: set[int] = field(default_factory=set)


@dataclass(slots=True, kw_only=True)
class NodeRecord:
    """Of the trials that ended or were paused there."""

    trials: int = 0
    failed: int = 0


@dataclass(slots=True, kw_only=True)
class State:
    written: Spec  # by the user
    manifest: Spec  # the same, with what a worker has found in its module
    stage: str
    spec: Spec  # that this stage runs by
    owner: str
    generation: int
    applied: float
    past_owners: list[str] = field(default_factory=list)  # the latest last
    stopped_by: list[str] = field(default_factory=list)
    halt: Halted | None = None
    warnings: dict[str, str] = field(default_factory=dict)  # by kind, the oldest first
    used_up: SpaceUsedUp | None = None
    dataset: str | None = None
    data: DatasetInfo | None = None  # for the built-in trainer
    has_read_data: bool = False  # an `inspect` task has, so what it downloaded is in the store
    module: ModuleInfo | None = None  # if its model is one, and has been inspected
    auxiliary: AuxiliaryState = field(default_factory=AuxiliaryState)
    profile: ProfileAdvanced | None = None
    cost_model: CostModelFitted | None = None
    has_timings: bool = False  # of finalists
    timing_problem: str = ""  # since the run was last set going
    warm_start: WarmStarted | None = None
    loaded: Start | None = None
    stages: dict[str, Stage] = field(default_factory=lambda: {name: Stage() for name in STAGES})
    must_search_again: bool = False  # as an edit may have changed which configs are the best
    trials: Trials = field(default_factory=Trials)
    repeats: list[list[int]] = field(default_factory=list)  # by config: the trials that score it
    workers: dict[int, Worker] = field(default_factory=dict)  # those that have not ended
    next_worker: int = 0
    first_fresh_trial: int = 0  # the first since a halt was last lifted

    # What edits and requests have brought.
    earlier_manifests: list[Spec] = field(default_factory=list)  # one for each earlier space
    # As it was read, and the version of the space then, once `warm_start` has been moved from it.
    first_warm_start: tuple[WarmStarted, int] | None = None
    backfill: dict[str, Any] = field(default_factory=dict)
    revision: int = 0  # rises when what searcher and scheduler were told no longer holds
    stale_module: int = 0  # the revision that has outdated its inspection, if any has
    first_valid_trial: int = 0  # those before it were of a spec that has been corrected
    is_corrected: bool = False
    initial: list[dict[str, Any]] = field(default_factory=list)  # point k is the search's config k
    points: list[dict[str, Any]] = field(default_factory=list)  # added, and yet to become trials
    skipped_point: str = ""  # why, if the latest was
    requests: int = 0
    requested: set[int] = field(default_factory=set)  # active trials that a user has asked for
    code_versions: dict[str, int] = field(default_factory=dict)  # with the first trial of each
    notified: dict[str, Notified] = field(default_factory=dict)  # the latest "end" and "stall"

    nodes: dict[str, NodeRecord] = field(default_factory=dict)
    streaks: dict[str, list[int]] = field(default_factory=dict)  # by node: its failures in a row
    avoided: dict[str, NodeAvoided] = field(default_factory=dict)

    # Of the trials' closed attempts. Time is busy while any attempt is open.
    gpu_seconds: float = 0.0
    busy_seconds: float = 0.0
    busy_since: float | None = None
    busy_until: float = 0.0
    gpu_use: dict[Use, float] = field(
        default_factory=lambda: {"startup": 0.0, "pruned": 0.0, "lost": 0.0}
    )
    progressed: float = 0.0  # when a trial last got somewhere, or a user last set the run going

    unlogged: list[Annotated[Notable, Field(discriminator="type")]] = field(default_factory=list)
    log_size: int = 0

    # A trial of this stage that has not ended is either active, or paused by the scheduler.
    active: set[int] = field(default_factory=set)
    paused: set[int] = field(default_factory=set)
    children: set[int] = field(default_factory=set)  # unfinished, and need a parent's checkpoint
    running: set[int] = field(default_factory=set)  # with an open attempt, finished or not
    finished: list[int] = field(default_factory=list)  # in the order of finishing
    results: list[int] = field(default_factory=list)  # a trial each time it has news for a searcher
    finished_seconds: float = 0.0
    outcomes: dict[Outcome, int] = field(default_factory=dict)
    failures: dict[Cause, list[int]] = field(default_factory=dict)
    best_finished: int | None = None  # a config
    finished_front: list[int] = field(default_factory=list)  # configs, if objectives are several
    on_target: int | None = None
    confirmations: dict[int, int] = field(default_factory=dict)  # the search's config to confirm's
    complete_confirmations: set[int] = field(default_factory=set)  # whose first seeds have ended
    finalists: set[int] | None = None  # with `confirm`, the configs whose retraining counts
    record_losses: list[Point] = field(default_factory=list)  # that a better result must beat
    without_gain: int = 0  # configs in a row
    # The first names that steps reported, and whether one that scores a finished trial did.
    metric_names: dict[str, bool] = field(default_factory=dict)
    unwritten: dict[int, None] = field(default_factory=dict)  # trials, the longest waiting first
    unswept: set[int] = field(default_factory=set)
    finished_with_checkpoints: set[int] = field(default_factory=set)

    @property
    def runtime(self) -> Runtime:
        return runtime_of(self.spec)

    @property
    def preparation(self) -> AuxiliaryTask | None:
        """What has to be done before there can be trials."""
        is_unseen = self.runtime.module_name and not (self.module or self.trials)
        is_unread = (self.runtime.needs_data and self.data is None) or self._awaits_download
        if is_unseen or self.stale_module or is_unread:
            return AuxiliaryTask(kind="inspect", revision=self.stale_module)
        hardware, profile = self.manifest.hardware, self.profile
        if hardware and not hardware.table and not (profile and profile.timed == profile.total):
            return AuxiliaryTask(kind="profile")
        return None

    @property
    def _awaits_download(self) -> bool:
        """No GPU should be held while a dataset arrives."""
        if self.has_read_data or len(self.trials) > self.first_valid_trial or not self.spec.data:
            return False
        return self.spec.trial.resources.gpus > 0 and is_downloaded(self.spec.data)

    @property
    def configs(self) -> int:
        """How many there are, in all stages."""
        return len(self.repeats)

    @property
    def has_result(self) -> bool:
        with self.trials.only_reading():
            return any(trial.has_result for trial in self.trials)

    @property
    def is_past_search(self) -> bool:
        return self.stage in (CONFIRM, RETRAIN)

    @property
    def is_on_target(self) -> bool:
        return self.on_target is not None and self.stage == SEARCH

    @property
    def is_out_of_patience(self) -> bool:
        return self.without_gain >= (self.spec.budget.patience or math.inf)

    @property
    def room(self) -> float:
        """How many more configs there may be in this stage."""
        if self.used_up or self.is_past_search or self.is_out_of_patience:
            return 0
        return (self.spec.budget.trials or math.inf) - len(self.stages[self.stage].configs)

    @property
    def done(self) -> int:
        """How many trials of this stage have ended."""
        return self.stages[self.stage].trials - len(self.active) - len(self.paused)

    @property
    def searched(self) -> list[int]:
        """The search's configs. A searcher knows each by its place in this list."""
        return self.stages[SEARCH].configs

    @property
    def unfinished(self) -> set[int]:
        """The trials of all stages."""
        resting = (stage.active | stage.paused for stage in self.stages.values())
        return self.active.union(self.paused, *resting)

    def trials_in(self, stage: str) -> list[TrialState]:
        return [trial for config in self.stages[stage].configs for trial in self.repeats_of(config)]

    def repeats_of(self, config: int) -> list[TrialState]:
        return [self.trials[number] for number in self.repeats[config]]

    def counts(self, trial: TrialState | TrialSummary) -> bool:
        """Towards its config's score. A retry takes a result's place only once it has its own."""
        return self.repeats[trial.config_number][trial.repeat] == trial.number

    def holder_of(self, trial: TrialState) -> TrialState:
        """The one that counts, of it, its retries and those that it is a retry of."""
        return self.trials[self.repeats[trial.config_number][trial.repeat]]

    def latest_retry(self, trial: TrialState) -> TrialState:
        """Itself, if it has none."""
        while trial.retried_by is not None:
            trial = self.trials[trial.retried_by]
        return trial

    def origin_of(self, trial: TrialState) -> TrialState:
        """The search's trial that it confirms or retrains, or else itself."""
        return self.trials[trial.parents[0]] if trial.stage in (CONFIRM, RETRAIN) else trial

    def manifest_of(self, trial: TrialState) -> Spec:
        """The latest with the space that it was drawn from."""
        return [*self.earlier_manifests, self.manifest][trial.space]

    def open_attempts(self) -> Iterator[tuple[TrialState, Attempt]]:
        for number in self.running:
            trial = self.trials[number]
            assert trial.attempt
            yield trial, trial.attempt

    def trials_of(self, worker: Worker) -> list[TrialState]:
        """Its trials, less any that have moved on to another worker."""
        trials = (self.trials[number] for number in worker.trials)
        return [trial for trial in trials if trial.worker == worker.number]

    def work(self, number: WorkId) -> Work:
        return self.auxiliary if number is None else self.trials[number]

    def work_of(self, worker: Worker) -> Sequence[Work]:
        return [self.auxiliary] if worker.aux_task else self.trials_of(worker)

    def all_open_attempts(self) -> Iterator[tuple[Work, Attempt]]:
        """The auxiliary task's too, which counts against no budget."""
        yield from self.open_attempts()
        if self.auxiliary.attempt:
            yield self.auxiliary, self.auxiliary.attempt

    def is_done(self, work: Work) -> bool:
        """Whether it has its result, or none is wanted any more."""
        if isinstance(work, TrialState):
            return work.outcome is not None
        task = self.auxiliary.task
        assert task
        if task.kind == "time":
            return bool(self.timing_problem or self.trials[task.finalists[0]].timing)
        if task.trial is None:
            return self.preparation != task or self.halt is not None
        trial = self.trials[task.trial]
        return trial.test is not None or trial.checkpoint != task.checkpoint
