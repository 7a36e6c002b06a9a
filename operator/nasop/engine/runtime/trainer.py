"""The built-in trainer: `nasop_trial` builds `spec.model`, and trains it on `spec.data`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from nasop.api.datasets import DatasetInfo, check_data, kind_of
from nasop.api.errors import SpecError, did_you_mean
from nasop.api.goals import LATENCY, Bound, Objective
from nasop.api.hardware import Hardware, target_settings
from nasop.api.training import (
    CLASS_METRICS,
    TRAINER_METRICS,
    Training,
    fit_training,
    parse_training,
)
from nasop.engine.runtime.backend import Backend, Launch
from nasop.engine.runtime.base import Runtime, TrialValues
from nasop.engine.runtime.command import cites_trial
from nasop.engine.runtime.shape import shape_of, sharing_field
from nasop.network import Graph, check_model, graph_for
from nasop.network.graph import ShapeError
from nasop.protocol import Cause, StoreAddress
from nasop.space import Candidate, Space
from nasop.space.choices import is_module


class TrainerRuntime(Runtime):
    speaks_protocol = saves_on_demand = saves_weights = needs_data = keeps_checkpoints = True
    contagious = (*Runtime.contagious, Cause.CRASHED, Cause.STALLED)  # they share a process
    size_metrics = ("parameters", "flops", LATENCY)
    default_stall_timeout = 30 * 60.0

    def check(self, space: Space, runnable: bool) -> None:
        for field in "function", "code", "requirements":
            if getattr(self.spec.trial, field):
                cause = "is for your own code, and cannot be given together with spec.model"
                raise SpecError(f"spec.trial.{field}", cause)
        if self.spec.hardware:
            target_settings(self.spec.hardware)
            self._check_hardware(self.spec.hardware, space)

    def _check_hardware(self, hardware: Hardware, space: Space) -> None:
        if any(is_module(candidate.config["model"]) for candidate in space.cover()):
            raise SpecError("spec.hardware", "needs model.factory itself, not within a choice")
        if hardware.cost_model == "table" and not (hardware.primitives or hardware.table):
            raise SpecError("spec.hardware.costModel", "table needs hardware.primitives above 0")

    def check_shape(self) -> None:
        super().check_shape()
        trial, gpu = self.spec.trial, self.spec.trial.resources.gpus
        if (field := sharing_field(trial)) and cites_trial(trial):
            raise SpecError(field, "trials cannot share a worker whose trial.env cites one of them")
        if trial.workers == 1 and gpu > min(shape_of(trial).pack, self.spec.budget.parallel):
            raise SpecError(
                "spec.trial.resources.gpu",
                f"the trainer would leave some of {gpu} GPUs idle; set trial.workers to {gpu} to "
                f"train one trial on them, or trial.pack and budget.parallel to {gpu} or more",
            )

    def check_metrics(self, data: DatasetInfo | None) -> None:
        spec, is_text = self.spec, bool(self.spec.data and self.spec.data.tokens)
        tasks = [t for t in TRAINER_METRICS if (t == "language") == is_text]
        task = data.task if data else spec.data and spec.data.task
        tasks = [task] if task else tasks
        known = {*self.size_metrics, *(name for task in tasks for name in TRAINER_METRICS[task])}
        known.update(CLASS_METRICS if "classification" in tasks else ())
        groups: dict[str, Sequence[Objective | Bound]] = {
            "objectives": spec.objectives,
            "constraints": spec.constraints,
            "trial.stopWhen": spec.trial.stop_when,
        }
        for group, items in groups.items():
            for index, item in enumerate(items):
                field = f"spec.{group}[{index}].metric"
                if item.metric == LATENCY and not spec.hardware:
                    example = "such as `hardware: {target: onnxruntime}`"
                    raise SpecError(field, f"{LATENCY} needs a device to be timed on, {example}")
                if item.metric not in known:
                    cause = f'the built-in trainer does not report "{item.metric}"'
                    cause += " for a regression" if tasks == ["regression"] else ""
                    hint = did_you_mean(item.metric, sorted(known))
                    if item.metric.startswith("test_"):
                        hint = "; the test set never steers the search, so use a val_ metric"
                    raise SpecError(field, cause + hint)
        for index, objective in enumerate(spec.objectives):
            if objective.metric in CLASS_METRICS and objective.direction == "minimize":
                cause = f"must be maximize, as a higher {objective.metric} is better"
                raise SpecError(f"spec.objectives[{index}].direction", cause)

    def known_data(self) -> DatasetInfo | None:
        return check_data(self.spec.data) if self.spec.data else None

    def network_of(self, candidate: Candidate, data: DatasetInfo | None) -> Graph | None:
        assert self.spec.data
        model = candidate.config["model"]
        training = parse_training(candidate.config.get("training"))
        if self.spec.trial.workers > 1 and training.optimizer.name == "LBFGS":
            cause = "LBFGS cannot train with trial.workers above 1"
            raise SpecError("spec.training.optimizer", cause)
        if data:
            fit_training(training, data)
        if is_module(model):
            _check_regularizers(training, None)
        if data is None or is_module(model):
            check_model(model, kind_of(self.spec.data), layer_fields=candidate.layer_fields)
            return None
        graph = graph_for(model, data, candidate.layer_fields)
        _check_regularizers(training, graph)
        return graph

    def last_step(self, config: dict[str, Any]) -> int | None:
        return parse_training(config.get("training")).epochs

    def reuses_workers(self, by_default: bool) -> bool:
        if (trial := self.spec.trial).reuse is not None:
            return trial.reuse
        return by_default and trial.workers == 1 and not cites_trial(trial)

    def launch(
        self, worker: int, trial: TrialValues | None, backend: Backend, store: StoreAddress
    ) -> Launch:
        return replace(super().launch(worker, trial, backend, store), module="nasop_trial")


def _check_regularizers(training: Training, graph: Graph | None) -> None:
    for field, value in (
        ("dropPath", training.drop_path),
        ("auxiliaryWeight", training.auxiliary_weight),
    ):
        if value and not (graph and graph.has_cells):
            raise ShapeError(f"spec.training.{field}", "needs a darts or an nb201 layer")
