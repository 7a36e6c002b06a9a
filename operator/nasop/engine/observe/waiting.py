"""Why trials that should run do not."""

from nasop.engine.observe.observed import ObservedState
from nasop.engine.runtime import STARTING, Running, Waiting
from nasop.engine.state import State, Work

# A worker claims within a second of starting, unless something stands between it and the engine.
CLAIM_PATIENCE = 20.0
MAX_RETRY_DELAY = 120.0


def retry_time(work: Work) -> float:
    """Work that keeps losing its worker without getting anywhere waits longer each time."""
    if work.retry is None:
        return 0.0
    repeats = work.retries - (0 if work.retry.kind == "blocked" else 2)
    return work.retry.at + (min(2.0 ** min(repeats, 10), MAX_RETRY_DELAY) if repeats > 0 else 0)


def why_waiting(work: Work, observed: ObservedState) -> Waiting | None:
    """None if it runs, or waits only for a free slot."""
    view, retry = observed.view(work), work.retry
    if (
        isinstance(view, Waiting)
        and view.reason != STARTING
        and (view.is_partial or not work.attempt)
        and not view.stopping
    ):
        return view
    # This stands through each retry's first seconds, so that the status does not flicker.
    retrying = work.attempt and observed.now - work.attempt.started > CLAIM_PATIENCE
    if retry and retry.kind == "blocked" and not retrying:
        return Waiting(reason="Blocked", message=retry.message, needs_mending=True)
    if work.attempt:
        return None
    if (
        isinstance(view, Running)
        and view.instance not in observed.heard
        and observed.now >= view.started + CLAIM_PATIENCE
    ):
        message = "The worker runs but has not reached the operator. Is a NetworkPolicy in the way?"
        return Waiting(reason="Unclaimed", message=message, needs_mending=not view.stopping)
    if retry and observed.now < retry_time(work):
        return Waiting(reason="Interrupted", message=retry.message)
    return view if isinstance(view, Waiting) and not view.stopping else None


def waits(state: State, observed: ObservedState) -> list[Waiting]:
    return [wait for work in active_work(state) if (wait := why_waiting(work, observed))]


def active_work(state: State) -> list[Work]:
    """What the search waits for, whether it has a worker or not."""
    trials = (state.trials[number] for number in sorted(state.active))
    return [*trials, *([state.auxiliary] if state.preparation else [])]


def standstill(state: State, observed: ObservedState) -> list[Waiting]:
    """The waits, if no trial is getting anywhere."""
    if any(why_waiting(trial, observed) is None for trial, _ in state.open_attempts()):
        return []
    found, share = waits(state, observed), observed.share
    if share and share.exceeds_quota:  # for which Kubernetes would keep its Job waiting
        found.append(Waiting(reason=share.reason, message=share.message))
    return found


def last_progress(state: State, observed: ObservedState) -> float:
    """When a trial last showed that it was getting anywhere."""
    heard = (
        observed.printed.get(trial.number) or observed.heard.get(attempt.instance, attempt.seen)
        for trial, attempt in state.open_attempts()
        if why_waiting(trial, observed) is None
    )
    return max([state.progressed, *heard])
