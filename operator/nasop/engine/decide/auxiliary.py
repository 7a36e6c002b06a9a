"""Work that trains nothing: reading and profiling first, and testing and timing the best last."""

import math

from pydantic import TypeAdapter

from nasop.api.datasets import DatasetInfo
from nasop.api.errors import SpecError
from nasop.api.units import format_duration
from nasop.engine.decide.placement import idle_workers, is_warm
from nasop.engine.decide.plan import Action, ReconcilePlan, Verb
from nasop.engine.observe import ObservedState
from nasop.engine.runtime import Exited, Running, Waiting
from nasop.engine.state import MAX_MESSAGE, State, Worker, best_result
from nasop.engine.state import events as e
from nasop.engine.status import to_be_timed
from nasop.engine.util import printable
from nasop.engine.validation import RETRAIN, check_model_fits
from nasop.protocol import EXIT_INTERRUPTED, MAX_METRICS, Finding, Metrics, Timing

MAX_TRIES = 5
# A test score or a timing is not worth keeping a finished search waiting for a node.
TEST_PATIENCE = 10 * 60.0

_INFO, _METRICS = TypeAdapter(DatasetInfo), TypeAdapter[Metrics](Metrics)
_PROGRESS, _TIMINGS = TypeAdapter(e.ProfileAdvanced), TypeAdapter(dict[int, Timing])


def run_errands(
    plan: ReconcilePlan, state: State, observed: ObservedState, time_limit: float
) -> None:
    due = _due(plan, state, observed)
    workers = [worker for worker in state.workers.values() if worker.aux_task]
    for worker in workers:
        view = observed.workers.get(worker.number)
        verb: Verb | None = None
        is_over = isinstance(view, Exited) or (view is None and worker.instances)
        if worker.aux_task != due or is_over or (worker.outdated and isinstance(view, Waiting)):
            verb = "collect"
        elif view is None:
            verb = "start"
        plan.actions += [Action(verb, worker.number)] if verb else []
        if due and worker.aux_task == due and not isinstance(view, Exited):
            _watch(plan, state, observed, worker, due, time_limit)
    if due and not workers:
        warm = [worker for worker in idle_workers(state, observed) if is_warm(observed, worker)]
        hardware = state.manifest.hardware
        gpus = math.ceil(hardware.gpus) if hardware and due.is_on_target else 0
        plan.events.append(
            e.WorkerAssigned(worker=warm[0].number, aux_task=due, at=observed.now)
            if warm and due.kind == "evaluate"
            else e.WorkerLaunched(
                at=observed.now, worker=state.next_worker, trials=[], gpus=gpus, aux_task=due
            )
        )


def is_open(state: State, aux_task: e.AuxiliaryTask) -> bool:
    if aux_task.kind == "time":
        return not (state.timing_problem or state.trials[aux_task.finalists[0]].timing)
    if aux_task.trial is None:
        return state.preparation == aux_task and not state.halt
    trial = state.trials[aux_task.trial]
    return trial.test is None and trial.checkpoint == aux_task.checkpoint


def read_finding(state: State, aux_task: e.AuxiliaryTask, finding: Finding, at: float) -> e.Event:
    """Raises ValueError if it is malformed."""
    if finding.problem:
        return give_up(aux_task, finding.problem, at)
    if aux_task.kind == "profile":
        return _PROGRESS.validate_python(finding.result | {"at": at})
    if aux_task.kind == "time":
        timings = _TIMINGS.validate_python(finding.result)
        if timings.keys() != set(aux_task.finalists):
            raise ValueError("these are not the timings that were asked for")
        return e.FinalistsTimed(timings=timings)
    if aux_task.trial is None:
        info = _INFO.validate_python(finding.result)
        try:
            check_model_fits(state.manifest, info)
        except SpecError as error:
            return give_up(aux_task, str(error), at)
        return e.DataInspected(info=info)
    found = list(_METRICS.validate_python(finding.result).items())[:MAX_METRICS]
    metrics: Metrics = {
        printable(name[:128]): value if value is not None and abs(value) < 1e308 else None
        for name, value in found
    }
    return e.TrialTested(trial=aux_task.trial, checkpoint=aux_task.checkpoint, metrics=metrics)


def explain_exit(
    state: State, aux_task: e.AuxiliaryTask, exited: Exited | None, tail: str, at: float
) -> e.Event | None:
    """For a worker that ended without a finding. None if it is worth another."""
    is_bad_luck = not exited or exited.how in ("stopped", "disrupted")
    if (is_bad_luck or (exited and exited.code == EXIT_INTERRUPTED)) and state.errands < MAX_TRIES:
        return None
    how = f"{exited.how}, status {exited.code}. {exited.message}" if exited else "gone."
    return give_up(aux_task, f"Its worker ended without a result ({how.strip()}) {tail}", at)


def give_up(aux_task: e.AuxiliaryTask, problem: str, at: float) -> e.Event:
    problem = printable(problem)[:MAX_MESSAGE]
    if aux_task.kind == "time":
        return e.FinalistsTimed(problem=problem)
    if aux_task.trial is None:
        reason = "ProfileFailed" if aux_task.kind == "profile" else "InvalidData"
        return e.Halted(at=at, reason=reason, message=problem)
    return e.TrialTested(trial=aux_task.trial, checkpoint=aux_task.checkpoint, problem=problem)


def _due(plan: ReconcilePlan, state: State, observed: ObservedState) -> e.AuxiliaryTask | None:
    if observed.stopped_by:
        return None
    if plan.conclusion is None:
        return state.preparation
    if plan.conclusion.phase != "Succeeded" or state.running:
        return None
    best = best_result(state)
    winners = [*state.trials_in(RETRAIN), *([best.trial] if best else [])]
    for trial in winners if state.data and state.data.has_test else []:
        if trial.checkpoint and trial.test is None and trial.outcome != "Failed":
            return e.AuxiliaryTask(kind="evaluate", trial=trial.number, checkpoint=trial.checkpoint)
    untimed = tuple(trial.number for trial in to_be_timed(state) if not trial.timing)
    return (
        e.AuxiliaryTask(kind="time", finalists=untimed)
        if untimed and not state.timing_problem
        else None
    )


def _watch(
    plan: ReconcilePlan,
    state: State,
    observed: ObservedState,
    worker: Worker,
    aux_task: e.AuxiliaryTask,
    time_limit: float,
) -> None:
    view = observed.workers.get(worker.number)
    if isinstance(view, Running):
        advanced = state.profile.at if state.profile else 0
        since, limit = max(view.started, worker.assigned, advanced), time_limit
        problem = f"It took longer than {format_duration(limit)} (trial.stallTimeout)."
    elif aux_task != state.preparation:
        since, limit = worker.assigned, TEST_PATIENCE
        problem = f"Its worker did not start in {format_duration(limit)}."
    else:
        return  # it shows as a wait, like a trial's
    if plan.is_due(max(since, observed.awake_since) + limit):
        plan.events.append(give_up(aux_task, problem, observed.now))
