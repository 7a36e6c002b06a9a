"""The decision function: from a state and what is observed to events and actions. It is pure."""

from nasop.api.units import format_duration, seconds
from nasop.engine.decide.auxiliary import run_errands
from nasop.engine.decide.placement import Fill, fill_slots, free_workers, idle_workers
from nasop.engine.decide.plan import Action, ReconcilePlan, Verb
from nasop.engine.decide.records import plan_records
from nasop.engine.decide.retention import outranked
from nasop.engine.observe import (
    CLAIM_PATIENCE,
    ObservedState,
    run_time_left,
    standstill,
    timeout_left,
)
from nasop.engine.runtime import Exited, Running, Waiting
from nasop.engine.state import State, TrialState, Worker, fail
from nasop.engine.state import events as e
from nasop.engine.suggest import conclude, enter
from nasop.protocol import Cause

DEFAULT_STALL_TIMEOUT = 30 * 60.0
DEFAULT_PENDING_TIMEOUT = 60 * 60.0
STILL_RUNNING_EVERY = 60.0
# How long a warm worker has to obey a verdict, before it is stopped like any other.
VERDICT_PATIENCE = 10.0
# And to claim its next trials. One that is merely cut off gives up sooner by itself.
RECLAIM_PATIENCE = 60.0


def decide(state: State, observed: ObservedState, fill: Fill) -> ReconcilePlan:
    """With events, there are no actions: record the events and ask again."""
    conclusion, next_stage = conclude(state, observed)
    pausing = bool(observed.stopped_by or conclusion or next_stage)
    plan = ReconcilePlan(observed.now, conclusion, pausing)
    if observed.stopped_by != state.stopped_by:
        plan.events.append(e.StopChanged(at=observed.now, flags=observed.stopped_by))
        return plan

    if stopped_trials := sorted(observed.stopped_trials & (state.active | state.paused)):
        plan.events += [
            e.TrialEnded(
                at=observed.now, trial=number, outcome="Pruned", message="Stopped by hand."
            )
            for number in stopped_trials
        ]
        return plan

    if next_stage and not state.workers:
        plan.events += enter(state, next_stage, observed.now)
        return plan
    wanted_trials = [] if plan.pausing else _wanted_trials(state)
    _watch_attempts(plan, state, observed)
    if not plan.pausing:
        _watch_run(plan, state, observed)
    if not plan.events:
        free_workers(plan, state, observed)
    if not plan.events:
        run_errands(plan, state, observed, stall_timeout(state) or DEFAULT_STALL_TIMEOUT)
    if not (plan.events or plan.pausing or state.preparation):
        fill_slots(plan, state, observed, wanted_trials, fill)
    if plan.events:
        plan.actions.clear()
        return plan

    wanted = {trial.number for trial in wanted_trials if not trial.is_leaving_pack}
    kept = idle_workers(state, observed) if plan.expects_trials else []
    for worker in state.workers.values():
        if not worker.aux_task and worker not in kept:
            verbs = _manage(plan, state, observed, worker, wanted)
            plan.actions += [Action(verb, worker.number) for verb in verbs]
    for number, view in observed.workers.items():
        if number not in state.workers and not view.stopping:
            plan.actions.append(Action("remove", number))
    plan.actions += [Action("sweep", number) for number in state.unswept | outranked(state)]
    plan_records(plan, state)
    return plan


def stall_timeout(state: State) -> float | None:
    if limit := state.spec.trial.stall_timeout:
        return seconds(limit)
    # A program may well say nothing for hours, and killing it would lose them.
    return DEFAULT_STALL_TIMEOUT if state.spec.model else None


def _wanted_trials(state: State) -> list[TrialState]:
    """The trials that should hold a slot: running ones first, then the oldest."""
    trials = [state.trials[number] for number in state.active]
    trials.sort(key=lambda trial: (trial.attempt is None, trial.worker is None, trial.number))
    slots = state.spec.budget.parallel
    if not state.spec.model:  # a program cannot be paused without losing its work
        slots = max(slots, sum(trial.attempt is not None for trial in trials))
    return trials[:slots]


def _watch_attempts(plan: ReconcilePlan, state: State, observed: ObservedState) -> None:
    now, stall = observed.now, stall_timeout(state)
    live = [(trial, attempt) for trial, attempt in state.open_attempts() if observed.is_live(trial)]
    if any(plan.is_due(attempt.seen + STILL_RUNNING_EVERY) for _, attempt in live):
        numbers = sorted(trial.number for trial, _ in live)
        plan.events.append(e.StillRunning(at=now, trials=numbers))
    if stall is not None:
        for trial, attempt in live:
            is_going = not (trial.outcome or trial.is_leaving_pack)
            if is_going and plan.is_due(observed.silent_since(attempt) + stall):
                plan.actions.append(Action("check", trial.number))
    if state.spec.trial.timeout is None:
        return
    for trial in (state.trials[number] for number in sorted(state.active)):
        left = timeout_left(state, observed, trial)
        # An attempt that is over may have finished in time: that is known once it is collected.
        if left is None or (trial.attempt and not observed.is_live(trial)):
            continue
        if plan.is_due(now + left) if trial.attempt else left <= 0:
            message = f"Ran for longer than trial.timeout, {state.spec.trial.timeout}."
            plan.events.append(fail(trial, Cause.TIMED_OUT, message, now))


def _watch_run(plan: ReconcilePlan, state: State, observed: ObservedState) -> None:
    gpus = [attempt.gpus for trial, attempt in state.open_attempts() if observed.is_live(trial)]
    if gpus and (left := run_time_left(state, observed, sum(gpus))) is not None:
        plan.is_due(observed.now + left)
    for number in state.active - state.running:
        if isinstance(view := observed.view(state.trials[number]), Running):
            plan.is_due(view.started + CLAIM_PATIENCE)

    if limit := state.spec.trial.pending_timeout:
        since, patience = observed.stuck_since, seconds(limit)
    else:
        since, patience = observed.broken_since, DEFAULT_PENDING_TIMEOUT
    due = since is not None and plan.is_due(since + patience)
    if due and (waits := standstill(state, observed)):
        wait = max(waits, key=lambda wait: wait.needs_mending)
        message = f"No trial could run for {format_duration(patience)}. {wait.reason}: "
        plan.events.append(
            e.Halted(at=observed.now, reason="CannotStart", message=message + wait.message)
        )


def _manage(
    plan: ReconcilePlan, state: State, observed: ObservedState, worker: Worker, wanted: set[int]
) -> list[Verb]:
    view, trials = observed.workers.get(worker.number), state.trials_of(worker)
    attempting = any(trial.attempt for trial in trials)
    needed = any(trial.number in wanted for trial in trials)
    if not attempting and all(trial.outcome for trial in trials):
        return ["collect"]
    if worker.reuse and attempting and not (needed or observed.stopped_by):
        needed = all(_may_obey(plan, state, trial) for trial in trials)
    if view is None:
        return ["start"] if needed and not worker.instances else ["collect"]
    if isinstance(view, Waiting):
        if view.suspended and attempting:
            return ["collect"]
        surplus = not needed or (worker.outdated and (view.is_partial or not attempting))
        return ["stop"] if surplus and not view.stopping else []

    unread = (
        not state.spec.model and view.instance is not None and view.instance not in observed.read
    )
    if isinstance(view, Exited):
        return ["read"] if unread else ["collect"]
    if needed and worker.instances and not worker.has_claimed:
        since = max(worker.assigned, view.started, observed.awake_since)
        needed = not plan.is_due(since + RECLAIM_PATIENCE)
    verbs: list[Verb] = ["read"] if unread else []
    return verbs if needed or view.stopping else [*verbs, "stop"]


def _may_obey(plan: ReconcilePlan, state: State, trial: TrialState) -> bool:
    """Whether a verdict is enough to end its attempt, so that its worker stays warm."""
    if trial.attempt is None:
        return True
    has_verdict = trial.outcome or trial.number in state.paused
    return bool(has_verdict) and not plan.is_due(trial.attempt.seen + VERDICT_PATIENCE)
