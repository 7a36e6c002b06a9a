"""The trainer with a model that only a worker can build: a factory's, or a pretrained one."""

from typing import Any

from nasop.api.errors import SpecError
from nasop.api.hardware import Hardware
from nasop.api.one_shot import ONE_SHOT
from nasop.api.spec import Retrain, Spec
from nasop.engine.runtime.trainer import TrainerRuntime
from nasop.network import ModuleInfo
from nasop.protocol import Start
from nasop.space import Space
from nasop.space.choices import module_name, with_choices
from nasop.space.syntax import DECISIONS, sole_key
from nasop.store import layout

# The trainer's usual defaults would undo what a pretrained model has learnt.
OPTIMIZER = {"name": "AdamW", "lr": 1e-4}
FINE_TUNING = {
    "epochs": 3,
    "batchSize": 32,
    "optimizer": OPTIMIZER,
    "schedule": "linear",
    "clipNorm": 1,
}
FINALISTS = 3


class ModuleRuntime(TrainerRuntime):
    _FIELD = "spec.model.factory"

    @property
    def module_name(self) -> str | None:
        return module_name(self.spec.model)

    def completed(self, module: ModuleInfo | None) -> Spec:
        return with_choices(self.spec, module.points) if module else self.spec

    def check_module(self, module: ModuleInfo) -> None:
        spec, name = self.spec, self.spec.search.algorithm
        if module.problem and (module.points or name in ONE_SHOT or spec.hardware):
            raise SpecError(self._FIELD, module.problem)
        if name in ONE_SHOT and not module.points:
            raise SpecError(self._FIELD, f"{name} needs a module with choices, from nasop_trial.nn")
        if spec.hardware and not module.amounts:
            cause = "the trial image is too old to work out a module's latency"
            raise SpecError(self._FIELD, cause)

    def _check_hardware(self, hardware: Hardware, space: Space) -> None:
        if hardware.cost_model == "table":
            raise SpecError("spec.hardware.costModel", "table needs a model made of layers")


class PretrainedRuntime(ModuleRuntime):
    _FIELD = "spec.model.pretrained"
    first_weights = Start(checkpoint=layout.PRETRAINED)

    def completed(self, module: ModuleInfo | None) -> Spec:
        spec = super().completed(module)
        encoder = {"encoder": module.encoder} if module else {}
        changes: dict[str, object] = {
            "model": (spec.model or {}) | encoder,
            "training": FINE_TUNING | _with_optimizer(spec.training or {}),
        }
        if spec.search.algorithm == "elastic" and not spec.search.settings.get("frozen"):
            retrain = spec.retrain or Retrain(top=FINALISTS)
            training = {"epochs": FINE_TUNING["epochs"]} | _with_optimizer(retrain.training)
            changes["retrain"] = retrain.model_copy(update={"training": training})
        return spec.model_copy(update=changes)

    def check_as_written(self) -> None:
        model, search, data = self.spec.model or {}, self.spec.search, self.spec.data
        if not isinstance(model["pretrained"], str):
            raise SpecError(self._FIELD, "must name one model, and cannot be a decision")
        if not (data and data.text):
            raise SpecError("spec.data.text", "is required with model.pretrained: name the column")
        if search.algorithm in ONE_SHOT.keys() - {"elastic"}:
            cause = "the supernet of a pretrained model is elastic"
            raise SpecError("spec.search.algorithm", cause)
        if search.settings.get("inherit"):
            raise SpecError("spec.search.settings.inherit", "trials start from model.pretrained")

    def check_module(self, module: ModuleInfo) -> None:
        if module.problem:
            raise SpecError(self._FIELD, module.problem)
        super().check_module(module)


def _with_optimizer(training: dict[str, Any]) -> dict[str, Any]:
    """One that is only partly given gets the rest of ours."""
    given = training.get("optimizer")
    given = {"name": given} if isinstance(given, str) else given
    if not isinstance(given, dict) or sole_key(given) in DECISIONS:
        return training
    return training | {"optimizer": OPTIMIZER | given}
