"""What a worker is told: its assignment, and the response to each report."""

from dataclasses import asdict, replace
from typing import Any

from nasop.api.one_shot import ONE_SHOT
from nasop.api.spec import Spec
from nasop.api.training import CLASS_METRICS
from nasop.api.units import seconds
from nasop.engine.observe import RunContext, time_limit
from nasop.engine.runtime import shape_of
from nasop.engine.state import State, TrialState, Work, Worker
from nasop.engine.state import events as e
from nasop.engine.suggest import conclude
from nasop.engine.validation import CONFIRM, final_spec
from nasop.network.genotypes import SUPERNET
from nasop.protocol import Program, Task
from nasop.protocol.messages import Assignment, ReportResponse


def assignment_for(context: RunContext, worker: Worker, works: list[Work]) -> Assignment:
    if worker.aux_task:
        return _auxiliary(context, worker.aux_task)
    trials = [work for work in works if isinstance(work, TrialState)]
    spec, kind, search = context.state.spec, "train", {}
    if spec.search.algorithm in ONE_SHOT:
        kind = "supernet" if trials[0].stage == SUPERNET else "score"
        search = spec.search.model_dump(include={"algorithm", "settings"})
    tasks = [_task(context.state, trial) for trial in trials]
    if worker.has_launcher:
        tasks = [replace(task, program=_program(context, worker, task)) for task in tasks]
    return Assignment(
        tasks=tasks,
        kind=kind,
        search=search,
        reuse=worker.reuse,
        ranks=worker.ranks,
        pods=worker.pods,
        store=context.address,
        data=spec.data.to_json() if spec.data else {},
        stage=trials[0].stage,
        class_metrics=_names_class_metric(context.state.manifest),
        gpus=sum(trial.attempt.gpus for trial in trials if trial.attempt),
        requires_gpu=bool(spec.trial.require_gpu),
        checkpoint_interval=seconds(spec.checkpoints.interval),
        allowance=response_for(context, trials[0]).allowance,
    )


def response_for(context: RunContext, trial: TrialState) -> ReportResponse:
    if trial.outcome or trial.attempt is None:
        return ReportResponse(action="stop")
    state, observed = context.state, context.observer.observed()
    is_leaving = trial.number in state.paused or trial.is_leaving_pack
    if observed.stopped_by or is_leaving or any(conclude(state, observed)):
        return ReportResponse(action="pause")
    # As if every slot were busy, so that all who are cut off together keep to the budget.
    assert trial.worker is not None
    slots = shape_of(state.spec.trial).workers(state.spec.budget.parallel)
    busy = {state.trials[number].worker for number in state.running}
    gpus = state.workers[trial.worker].gpus * max(slots, len(busy))
    return ReportResponse(action="continue", allowance=time_limit(state, observed, trial, gpus))


def _program(context: RunContext, worker: Worker, task: Task) -> Program:
    state, trial = context.state, context.state.trials[task.trial]
    program = state.runtime.program(worker.number, trial, context.backend, context.address)
    if trial.is_packed and worker.gpus:
        program = replace(program, gpu=worker.trials.index(trial.number) % int(worker.gpus))
    context.backend.note_program(program)
    return program


def _auxiliary(context: RunContext, task: e.AuxiliaryTask) -> Assignment:
    state, survey, tasks = context.state, dict[str, Any](), []
    for trial in (state.trials[n] for n in (task.trial, *task.finalists) if n is not None):
        checkpoints = [*filter(None, [task.checkpoint or trial.checkpoint])]
        tasks.append(replace(_task(state, trial), checkpoints=checkpoints))
    if task.is_on_target or (task.kind == "inspect" and state.runtime.module_name):
        survey = {"spec": final_spec(state.manifest).to_json()}
        known = {"data": state.data, "module": state.module}
        survey |= {name: asdict(value) for name, value in known.items() if value}
        survey |= {} if task.is_on_target else {"manifest": state.manifest.to_json()}
        if state.is_corrected and not state.profile:  # a stored table is of the spec before
            survey["afresh"] = True
    assert state.spec.data
    return Assignment(
        tasks=tasks,
        store=context.address,
        data=state.spec.data.to_json(),
        kind=task.kind,
        class_metrics=_names_class_metric(state.manifest),
        survey=survey,
    )


def _names_class_metric(spec: Spec) -> bool:
    named = [*spec.steering_metrics, *(bound.metric for bound in spec.trial.stop_when)]
    return any(metric in CLASS_METRICS for metric in named)


def _task(state: State, trial: TrialState) -> Task:
    own = [checkpoint.folder for checkpoint in reversed(trial.checkpoints)]
    return Task(
        trial=trial.number,
        attempt=trial.attempts,
        seed=trial.seed,
        config=trial.config,
        checkpoints=[*own, *filter(None, [trial.inherits])],
        step_limit=state.spec.scheduler.max_steps,
        repeat=trial.repeat + (state.manifest.search.repeats if trial.stage == CONFIRM else 0),
        start=trial.start,
    )
