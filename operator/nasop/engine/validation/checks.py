"""The checks of a spec that no schema can make, and what is known of a config before training."""

from collections.abc import Callable, Sequence
from typing import Any

from nasop.api.datasets import DatasetInfo, check_data, kind_of
from nasop.api.errors import SpecError, did_you_mean
from nasop.api.goals import LATENCY, Bound, Objective
from nasop.api.hardware import target_settings
from nasop.api.spec import Spec
from nasop.api.training import TRAINER_METRICS, Training, fit_training, parse_training
from nasop.engine.runtime import (
    check_metric_source,
    check_references,
    check_shape,
    keeps_checkpoints,
)
from nasop.engine.validation.stages import RETRAIN, SEARCH, spec_of
from nasop.engine.validation.workflow import check_workflow
from nasop.network import Graph, ShapeError, check_model, graph_for
from nasop.protocol import Metrics
from nasop.schedule import make_scheduler
from nasop.search import Problem, check_search
from nasop.space import Candidate, Space
from nasop.space.decision import Decision

SIZE_METRICS = ("parameters", "flops", LATENCY)


def check_spec(spec: Spec, *, runnable: bool = True) -> Space:
    """Raises SpecError. `nasop validate`, `nasop run` and the operator all ask here.

    Unless `runnable`, it is enough that configs can be drawn.
    """
    space = Space(spec)
    check_search(problem_of(spec, space))
    scheduler = make_scheduler(spec)
    check_references(spec.trial, space)
    check_metric_source(spec.trial)
    check_workflow(spec, space)
    if spec.model:
        _check_hardware(spec, space)
        check_model_fits(spec, known_data(spec), space)
    elif runnable:
        _check_program_is_told(space)
    if runnable:
        _check_shapes(spec)
    scheduler.check(space)
    if runnable and scheduler.pauses and not spec.model and not keeps_checkpoints(spec.trial):
        cause = "a paused trial needs a checkpoint, and this program never saves to "
        field = f"spec.scheduler.{'pause' if spec.scheduler.pause else 'algorithm'}"
        raise SpecError(field, cause + "${trial.checkpointDir}")
    return space


def problem_of(spec: Spec, space: Space) -> Problem:
    objectives = len(spec.objectives)
    return Problem(space=space, search=spec.search, budget=spec.budget, objectives=objectives)


def known_data(spec: Spec) -> DatasetInfo | None:
    """What the built-in trainer trains on, if that is known without reading it."""
    return check_data(spec.data) if spec.model and spec.data else None


def check_model_fits(spec: Spec, data: DatasetInfo | None, space: Space | None = None) -> None:
    """Raises SpecError. Without `data`, it checks all that does not depend on it."""
    _check_metric_names(spec, data)
    _check_networks(spec, space or Space(spec), data)


class Sizer:
    """Knows a config's size before training. With `retrain`, it is that of the final network."""

    def __init__(
        self, spec: Spec, data: DatasetInfo | None, latency: Callable[[Graph], float] | None = None
    ) -> None:
        self._spec, self._data, self._latency = spec, data, latency
        self._final = spec_of(spec, RETRAIN) if spec.retrain else None
        self._final_space = self._final and Space(self._final)

    def final(self, decisions: dict[str, Any]) -> Candidate:
        """The config that retrains the one with these decisions. Raises SpecError."""
        assert self._final_space

        def choose(decision: Decision) -> Any:
            if decision.path not in decisions:
                raise SpecError(decision.field, "would be a decision that the search never made")
            return decisions[decision.path]

        return self._final_space.resolve(choose)

    def size_of(self, candidate: Candidate) -> Metrics:
        """Raises SpecError if the config cannot be trained."""
        size = self._size(self._spec, candidate)
        try:
            return self._size(self._final, self.final(candidate.decisions)) if self._final else size
        except SpecError as error:
            raise type(error)("spec.retrain", f"with its values, {error}") from None

    def latency_of(self, candidate: Candidate) -> float:
        return self.size_of(candidate)[LATENCY] or 0.0

    def _size(self, spec: Spec, candidate: Candidate) -> Metrics:
        if not (spec.model and spec.data):
            return {}
        training, model = (
            parse_training(candidate.config.get("training")),
            candidate.config["model"],
        )
        if spec.trial.workers > 1 and training.optimizer.name == "LBFGS":
            cause = "LBFGS cannot train with trial.workers above 1"
            raise SpecError("spec.training.optimizer", cause)
        if self._data:
            fit_training(training, self._data)
        if model.get("factory"):
            _check_regularizers(training, None)
        if self._data is None or model.get("factory"):
            check_model(model, kind_of(spec.data), layer_fields=candidate.layer_fields)
            return {}
        graph = graph_for(model, self._data, candidate.layer_fields)
        _check_regularizers(training, graph)
        size: Metrics = {"parameters": graph.parameters, "flops": graph.flops}
        if self._latency and spec is (self._final or self._spec):
            size[LATENCY] = self._latency(graph)
        return size


def misfit_in_size(spec: Spec, size: Metrics) -> str | None:
    """Such as "650 parameters", if that breaks a constraint."""
    for bound in spec.constraints if spec.model else []:
        value = size.get(bound.metric)
        if bound.metric in SIZE_METRICS and value is not None and not bound.is_met(value):
            is_time = bound.metric == LATENCY
            return f"a latency of {value:g} ms" if is_time else f"{value:.0f} {bound.metric}"
    return None


def last_step(spec: Spec, config: dict[str, Any]) -> int | None:
    """Where the trial ends by itself, if that is known."""
    return parse_training(config.get("training")).epochs if spec.model else None


def _check_regularizers(training: Training, graph: Graph | None) -> None:
    for field, value in (
        ("dropPath", training.drop_path),
        ("auxiliaryWeight", training.auxiliary_weight),
    ):
        if value and not (graph and graph.has_cells):
            raise ShapeError(f"spec.training.{field}", "needs a darts or an nb201 layer")


def _check_hardware(spec: Spec, space: Space) -> None:
    if not (hardware := spec.hardware):
        return
    target_settings(hardware)
    if any(candidate.config["model"].get("factory") for candidate in space.cover()):
        cause = "needs a model made of layers, as a factory's network is unknown before training"
        raise SpecError("spec.hardware", cause)
    if hardware.cost_model == "table" and not (hardware.primitives or hardware.table):
        raise SpecError("spec.hardware.costModel", "table needs hardware.primitives above 0")


def _check_shapes(spec: Spec) -> None:
    check_shape(spec)
    check_shape(spec_of(spec, SEARCH))
    try:
        check_shape(spec_of(spec, RETRAIN) if spec.retrain else spec)
    except SpecError as error:
        raise SpecError("spec.retrain", f"with its values, {error}") from None


def _check_program_is_told(space: Space) -> None:
    for decision in space.declared:
        if decision.field.startswith("spec.training"):
            raise SpecError(
                decision.field,
                "without spec.model this decision never reaches your program, which would "
                "run alike for each value; put it under spec.parameters",
            )


def _check_networks(spec: Spec, space: Space, data: DatasetInfo | None) -> None:
    """Some draws may be impossible, and are skipped. If none of these is possible, say why."""
    misfit, possible, sizer = None, False, Sizer(spec, data)
    for candidate in space.cover():
        try:
            sizer.size_of(candidate)
            possible = True
        except ShapeError as error:
            misfit = misfit or error
    if misfit and not possible:
        raise misfit


def _check_metric_names(spec: Spec, data: DatasetInfo | None) -> None:
    is_text = bool(spec.data and spec.data.tokens)
    tasks = [data.task] if data else [t for t in TRAINER_METRICS if (t == "language") == is_text]
    known = {*SIZE_METRICS, *(name for task in tasks for name in TRAINER_METRICS[task])}
    groups: dict[str, Sequence[Objective | Bound]] = {
        "objectives": spec.objectives,
        "constraints": spec.constraints,
        "trial.stopWhen": spec.trial.stop_when,
    }
    for field, items in groups.items():
        for index, item in enumerate(items):
            if item.metric == LATENCY and not spec.hardware:
                cause = "needs a device to be timed on, such as `hardware: {target: onnxruntime}`"
                raise SpecError(f"spec.{field}[{index}].metric", f"{LATENCY} {cause}")
            if item.metric not in known:
                cause = f'the built-in trainer does not report "{item.metric}"'
                cause += " for a regression" if tasks == ["regression"] else ""
                hint = did_you_mean(item.metric, sorted(known))
                if item.metric.startswith("test_"):
                    hint = "; the test set never steers the search, so use a val_ metric"
                raise SpecError(f"spec.{field}[{index}].metric", cause + hint)
