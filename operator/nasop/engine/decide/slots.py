"""Which trials should hold a slot, within `budget.parallel` and the run's share of the GPUs."""

import math

from nasop.engine.decide.auxiliary import due_task
from nasop.engine.observe import Demand, ObservedState, auxiliary_spent, spent
from nasop.engine.runtime import shape_of
from nasop.engine.state import State, TrialState, own_resources
from nasop.engine.state import events as e
from nasop.engine.suggest import conclude


def slots_of(state: State, observed: ObservedState) -> int:
    parallel, share = state.spec.budget.parallel, observed.share
    return parallel if share is None else min(parallel, share.workers * _pack(state))


def wanted_trials(state: State, observed: ObservedState) -> list[TrialState]:
    """One that runs and is not among them is paused."""
    trials, share = _in_order(state), observed.share
    slots, running = state.spec.budget.parallel, sum(t.attempt is not None for t in trials)
    if not state.runtime.saves_on_demand:  # then pausing a trial would lose its work
        slots = max(slots, running)
    if share is None:
        return trials[:slots]
    placed = list(dict.fromkeys(trial.worker for trial in trials if trial.worker is not None))
    kept = {None, *placed[: share.workers]}
    within = [trial for trial in trials[:slots] if trial.worker in kept]
    within = within[: share.workers * _pack(state)]
    must_finish = not (state.runtime.keeps_checkpoints or share.is_spent)
    return trials[:running] if must_finish and running > len(within) else within


def demand_of(state: State, observed: ObservedState) -> Demand:
    conclusion, next_stage = conclude(state, observed)
    if task := due_task(state, observed, conclusion):
        workers: tuple[float, ...] = (task_gpus(state, task),)
    elif observed.stopped_by or conclusion or next_stage:
        workers = ()
    else:
        workers = _workers_for_trials(state)
    return Demand(
        workers=workers,
        held=sum(worker.gpus for worker in state.workers.values()),
        priority=state.manifest.priority or 0,
        gpu_seconds=sum(f(state, observed).gpu_seconds for f in (spent, auxiliary_spent)),
    )


def task_gpus(state: State, task: e.AuxiliaryTask) -> int:
    hardware = state.manifest.hardware
    return math.ceil(hardware.gpus) if hardware and task.is_on_target else 0


def _in_order(state: State) -> list[TrialState]:
    """Running ones first, then those asked for, and then the oldest."""
    asked = state.requested
    trials = [state.trials[number] for number in (asked if state.is_on_target else state.active)]
    return sorted(
        trials, key=lambda t: (t.attempt is None, t.worker is None, t.number not in asked, t.number)
    )


def _workers_for_trials(state: State) -> tuple[float, ...]:
    """The scheduler may resume no paused trial, so those ask for one slot at a time."""
    spec, shape = state.spec, shape_of(state.spec.trial)
    to_come = max(0, state.room) * spec.trials_per_config + bool(state.paused) + len(state.points)
    trials = _in_order(state) if "gpu" in spec.trial.resources.cited else []
    count = int(min(spec.budget.parallel, len(state.active) + to_come))
    own = [own_resources(spec, trial).gpus for trial in trials[:count]]
    whole, rest = divmod(count - len(own), shape.pack)
    return *own, *[shape.gpus(shape.pack)] * whole, *([shape.gpus(rest)] if rest else [])


def _pack(state: State) -> int:
    return shape_of(state.spec.trial).pack
