"""The result of an auxiliary task, turned into its event."""

from typing import Any

from pydantic import TypeAdapter

from nasop.api.datasets import DatasetInfo
from nasop.api.errors import SpecError
from nasop.engine.runtime import runtime_of
from nasop.engine.state import AuxiliaryState, State, give_up, halt_for
from nasop.engine.state import events as e
from nasop.engine.util import printable
from nasop.engine.validation import check_model_fits, check_spec
from nasop.engine.workers.reports import finite
from nasop.network import ModuleInfo
from nasop.protocol import MAX_METRICS, Metrics, TaskResult, Timing

_INFO, _METRICS = TypeAdapter(DatasetInfo), TypeAdapter[Metrics](Metrics)
_MODULE = TypeAdapter(ModuleInfo)
_PROGRESS, _TIMINGS = TypeAdapter(e.ProfileAdvanced), TypeAdapter(dict[int, Timing])


def read_result(state: State, work: AuxiliaryState, result: TaskResult, at: float) -> e.Event:
    """Raises ValueError if it is malformed."""
    task = work.task
    assert task
    if result.problem:
        return give_up(work, result.problem, at)
    if task.kind == "profile":
        return _PROGRESS.validate_python(result.result | {"at": at})
    if task.kind == "time":
        timings = _TIMINGS.validate_python(result.result)
        if timings.keys() != set(task.finalists):
            raise ValueError("these are not the timings that were asked for")
        return e.FinalistsTimed(timings=timings)
    if task.trial is None:
        return _inspected(state, work, result.result, at)
    found = list(_METRICS.validate_python(result.result).items())[:MAX_METRICS]
    metrics = finite({printable(name[:128]): value for name, value in found})
    return e.TrialTested(trial=task.trial, checkpoint=task.checkpoint, metrics=metrics)


def _inspected(state: State, work: AuxiliaryState, result: dict[str, Any], at: float) -> e.Event:
    info, module = _INFO.validate_python(result), None
    if state.runtime.module_name:
        module = _MODULE.validate_python(result.get("module", {}))
    manifest = runtime_of(state.written).completed(module)
    try:
        if module:
            runtime_of(manifest).check_module(module)
            check_spec(manifest)
    except SpecError as error:
        return halt_for("InvalidModel", error, at)
    try:
        check_model_fits(manifest, info)
    except SpecError as error:
        return give_up(work, str(error), at)
    return e.DataInspected(info=info, module=module)
