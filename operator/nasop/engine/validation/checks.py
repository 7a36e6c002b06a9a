"""The checks of a spec that no schema can make."""

from nasop.api.datasets import DatasetInfo
from nasop.api.errors import SpecError
from nasop.api.spec import Spec
from nasop.engine.runtime import check_references, check_resources, runtime_of
from nasop.engine.validation.gpus import check_gpus
from nasop.engine.validation.sizing import Sizer
from nasop.engine.validation.stages import SEARCH, final_spec, spec_of
from nasop.engine.validation.workflow import check_workflow
from nasop.network import ShapeError
from nasop.schedule import last_step_of, make_scheduler
from nasop.search import Problem, check_search
from nasop.space import Space
from nasop.space.choices import awaits_choices


def check_spec(spec: Spec, *, runnable: bool = True) -> Space:
    """Raises SpecError. `nasop validate`, `nasop run` and the operator all ask here.

    Unless `runnable`, it is enough that configs can be drawn.
    """
    (written := runtime_of(spec)).check_as_written()
    spec = _without_labels(written.completed(None))
    space, runtime = Space(spec), runtime_of(spec)
    space.check_drawable()
    if not awaits_choices(spec):
        space.check_conditions()
    check_search(problem_of(spec, space))
    scheduler = make_scheduler(spec)
    check_references(spec.trial, space)
    check_resources(spec.trial, space)
    check_gpus(spec)
    runtime.check(space, runnable)
    check_workflow(spec, space)
    check_model_fits(spec, runtime.known_data(), space)
    if runnable:
        _check_shapes(spec)
    scheduler.check(space)
    if runnable and scheduler.pauses and not runtime.keeps_checkpoints:
        cause = "a paused trial needs a checkpoint, and this program never saves to "
        field = f"spec.scheduler.{'pause' if spec.scheduler.pause else 'algorithm'}"
        raise SpecError(field, cause + "${trial.checkpointDir}")
    return space


def _without_labels(spec: Spec) -> Spec:
    """Names that may be those of a module's choices are checked when these are known."""
    if not awaits_choices(spec):
        return spec
    space = Space(spec)
    known = {*spec.parameters, *(decision.path for decision in space.declared)}
    initial = [{k: v for k, v in point.items() if k in known} for point in spec.search.initial]
    search = spec.search.model_copy(update={"initial": initial, "members": []})
    return spec.model_copy(update={"search": search})


def problem_of(spec: Spec, space: Space) -> Problem:
    return Problem(
        space=space,
        search=spec.search,
        budget=spec.budget,
        objectives=len(spec.objectives),
        last_step=last_step_of(spec) if spec.scheduler.algorithm == "auto" else None,
        keeps_best=spec.objectives[0].use == "best",
    )


def check_model_fits(spec: Spec, data: DatasetInfo | None, space: Space | None = None) -> None:
    """Raises SpecError. Without `data`, it checks all that does not depend on it."""
    runtime = runtime_of(spec)
    runtime.check_metrics(data)
    if not runtime.size_metrics:
        return
    # Some draws may be impossible, and are skipped. If none of these is possible, say why.
    misfit, possible, sizer = None, False, Sizer(spec, data)
    for candidate in (space or Space(spec)).cover():
        try:
            sizer.size_of(candidate)
            possible = True
        except ShapeError as error:
            misfit = misfit or error
    if misfit and not possible:
        raise misfit


def _check_shapes(spec: Spec) -> None:
    runtime_of(spec).check_shape()
    runtime_of(spec_of(spec, SEARCH)).check_shape()
    try:
        runtime_of(final := final_spec(spec)).check_shape()
        check_gpus(final)
        if final.trial.resources.cited:
            check_references(final.trial, space := Space(final))
            check_resources(final.trial, space)
    except SpecError as error:
        raise SpecError("spec.retrain", f"with its values, {error}") from None
