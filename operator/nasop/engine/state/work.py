"""The state of a trial, of an auxiliary task, and of their attempts."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nasop.engine.state.events import AuxiliaryTask, Outcome, TrialSetBack, TrialTested, WorkId
from nasop.protocol import Cause, Metrics, Start, Timing
from nasop.records.rows import Row
from nasop.schedule import Timings
from nasop.space import config_key
from nasop.space.edits import Placement

Point = tuple[float | None, ...]  # see ranking.point_of


@dataclass(frozen=True, slots=True)
class Step:
    number: int
    metrics: Metrics
    checkpoint: str | None


@dataclass(frozen=True, slots=True)
class Checkpoint:
    folder: str
    step: int | None  # whole steps done, if that is known
    is_reported: bool = True  # by its worker, as against found in the store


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
    after_step: int = 0  # all of its own steps are higher
    skipped: int = 0  # steps with no number, before its first
    # When that share last grew, and its GPU seconds until then.
    share_since: float = 0.0
    charged: float = 0.0
    began: float | None = None  # to train, which only the built-in trainer tells
    # Its GPU seconds until then, and until its latest checkpoint.
    startup: float = 0.0
    saved: float = 0.0
    reported: tuple[int, float] | None = None  # its latest step, and when that came
    pace: float | None = None  # steps a second
    paced: tuple[int, float] | None = None  # the step and the time that this was measured up to

    def gpu_seconds(self, until: float) -> float:
        return self.charged + max(0.0, until - max(self.started, self.share_since)) * self.gpus


@dataclass(slots=True, kw_only=True)
class Work:
    """What a worker is assigned. It is attempted, watched and tried again alike, whatever it is."""

    number: WorkId
    worker: int | None = None
    attempt: Attempt | None = None  # the open one, whose number is `attempts`
    attempts: int = 0
    seconds: float = 0.0  # of closed attempts
    gpu_seconds: float = 0.0
    # Since it last got anything done.
    retry: TrialSetBack | None = None
    retries: int = 0
    kills: int = 0
    is_packed: bool = False  # with others, in its worker
    must_be_alone: bool = False  # since a pack that it was in has failed

    @property
    def is_leaving_pack(self) -> bool:
        return self.is_packed and self.must_be_alone

    def clear_retries(self) -> None:
        self.retry, self.retries, self.kills = None, 0, 0


@dataclass(slots=True, kw_only=True)
class AuxiliaryState(Work):
    """A run has one auxiliary task at a time. The seconds are those of all so far."""

    number: None = None
    task: AuxiliaryTask | None = None  # the latest that was assigned


@dataclass(slots=True, kw_only=True)
class TrialState(Work):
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
    value_format: int = 1
    config_number: int = 0
    repeat: int = 0  # its place among that config's trials
    retry_of: int | None = None
    retried_by: int | None = None
    space: int = 0  # the version that it was drawn from; see State.earlier_manifests
    placement: Placement | None = None  # in today's, if that is another
    code: str | None = None  # the versions of script or image that it ran
    node: str = ""  # of its latest attempt
    memory: float = 0.0  # the least that it gets, having run out of less
    has_rested: bool = False  # it has ended or paused once, which budget.patience has counted

    work: float = 0.0  # of its GPU seconds, what was neither start-up nor lost
    unsaved: float = 0.0  # and of that, what a new attempt would have to repeat
    spans: list[Span] = field(default_factory=list)

    curve: list[tuple[int, Point]] = field(default_factory=list)  # by step
    # The latest values of further objectives and of constraints, which need not come every step.
    standing: Metrics = field(default_factory=dict)
    latest: Step | None = None
    first_epoch: float | None = None  # of its first step, by the program's own count
    no_number: str = ""  # the first skipped step since its last, in words
    furthest_step: int = 0
    steps_recorded: int = 0  # repeats included
    unwritten: list[Row] = field(default_factory=list)  # the latest of those
    # Each step that scored the trial in its time. An attempt that goes back uncovers an older one.
    records: list[Step] = field(default_factory=list)
    # An earlier attempt's scored step, while the newest attempt has neither reached nor beaten it.
    inherited: Step | None = None
    checkpoints: list[Checkpoint] = field(default_factory=list)  # oldest first
    checkpoint_revision: int = 0
    # In the names of a program's checkpoints. It rises, also if an older worker takes the trial.
    writer: int = -1
    timings: Timings = field(default=Timings())
    timed_steps: int = 0  # that `timings.step` is the mean of
    is_tidy: bool = False  # see AttemptEnded; of its latest attempt
    was_swept: bool = False  # it had some, and none is left

    outcome: Outcome | None = None
    ended: float = 0.0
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

    @property
    def current_decisions(self) -> dict[str, Any]:
        """As today's space names them. Outside it, some are missing or out of range."""
        return self.placement.decisions if self.placement else self.decisions

    @property
    def key(self) -> str:
        """Equal to that of a candidate which would be its duplicate."""
        return (self.placement and self.placement.key) or config_key(self.config)

    @property
    def is_outside(self) -> bool:
        """Whether an edit has left its config outside the space."""
        return self.placement is not None and not self.placement.fits

    @property
    def test(self) -> TrialTested | None:
        """Of the checkpoint that scores it now."""
        return self.tested if self.tested and self.tested.checkpoint == self.checkpoint else None

    @property
    def scored(self) -> Step | None:
        return self.inherited or (self.records[-1] if self.records else None)

    @property
    def has_result(self) -> bool:
        """What a failed trial has reported is none."""
        return self.scored is not None and self.outcome != "Failed"

    @property
    def metrics(self) -> Metrics:
        return self.size | self.standing | self.scored.metrics if self.scored else {}

    @property
    def checkpoint(self) -> str | None:
        """The scored step's, if it has one that is kept."""
        return self.checkpoint_of(self.scored) if self.scored else None

    @property
    def kept(self) -> str | None:
        """That, or else a program's newest."""
        found = [each.folder for each in self.checkpoints if not each.is_reported]
        return self.checkpoint or (found[-1] if found else None)

    @property
    def checkpoint_note(self) -> str | None:
        """If what is kept is not known to be the scored step's."""
        if self.checkpoint or not (self.kept and self.scored):
            return None
        step, scored = self.checkpoints[-1].step, self.scored.number
        which = "may not be" if step is None else f"is that of step {step}, not"
        return (
            f"The newest checkpoint stands in, and {which} that of the scored step, {scored}. "
            "Saving through the SDK's report(metrics, save) keeps the scored step's."
        )

    def checkpoint_of(self, step: Step) -> str | None:
        for kept in reversed(self.checkpoints):
            if kept.folder == step.checkpoint if kept.is_reported else kept.step == step.number:
                return kept.folder
        return None


class TrialSummary(NamedTuple):
    """What a new searcher or scheduler needs of every trial, by the names of TrialState."""

    number: int
    stage: str
    config_number: int
    repeat: int
    retried_by: int | None
    key: str
    current_decisions: dict[str, Any]
    is_outside: bool
    curve: list[tuple[int, Point]]
    timings: Timings
