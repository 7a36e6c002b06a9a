"""What is known about a run: the fold of its events. Only fold.py changes it.

The indexes at the end of State let a pass of the loop cost the same at 10 trials and at 10,000.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from nasop.api.datasets import DatasetInfo
from nasop.api.spec import Spec
from nasop.engine.state.events import (
    AuxiliaryTask,
    CostModelFitted,
    Halted,
    Notable,
    Outcome,
    ProfileAdvanced,
    SpaceUsedUp,
    TrialSetBack,
    TrialTested,
    WarmStarted,
)
from nasop.engine.validation import RETRAIN, SEARCH, STAGES
from nasop.protocol import Cause, Metrics, Start, Timing
from nasop.records import Row
from nasop.store.saves import state_key

Point = tuple[float | None, ...]  # see ranking.point_of
Use = Literal["useful", "startup", "pruned", "lost"]


@dataclass(frozen=True, slots=True)
class Step:
    number: int
    metrics: Metrics
    checkpoint: str | None


@dataclass(frozen=True, slots=True)
class Checkpoint:
    folder: str
    step: int  # whole steps done


class Span(NamedTuple):
    """An attempt that is over."""

    worker: int | None
    started: float
    began: float  # to train
    ended: float
    gpu_seconds: float


@dataclass(slots=True, kw_only=True)
class Attempt:
    instance: str
    started: float
    seen: float  # the last time that it is known to have run
    gpus: float  # its share of the worker's, which grows as others leave its pack
    step: int
    sequence: int = 0
    has_stepped: bool = False
    # When that share last grew, and its GPU seconds until then.
    share_since: float = 0.0
    charged: float = 0.0
    began: float | None = None  # to train, which only the built-in trainer tells
    # Its GPU seconds until then, and until its latest checkpoint.
    startup: float = 0.0
    saved: float = 0.0
    pace: float | None = None  # steps a second
    paced: tuple[int, float] | None = None  # the step and the time that this was measured up to

    def gpu_seconds(self, until: float) -> float:
        return self.charged + max(0.0, until - max(self.started, self.share_since)) * self.gpus


@dataclass(slots=True, kw_only=True)
class TrialState:
    number: int
    seed: int
    stage: str
    parents: list[int]
    decisions: dict[str, Any]
    parameters: dict[str, Any]
    config: dict[str, Any]
    size: Metrics
    inherits: str | None = None
    start: Start | None = None

    worker: int | None = None
    attempt: Attempt | None = None  # the open one, whose number is `attempts`
    attempts: int = 0
    seconds: float = 0.0  # of closed attempts
    gpu_seconds: float = 0.0
    work: float = 0.0  # of those, what was neither start-up nor lost
    unsaved: float = 0.0  # and of that, what a new attempt would have to repeat
    spans: list[Span] = field(default_factory=list)
    # Since the trial last got any work done.
    retry: TrialSetBack | None = None
    retries: int = 0
    kills: int = 0
    is_packed: bool = False  # with others, in its worker
    must_be_alone: bool = False  # since a pack that it was in has failed

    curve: list[tuple[int, Point]] = field(default_factory=list)  # by step
    # The latest values of further objectives and of constraints, which need not come every step.
    standing: Metrics = field(default_factory=dict)
    latest: Step | None = None
    furthest_step: int = 0
    steps_recorded: int = 0  # repeats included
    unwritten: list[Row] = field(default_factory=list)  # the latest of those
    # Each step that scored the trial in its time. An attempt that goes back uncovers an older one.
    records: list[Step] = field(default_factory=list)
    # An earlier attempt's scored step, while the newest attempt has neither reached nor beaten it.
    inherited: Step | None = None
    checkpoints: list[Checkpoint] = field(default_factory=list)  # oldest first
    save: str | None = None  # in their place, a program's newest as of its last attempt
    checkpoint_revision: int = 0

    outcome: Outcome | None = None
    cause: Cause | None = None
    message: str = ""
    log: str | None = None
    tested: TrialTested | None = None
    timing: Timing | None = None  # on the target

    @property
    def state(self) -> str:
        if self.outcome:
            return self.outcome
        if self.attempt:
            return "Running"
        return "Paused" if self.attempts and self.worker is None else "Pending"

    def clear_retries(self) -> None:
        self.retry, self.retries, self.kills = None, 0, 0

    @property
    def is_leaving_pack(self) -> bool:
        return self.is_packed and self.must_be_alone

    @property
    def test(self) -> TrialTested | None:
        """Of the checkpoint that scores it now."""
        return self.tested if self.tested and self.tested.checkpoint == self.checkpoint else None

    @property
    def scored(self) -> Step | None:
        return self.inherited or (self.records[-1] if self.records else None)

    @property
    def metrics(self) -> Metrics:
        return self.size | self.standing | self.scored.metrics if self.scored else {}

    @property
    def checkpoint(self) -> str | None:
        """The scored step's, unless it has been swept."""
        folder = self.scored.checkpoint if self.scored else None
        return folder if any(kept.folder == folder for kept in self.checkpoints) else None

    @property
    def kept(self) -> str | None:
        """Where that is, or else a program's save."""
        return state_key(self.number, self.save) if self.save else self.checkpoint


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
    aux_task: AuxiliaryTask | None = None
    has_claimed: bool = False  # since then
    outdated: bool = False  # `spec.trial` has been edited since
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
    manifest: Spec  # as the user wrote it
    stage: str
    spec: Spec  # that this stage runs by
    owner: str
    generation: int
    applied: float
    past_owners: list[str] = field(default_factory=list)  # the latest last
    stopped_by: list[str] = field(default_factory=list)
    halt: Halted | None = None
    used_up: SpaceUsedUp | None = None
    dataset: str | None = None
    data: DatasetInfo | None = None  # for the built-in trainer
    errands: int = 0  # launched since one last had a result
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

    # Of closed attempts. Time is busy while any attempt is open.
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

    # A trial of this stage that has not ended is either active, or parked: paused by the scheduler.
    active: set[int] = field(default_factory=set)
    paused: set[int] = field(default_factory=set)
    children: set[int] = field(
        default_factory=set
    )  # unfinished ones that need a parent's checkpoint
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
    def preparation(self) -> AuxiliaryTask | None:
        """What has to be done before there can be trials."""
        if self.spec.model and self.data is None:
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
