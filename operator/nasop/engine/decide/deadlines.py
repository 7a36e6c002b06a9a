"""The part of a decision that watches the clock: stalls, timeouts and waits."""

import math

from nasop.api.units import format_duration, seconds
from nasop.engine.decide.plan import Action, ReconcilePlan
from nasop.engine.observe import (
    CLAIM_PATIENCE,
    ObservedState,
    active_work,
    run_time_left,
    standstill,
    timeout_left,
)
from nasop.engine.runtime import Running
from nasop.engine.state import State, Work, fail, give_up
from nasop.engine.state import events as e
from nasop.protocol import Cause

DEFAULT_PENDING_TIMEOUT = 60 * 60.0
STILL_RUNNING_EVERY = 60.0
# A test score or a timing is not worth keeping a finished search waiting for a node.
TASK_PENDING_TIMEOUT = 10 * 60.0


def stall_timeout(state: State) -> float | None:
    limit = state.spec.trial.stall_timeout
    return seconds(limit) if limit else state.runtime.default_stall_timeout


def stall_deadline(state: State, observed: ObservedState, work: Work, limit: float) -> float:
    """When it fails, unless its worker shows some progress before."""
    if not (limit and (attempt := work.attempt) and observed.is_live(work)):
        return math.inf
    is_over = state.is_done(work) or work.is_leaving_pack
    return math.inf if is_over else observed.silent_since(work, attempt) + limit


def watch_attempts(plan: ReconcilePlan, state: State, observed: ObservedState) -> None:
    now = observed.now
    live = [each for each in state.all_open_attempts() if observed.is_live(each[0])]
    if any(plan.is_due(attempt.seen + STILL_RUNNING_EVERY) for _, attempt in live):
        plan.events.append(e.StillRunning(at=now, trials=[work.number for work, _ in live]))
    limit = stall_timeout(state) or 0
    for work, _ in live if limit else []:
        if work.worker is not None and plan.is_due(stall_deadline(state, observed, work, limit)):
            plan.actions.append(Action("check", work.worker))
    if state.spec.trial.timeout is None:
        return
    for trial in (state.trials[number] for number in sorted(state.active)):
        left = timeout_left(state, observed, trial)
        # An attempt that is over may have finished in time: that is known once it is collected.
        if left is None or (trial.attempt and not observed.is_live(trial)):
            continue
        if plan.is_due(now + left) if trial.attempt else left <= 0:
            message = f"Ran for longer than trial.timeout, {state.spec.trial.timeout}."
            plan.events.append(fail(state.spec, trial, Cause.TIMED_OUT, message, now))


def watch_run(plan: ReconcilePlan, state: State, observed: ObservedState) -> None:
    gpus = [attempt.gpus for trial, attempt in state.open_attempts() if observed.is_live(trial)]
    if gpus and (left := run_time_left(state, observed, sum(gpus))) is not None:
        plan.is_due(observed.now + left)
    for work in active_work(state):
        if not work.attempt and isinstance(view := observed.view(work), Running):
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


def watch_last_tasks(plan: ReconcilePlan, state: State, observed: ObservedState) -> None:
    work = state.auxiliary
    if not plan.conclusion or work.worker is None or work.attempt or work.task != plan.aux_task:
        return
    since = max(
        state.workers[work.worker].assigned, observed.awake_since, observed.task_queued_until
    )
    if plan.is_due(since + TASK_PENDING_TIMEOUT):
        problem = f"Its worker did not start in {format_duration(TASK_PENDING_TIMEOUT)}."
        plan.events.append(give_up(work, problem, observed.now))
