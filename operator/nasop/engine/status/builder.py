"""A run's status: its summary, and its phase with the one reason that matters most."""

from dataclasses import dataclass, field

from nasop.api.status import Phase, Status
from nasop.api.units import counted
from nasop.engine.observe import Conclusion, ObservedState
from nasop.engine.state import State
from nasop.engine.status.summary import summarize
from nasop.engine.util import clip

MAX_WARNINGS = 5
RECORDED_PLACES = 3  # of those, what the journal's warnings can count on


@dataclass(frozen=True)
class Trouble:
    reason: str
    message: str
    count: int
    retry_at: float


@dataclass(frozen=True, kw_only=True)
class RunFacts:
    """What a status needs besides the state. Only an engine knows all of it."""

    conclusion: Conclusion | None
    stop_flags: list[str]
    is_pausing: bool
    is_idle: bool  # no worker runs or waits
    is_settled: bool  # besides, all is stored and cleared away
    trouble: Trouble | None = None
    warnings: list[str] = field(default_factory=list)


def build_status(state: State | None, observed: ObservedState, url: str, facts: RunFacts) -> Status:
    summary = summarize(state, observed, url, facts.is_pausing) if state else Status()
    phase, reason, message = _phase(summary, facts)
    unshown = [facts.trouble.message] if facts.trouble and facts.trouble.reason != reason else []
    warnings = _choose([*summary.warnings, *unshown, *facts.warnings], state)
    return summary.model_copy(
        update={
            "phase": phase,
            "reason": reason,
            "message": clip(message, 1000),
            "stopped_by": ", ".join(facts.stop_flags) or None,
            "storage": url,
            "warnings": list(map(clip, warnings)),
        }
    )


def _choose(current: list[str], state: State | None) -> list[str]:
    """Shares the places between the current warnings and those that the journal keeps."""
    recorded = list(state.warnings.values()) if state else []
    room = max(RECORDED_PLACES, MAX_WARNINGS - len(current))
    shown, more = recorded[:room], len(recorded) - room
    rest = [f"The run's search.log has {counted(more, 'more warning')}."] if more > 0 else []
    return current[: MAX_WARNINGS - len(shown)] + shown + rest


def _phase(summary: Status, facts: RunFacts) -> tuple[Phase, str, str]:
    conclusion, trouble = facts.conclusion, facts.trouble
    if conclusion and facts.is_settled:
        return conclusion.phase, conclusion.reason, conclusion.message
    if conclusion and not trouble:
        cut_short = conclusion.reason not in (
            "TrialsDone",
            "SpaceUsedUp",
            "PatienceSpent",
            "Profiled",
        )
        return "Stopping" if cut_short else "Running", conclusion.reason, conclusion.message
    if flags := ", ".join(facts.stop_flags):
        if facts.is_settled or (facts.is_idle and trouble):
            return "Stopped", "StopFlag", f"Stopped by {flags}."
        return "Stopping", "StopFlag", f"Stopping for {flags}."

    counts = summary.trials
    blocked = sum(wait.trials for wait in summary.waiting if wait.reason == "Blocked")
    begun = summary.best or summary.hardware or counts.total > counts.pending + blocked
    phase: Phase = "Running" if begun else "Pending"
    if trouble:
        hopeless = trouble.reason == "JournalDamaged"
        return "Failed" if hopeless else phase, trouble.reason, trouble.message
    if summary.waiting and counts.running <= blocked:
        return phase, summary.waiting[0].reason, summary.waiting[0].message
    if (profile := summary.hardware) and not profile.cost_model:
        return "Running", "Profiling", f"Timed {profile.timed} of {profile.total} networks."
    if not begun:
        return phase, "Starting", "The first trials are starting."
    return phase, "TrialsRunning", "Trials are running."
