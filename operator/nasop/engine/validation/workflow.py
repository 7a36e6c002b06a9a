"""The checks of what surrounds a search: its supernet, what it starts from, and retraining."""

from nasop.api.errors import SpecError, did_you_mean
from nasop.api.one_shot import Controlled, OneShot, one_shot_settings
from nasop.api.spec import Spec
from nasop.api.training import parse_training
from nasop.engine.runtime import cites_trial, runtime_of
from nasop.engine.validation.stages import RETRAIN, spec_of
from nasop.space import Space
from nasop.space.values import as_number


def check_workflow(spec: Spec, space: Space) -> None:
    """Raises SpecError. The searcher has checked its settings and the space."""
    if settings := one_shot_settings(spec.search):
        _check_one_shot(spec, space, settings)
    elif spec.load and "controller" in (spec.load.parts or []):
        raise SpecError("spec.load.parts", "only a one-shot search has a controller")
    inherits = spec.search.algorithm == "evolution" and spec.search.settings.get("inherit")
    if (inherits or spec.load) and not runtime_of(spec).keeps_checkpoints:
        field = "spec.load" if spec.load else "spec.search.settings.inherit"
        raise SpecError(field, "needs a program that loads what is in ${trial.checkpointDir}")
    _check_members(spec, space)
    if spec.confirm and (inherits or spec.scheduler.algorithm == "pbt"):
        cause = "cannot repeat a trial that went on from another's weights, as here they do"
        raise SpecError("spec.confirm", cause)
    if spec.folds > 1:
        _check_folds(spec, bool(inherits))
    if spec.retrain:
        _check_retrain(spec, space)


def _check_folds(spec: Spec, inherits: bool) -> None:
    if not runtime_of(spec).needs_data:
        cause = "is for the built-in trainer; for your own program's, set trial.metrics.folds"
        raise SpecError("spec.data.folds", cause)
    leak = "the weights that a fold starts from may have been trained on its validation set"
    obstacles = {
        "search.algorithm": one_shot_settings(spec.search) and leak,
        "search.settings.inherit": inherits and leak,
        "load": spec.load and leak,
        "scheduler.algorithm": spec.scheduler.algorithm not in ("none", "plateau")
        and "it would compare trials that are scored on different folds; use none or plateau",
        "confirm": spec.confirm and "set search.repeats to train each fold with several seeds",
    }
    for field, reason in obstacles.items():
        if reason:
            raise SpecError(f"spec.{field}", f"does not go with data.folds: {reason}")


def _check_one_shot(spec: Spec, space: Space, settings: OneShot) -> None:
    name = spec.search.algorithm
    optimizer = parse_training(next(space.cover()).config["training"]).optimizer
    obstacles = {
        "confirm": spec.confirm,
        "search.repeats": spec.search.repeats > 1,
        "scheduler.algorithm": spec.scheduler.algorithm != "none",
        "scheduler.maxSteps": spec.scheduler.max_steps,
        "training.optimizer": optimizer.name == "LBFGS",
        "trial.env": cites_trial(spec.trial) and spec.trial.reuse is not False,
    }
    for field in (field for field, is_in_the_way in obstacles.items() if is_in_the_way):
        cause = f"does not go with {name}, whose trials share a supernet's weights and one worker"
        raise SpecError(f"spec.{field}", cause)
    if settings.frozen:
        needed = {"weights", *["controller"] * isinstance(settings, Controlled)}
        if not (spec.load and needed <= set(spec.load.parts or needed)):
            cause = f"needs spec.load to bring the supernet's {' and '.join(sorted(needed))}"
            raise SpecError("spec.search.settings.frozen", cause)


def _check_members(spec: Spec, space: Space) -> None:
    metric = spec.objectives[0].metric
    for index, member in enumerate(spec.search.members):
        field = f"spec.search.members[{index}]"
        try:
            space.replay(member.decisions)
        except SpecError as error:
            raise SpecError(f"{field}.decisions", str(error)) from None
        if as_number(member.metrics.get(metric)) is None:
            raise SpecError(f"{field}.metrics", f'needs a number for "{metric}"')


def _check_retrain(spec: Spec, space: Space) -> None:
    assert spec.retrain
    for name in sorted(spec.retrain.parameters.keys() - spec.parameters.keys()):
        hint = did_you_mean(name, spec.parameters)
        raise SpecError(f"spec.retrain.parameters.{name}", f"is none of spec.parameters{hint}")
    try:
        final = Space(spec_of(spec, RETRAIN))
    except SpecError as error:
        raise SpecError("spec.retrain", f"with its values, {error}") from None
    for decision in final.declared:
        if decision not in space.declared:
            field = decision.field.replace("spec.", "spec.retrain.", 1)
            raise SpecError(field, "must be a value, as retraining searches nothing")
