"""What is known about a run: the result of its events. Only the reducer changes it.

The indexes at the end of State let a pass of the loop cost the same at 10 trials and at 10,000.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import Field

from nasop.api.datasets import DatasetInfo
from nasop.api.spec import Spec
from nasop.engine.runtime import Runtime, runtime_of
from nasop.engine.state.events import (
    AuxiliaryTask,
    CostModelFitted,
    Halted,
    Notable,
    Outcome,
    ProfileAdvanced,
    SpaceUsedUp,
    WarmStarted,
    WorkId,
)
from nasop.engine.state.work import Attempt, AuxiliaryState, TrialState, Work
from nasop.engine.validation import RETRAIN, SEARCH, STAGES
from nasop.network import ModuleInfo
from nasop.protocol import Cause, Start

Use = Literal["useful", "startup", "pruned", "lost"]


@dataclass(slots=True, kw_only=True)
class Worker:
    number: int
    trials: list[int]
    gpus: float
    launched: float
    assigned: float = 0.0  # what it has to do now
    ranks: int = 1
    pods: int = 1
    reuse: bool = False
    has_launcher: bool = False  # see Launch
    aux_task: AuxiliaryTask | None = None
    has_claimed: bool = False  # since then
    outdated: bool = False  # `spec.trial` has been edited since, or nasop upgraded
    instances: list[str] = field(default_factory=list)  # every process that has claimed


@dataclass(slots=True, kw_only=True)
class Stage:
    configs: list[int] = field(default_factory=list)
    failed: int = 0  # trials
    # As they were when it was last left.
    seconds: float = 0.0
    gpu_seconds: float = 0.0
    active: set[int] = field(default_factory=set)
    paused: set[int] = field(default_factory=set)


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
    trials: list[TrialState] = field(default_factory=list)
    workers: dict[int, Worker] = field(default_factory=dict)  # those that have not ended
    next_worker: int = 0
    first_fresh_trial: int = 0  # the first since a halt was last lifted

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
    # The first names that steps reported, and whether one that scores a finished trial did.
    metric_names: dict[str, bool] = field(default_factory=dict)
    unwritten: set[int] = field(default_factory=set)
    unswept: set[int] = field(default_factory=set)
    finished_with_checkpoints: set[int] = field(default_factory=set)

    @property
    def runtime(self) -> Runtime:
        return runtime_of(self.spec)

    @property
    def preparation(self) -> AuxiliaryTask | None:
        """What has to be done before there can be trials."""
        is_unseen = self.runtime.module_name and not (self.module or self.trials)
        if is_unseen or (self.runtime.needs_data and self.data is None):
            return AuxiliaryTask(kind="inspect")
        hardware, profile = self.manifest.hardware, self.profile
        if hardware and not hardware.table and not (profile and profile.timed == profile.total):
            return AuxiliaryTask(kind="profile")
        return None

    @property
    def configs(self) -> int:
        """How many there are. Each has `search.repeats` trials, which are numbered in a row."""
        return len(self.trials) // self.spec.search.repeats

    @property
    def room(self) -> float:
        """How many more configs there may be in this stage."""
        if self.used_up or self.stage == RETRAIN:
            return 0
        return (self.spec.budget.trials or math.inf) - len(self.stages[self.stage].configs)

    @property
    def done(self) -> int:
        """How many trials of this stage have ended."""
        trials = len(self.stages[self.stage].configs) * self.spec.search.repeats
        return trials - len(self.active) - len(self.paused)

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

    def config_of(self, trial: TrialState) -> int:
        return trial.number // self.spec.search.repeats

    def repeats_of(self, config: int) -> list[TrialState]:
        repeats = self.spec.search.repeats
        return self.trials[config * repeats : (config + 1) * repeats]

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
