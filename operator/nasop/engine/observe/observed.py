"""All that a decision depends on besides the state."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from nasop.engine.observe.share import Share
from nasop.engine.runtime import Exited, OutputSummary, Running, Timeline, Waiting, WorkerView
from nasop.engine.state import Attempt, Work
from nasop.engine.state.events import WorkId


@dataclass(frozen=True, kw_only=True)
class ObservedState:
    now: float
    workers: Mapping[int, WorkerView]
    stopped_by: list[str] = field(default_factory=list)
    stopped_trials: frozenset[int] = frozenset()  # trials that a user has asked to stop
    is_local: bool = False  # see Backend
    share: Share | None = None  # if a cap or a quota applies
    # What follows lives in memory only. A restart resets these clocks, which only delays a timeout.
    awake_since: float = 0.0
    heard: Mapping[str, float] = field(default_factory=dict)  # by instance: its last progress
    # Of programs, by trial: the latest output of one that a launcher runs, and its steps' times.
    printed: Mapping[WorkId, float] = field(default_factory=dict)
    timelines: Mapping[int, Timeline] = field(default_factory=dict)
    read: Mapping[str, OutputSummary] = field(default_factory=dict)  # programs read to the end
    suspended: Mapping[str, float] = field(default_factory=dict)  # by instance: when
    stuck_since: float | None = None  # trials wait and none runs
    broken_since: float | None = None  # the same, for a reason that needs mending
    task_queued_until: float = 0.0  # infinite while a queue holds the auxiliary task back

    def view(self, work: Work) -> WorkerView | None:
        return None if work.worker is None else self.workers.get(work.worker)

    def is_live(self, work: Work) -> bool:
        """Whether its open attempt is known to run at this moment."""
        view, attempt = self.view(work), work.attempt
        if attempt is None or attempt.instance in self.suspended:
            return False
        if isinstance(view, Waiting):  # a claim can be quicker than the news that its process runs
            return not view.suspended
        return isinstance(view, Running) and view.instance == attempt.instance and not view.lost

    def end_of(self, work: Work, attempt: Attempt) -> float:
        """How far an open attempt is counted: it may have ended while the engine was away."""
        view = self.view(work)
        if isinstance(view, Exited) and view.instance == attempt.instance:
            return max(view.ended, attempt.started)
        if isinstance(view, Waiting) and view.suspended:
            return max(view.suspended, attempt.seen)
        if attempt.instance in self.suspended:
            return max(self.suspended[attempt.instance], attempt.seen)
        if isinstance(view, Running) and view.instance == attempt.instance and view.lost:
            return max(view.lost, attempt.seen)
        return self.now if self.is_live(work) else attempt.seen

    def silent_since(self, work: Work, attempt: Attempt) -> float:
        heard = self.heard.get(attempt.instance, attempt.started)
        return max(heard, self.printed.get(work.number, 0.0), self.awake_since)
