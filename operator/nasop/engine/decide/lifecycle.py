"""The part of a decision that takes each worker from its start to its end, whatever it works on."""

from nasop.api.units import seconds
from nasop.engine.decide.plan import ReconcilePlan, Verb
from nasop.engine.observe import ObservedState, end_of_saving
from nasop.engine.runtime import Exited, Waiting
from nasop.engine.state import State, TrialState, Work, Worker
from nasop.engine.state import events as e

# How long a warm worker has to obey a response, before it is stopped like any other.
RESPONSE_PATIENCE = 10.0
# How long it has to claim its next work. One that is merely cut off gives up sooner by itself.
RECLAIM_PATIENCE = 60.0


def next_steps(
    plan: ReconcilePlan,
    state: State,
    observed: ObservedState,
    worker: Worker,
    wanted: set[e.WorkId],
) -> list[Verb]:
    view, works = observed.workers.get(worker.number), state.work_of(worker)
    attempting = any(work.attempt for work in works)
    needed = any(work.number in wanted for work in works)
    if not attempting and all(map(state.is_done, works)):
        return ["collect"]
    if (worker.reuse or worker.has_launcher) and attempting and not (needed or observed.stopped_by):
        needed = all(_may_obey(plan, state, work) for work in works)
    if view is None:
        return ["start"] if needed and not worker.instances else ["collect"]
    if isinstance(view, Waiting):
        if view.suspended and attempting:
            return ["collect"]
        surplus = not needed or (worker.outdated and (view.is_partial or not attempting))
        return ["stop"] if surplus and not view.stopping else []

    claims = state.runtime.speaks_protocol or worker.has_launcher
    is_relayed = view.instance is not None and not claims
    unread = is_relayed and view.instance not in observed.read
    if isinstance(view, Exited):
        return ["read"] if unread else ["collect"]
    if needed and worker.instances and not worker.has_claimed:
        since = max(worker.assigned, view.started, observed.awake_since)
        needed = not plan.is_due(since + RECLAIM_PATIENCE)
    if is_relayed and not (needed or observed.stopped_by):
        needed = any(not plan.is_due(end_of_saving(state, observed, work)) for work in works)
    verbs: list[Verb] = ["read"] if unread else []
    return verbs if needed or view.stopping else [*verbs, "stop"]


def _may_obey(plan: ReconcilePlan, state: State, work: Work) -> bool:
    """Whether the response to a report is enough to end its attempt, so its worker stays warm."""
    if work.attempt is None:
        return True
    is_told = state.is_done(work) or work.number in state.paused
    due = work.attempt.seen + RESPONSE_PATIENCE
    if isinstance(work, TrialState) and not state.runtime.saves_on_demand:
        # A program has the grace period to end by itself, then to save, and then to obey a signal.
        due = max(due, work.ended) + 3 * seconds(state.spec.trial.grace_period)
    return is_told and not plan.is_due(due)
