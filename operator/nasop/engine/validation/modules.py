"""A manifest whose model is a module, completed by what a worker has found in that."""

from typing import Any

from nasop.api.errors import SpecError
from nasop.api.one_shot import ONE_SHOT
from nasop.api.spec import Retrain, Spec
from nasop.network import ModuleInfo
from nasop.space.choices import with_choices
from nasop.space.syntax import DECISIONS, sole_key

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


def is_pretrained(spec: Spec) -> bool:
    return bool(spec.model and spec.model.get("pretrained"))


def completed(written: Spec, module: ModuleInfo | None) -> Spec:
    spec = with_choices(written, module.points) if module else written
    if not is_pretrained(spec):
        return spec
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


def _with_optimizer(training: dict[str, Any]) -> dict[str, Any]:
    """One that is only partly given gets the rest of ours."""
    given = training.get("optimizer")
    given = {"name": given} if isinstance(given, str) else given
    if not isinstance(given, dict) or sole_key(given) in DECISIONS:
        return training
    return training | {"optimizer": OPTIMIZER | given}


def check_pretrained(spec: Spec) -> None:
    """Raises SpecError."""
    search, data = spec.search, spec.data
    if not is_pretrained(spec):
        if search.algorithm == "elastic":
            raise SpecError("spec.search.algorithm", "elastic needs spec.model.pretrained")
        if data and data.text:
            raise SpecError("spec.data.text", "needs spec.model.pretrained")
        return
    assert spec.model
    if not isinstance(spec.model["pretrained"], str):
        raise SpecError("spec.model.pretrained", "must name one model, and cannot be a decision")
    if not (data and data.text):
        raise SpecError("spec.data.text", "is required with model.pretrained: name the column")
    if search.algorithm in ONE_SHOT.keys() - {"elastic"}:
        raise SpecError("spec.search.algorithm", "the supernet of a pretrained model is elastic")
    if search.settings.get("inherit"):
        raise SpecError("spec.search.settings.inherit", "trials start from model.pretrained")


def check_module(spec: Spec, module: ModuleInfo) -> None:
    """Whether the run can do with what was found. Raises SpecError."""
    field = "spec.model.pretrained" if is_pretrained(spec) else "spec.model.factory"
    name, is_one_shot = spec.search.algorithm, spec.search.algorithm in ONE_SHOT
    if module.problem and (module.points or is_one_shot or spec.hardware or is_pretrained(spec)):
        raise SpecError(field, module.problem)
    if is_one_shot and not module.points:
        raise SpecError(field, f"{name} needs a module with choices, from nasop_trial.nn")
    if spec.hardware and not module.amounts:
        raise SpecError(field, "the trial image is too old to work out a module's latency")
