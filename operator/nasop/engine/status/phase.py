"""A run's phase, with the one reason that matters most."""

from dataclasses import dataclass

from nasop.api.status import Phase, Status
from nasop.engine.observe import Conclusion


@dataclass(frozen=True)
class Trouble:
    reason: str
    message: str
    count: int
    retry_at: float


def phase_of(
    summary: Status,
    conclusion: Conclusion | None,
    stop_flags: list[str],
    trouble: Trouble | None,
    idle: bool,
    settled: bool,
) -> tuple[Phase, str, str]:
    """`idle`: no worker runs or waits. `settled`: besides, all is stored and cleared away."""
    if conclusion and settled:
        return conclusion.phase, conclusion.reason, conclusion.message
    if conclusion and not trouble:
        cut_short = conclusion.reason not in ("TrialsDone", "SpaceUsedUp", "Profiled")
        return "Stopping" if cut_short else "Running", conclusion.reason, conclusion.message
    if flags := ", ".join(stop_flags):
        if settled or (idle and trouble):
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
