"""The part of a decision that finds trials for free slots, and workers for trials and tasks."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from nasop.api.errors import SpecError
from nasop.api.trial import TrialSpec
from nasop.engine.decide.plan import Action, ReconcilePlan
from nasop.engine.decide.slots import slots_of, task_gpus
from nasop.engine.observe import ObservedState, retry_time
from nasop.engine.runtime import STARTING, Exited, Running, Waiting, resources_of, shape_of
from nasop.engine.state import State, TrialState, Worker, fail, own_resources
from nasop.engine.state import events as e
from nasop.engine.validation import SEARCH
from nasop.protocol import Cause
from nasop.schedule import Fork, Resume, Wait
from nasop.store import layout, manifests

# The scheduler's use for a free slot, which follows from the state.
Fill = Callable[[], Resume | Fork | Wait | e.Halted | None]

_launched = partial(e.WorkerLaunched, checkpoints=manifests.VERSION)


def free_workers(plan: ReconcilePlan, state: State, observed: ObservedState) -> None:
    """A warm worker that has stored its trials' logs has left nothing to collect."""
    for worker in state.workers.values():
        trials = state.trials_of(worker) if worker.reuse and worker.has_claimed else []
        if trials and _is_up(observed, worker) and all(map(_is_wrapped_up, trials)):
            plan.events.append(e.WorkerAssigned(worker=worker.number))


def idle_workers(state: State, observed: ObservedState) -> list[Worker]:
    """Those that could take work, the ones that already run first."""
    idle = [
        worker
        for worker in state.workers.values()
        if worker.reuse
        and not (worker.outdated or worker.aux_task or state.trials_of(worker))
        and _is_up(observed, worker)
    ]
    return sorted(idle, key=lambda worker: not _is_warm(observed, worker))


def _is_warm(observed: ObservedState, worker: Worker) -> bool:
    return bool(worker.instances) and isinstance(observed.workers.get(worker.number), Running)


def fill_slots(
    plan: ReconcilePlan,
    state: State,
    observed: ObservedState,
    wanted_trials: list[TrialState],
    fill: Fill,
) -> None:
    parallel = slots_of(state, observed)
    # A trial that has been told to stop holds its slot, and its GPU, until it has.
    leaving = len(state.running - {trial.number for trial in wanted_trials})
    if state.points and state.stage == SEARCH:
        plan.actions.append(Action("suggest", 1))
    elif (vacant := parallel - leaving - len(state.active)) > 0 and not state.is_on_target:
        _find_work(plan, state, vacant, fill)
    idle = idle_workers(state, observed)
    if plan.events or (idle and _overtake_queue(plan, state, observed, idle[0])):
        return
    free = parallel - leaving - sum(trial.worker is not None for trial in wanted_trials)
    ready = [t for t in wanted_trials if t.worker is None and plan.is_due(retry_time(t))]
    unplaced = []
    if _fail_without_resources(plan, state, ready):
        return
    for trials in _packs(plan, state, ready[: max(0, free)]):
        if worker := next((worker for worker in idle if _suits(state, worker, trials)), None):
            idle.remove(worker)
            _assign(plan, worker, trials)
        else:
            unplaced.append(trials)
    _launch(plan, state, observed, unplaced)


def place_task(plan: ReconcilePlan, state: State, observed: ObservedState) -> None:
    """Only scoring may use a warm worker: the others need the target, or come before any."""
    task, work = plan.aux_task, state.auxiliary
    if not (task and work.worker is None and plan.is_due(retry_time(work))):
        return
    warm = [worker for worker in idle_workers(state, observed) if _is_warm(observed, worker)]
    if warm and task.kind == "evaluate":
        plan.events.append(e.WorkerAssigned(at=plan.now, worker=warm[0].number, aux_task=task))
        return
    gpus, worker, share = task_gpus(state, task), state.next_worker, observed.share
    # A spent monthly cap does not keep a finished search waiting for the next month.
    if gpus and share and gpus > share.free and not (share.is_spent and plan.conclusion):
        return
    plan.events.append(_launched(at=plan.now, worker=worker, trials=[], gpus=gpus, aux_task=task))


def _suits(state: State, worker: Worker, trials: list[int]) -> bool:
    """A worker keeps the resources that its first pack called for."""
    settings, resources = _settings(state, trials)
    return (worker.gpus, worker.resources) == (shape_of(settings).gpus(len(trials)), resources)


def _settings(state: State, trials: list[int]) -> tuple[TrialSpec, dict[str, Any] | None]:
    """Those of a worker for these trials, and its resources if they are not the spec's."""
    settings, own = state.spec.trial, own_resources(state.spec, state.trials[trials[0]])
    if own is settings.resources:
        return settings, None
    return settings.model_copy(update={"resources": own}), own.to_json()


def _fail_without_resources(plan: ReconcilePlan, state: State, trials: list[TrialState]) -> bool:
    """New trials are checked as they are drawn, but an edit may come after that."""
    for trial in trials if state.spec.trial.resources.cited else []:
        try:
            resources_of(state.spec.trial, trial.parameters)
        except SpecError as error:
            plan.events.append(fail(state.spec, trial, Cause.INVALID, str(error), plan.now))
    return bool(plan.events)


def _assign(plan: ReconcilePlan, worker: Worker, trials: list[int]) -> None:
    plan.events.append(e.WorkerAssigned(at=plan.now, worker=worker.number, trials=trials))


def _find_work(plan: ReconcilePlan, state: State, vacant: int, fill: Fill) -> None:
    match fill() if state.paused else None:
        case Resume(trial):
            plan.events.append(e.TrialResumed(at=plan.now, trial=trial))
        case Fork(replaced):
            plan.actions.append(Action("fork", replaced))
        case Wait():
            plan.actions.append(Action("catch up", 0))
        case e.Halted() as halt:
            plan.events.append(halt)
        case None if state.room > 0:
            configs = min(math.ceil(vacant / state.spec.trials_per_config), state.room)
            plan.actions.append(Action("suggest", 1 if state.paused else int(configs)))
        case None if not (state.active or state.running):
            plan.events += [
                never_resumed(state, number, plan.now) for number in sorted(state.paused)
            ]


def never_resumed(state: State, paused: int, now: float) -> e.TrialEnded:
    reasons = state.trials[paused].message.partition(". ")[2]
    message = f"Paused by {state.spec.scheduler.algorithm}, and never resumed."
    message += f" At its pause: {reasons}" if reasons else ""
    return e.TrialEnded(at=now, trial=paused, outcome="Pruned", message=message)


def _packs(plan: ReconcilePlan, state: State, ready: list[TrialState]) -> list[list[int]]:
    """The trials for each worker that can be filled now."""
    size = shape_of(state.spec.trial).pack
    if size == 1:
        return [[trial.number] for trial in ready]
    together = [trial.number for trial in ready if not trial.must_be_alone]
    packs = [together[start : start + size] for start in range(0, len(together), size)]
    if packs and len(packs[-1]) < size and plan.expects_trials:
        packs.pop()
    # The slots that a pack's early leavers free are no reason to pay for another GPU.
    busy = {state.trials[number].worker for number in state.active | state.running} - {None}
    allowed = math.ceil(state.spec.budget.parallel / size) - len(busy)
    return ([[trial.number] for trial in ready if trial.must_be_alone] + packs)[: max(0, allowed)]


def _overtake_queue(
    plan: ReconcilePlan, state: State, observed: ObservedState, idle: Worker
) -> bool:
    """Gives an idle warm worker the trials of a queued Job, which may be waiting for its GPU."""
    queued = [
        trials
        for worker in state.workers.values()
        if isinstance(view := observed.workers.get(worker.number), Waiting)
        and view.reason != STARTING
        and not worker.has_claimed
        and (trials := [t.number for t in state.trials_of(worker) if t.number in state.active])
        and _suits(state, idle, trials)
    ]
    if queued and _is_warm(observed, idle):
        _assign(plan, idle, min(queued))
    return bool(plan.events)


def _launch(
    plan: ReconcilePlan, state: State, observed: ObservedState, packs: list[list[int]]
) -> None:
    pods = 1 if observed.is_local else shape_of(state.spec.trial).pods
    if pods > 1:  # one at a time, or each might get some of its pods and none all
        views = (observed.workers.get(number) for number in state.workers)
        packs = packs[: all(isinstance(view, Running | Exited) for view in views)]
    free = observed.share.free if observed.share else math.inf
    for offset, trials in enumerate(packs):
        settings, resources = _settings(state, trials)
        gpus = shape_of(settings).gpus(len(trials))
        if gpus and (free := free - gpus) < 0:
            return
        plan.events.append(
            _launched(
                at=plan.now,
                worker=state.next_worker + offset,
                trials=trials,
                gpus=gpus,
                resources=resources,
                ranks=state.spec.trial.workers,
                pods=pods,
                reuse=state.runtime.reuses_workers(by_default=observed.is_local),
                has_launcher=state.runtime.needs_launcher,
            )
        )


def _is_up(observed: ObservedState, worker: Worker) -> bool:
    view = observed.workers.get(worker.number)
    return (
        isinstance(view, Running | Waiting)
        and not view.stopping
        and not (isinstance(view, Running) and view.lost)
    )


def _is_wrapped_up(trial: TrialState) -> bool:
    return trial.attempt is None and trial.log == layout.log_key(trial.number, trial.attempts)
