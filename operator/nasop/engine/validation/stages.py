"""A run's stages, each with its own spec: the supernet, the search, confirm and retrain."""

from typing import Any, TypeVar

from nasop.api.base import Model
from nasop.api.one_shot import one_shot_settings
from nasop.api.spec import Budget, Confirm, Scheduler, Search, Spec, StageBudget

M = TypeVar("M", bound=Model)

SUPERNET, SEARCH, CONFIRM, RETRAIN = STAGES = "supernet", "search", "confirm", "retrain"
ONE_SHOT_TRIALS = 100


def first_stage(manifest: Spec) -> str:
    settings = one_shot_settings(manifest.search)
    return SUPERNET if settings and not settings.frozen else SEARCH


def spec_of(manifest: Spec, stage: str) -> Spec:
    if stage == RETRAIN:
        return _retraining(manifest)
    if stage == CONFIRM:
        return _confirming(manifest)
    if stage == SUPERNET:
        return _supernet(manifest)
    return _scoring(manifest) if one_shot_settings(manifest.search) else manifest


def final_spec(manifest: Spec) -> Spec:
    """That of the networks which are deployed, and for which constraints on size hold."""
    return _retraining(manifest) if manifest.retrain else manifest


def _supernet(manifest: Spec) -> Spec:
    return _changed(
        manifest,
        objectives=[_changed(o, target=None, use="last") for o in manifest.objectives],
        constraints=[],
        budget=_changed(manifest.budget, trials=1, parallel=1),
        trial=_changed(manifest.trial, stop_when=[], pack=None),
    )


def _scoring(manifest: Spec) -> Spec:
    """A trial takes moments, so it gets one process, and its own pod only if that is asked for."""
    trial, finalists = manifest.trial, manifest.retrain.top if manifest.retrain else 1
    trials = finalists if manifest.search.algorithm == "darts" else ONE_SHOT_TRIALS
    return _changed(
        manifest,
        budget=_changed(manifest.budget, trials=manifest.budget.trials or trials),
        trial=_changed(
            trial,
            workers=1,
            reuse=trial.reuse is not False,
            resources=_changed(trial.resources, gpu=min(trial.resources.gpus, 1)),
        ),
    )


def _confirming(manifest: Spec) -> Spec:
    """Trials run as the search's did, but to their ends."""
    confirm = manifest.confirm or Confirm()  # an edit may have removed it
    return _changed(
        _after_search(manifest, confirm.budget, confirm.seeds),
        scheduler=_changed(Scheduler(), max_steps=manifest.scheduler.max_steps),
    )


def _after_search(manifest: Spec, budget: StageBudget, repeats: int) -> Spec:
    return _changed(
        manifest,
        objectives=[_changed(objective, target=None) for objective in manifest.objectives],
        search=Search(algorithm="random", seed=manifest.search.seed, repeats=repeats),
        scheduler=Scheduler(),
        budget=_changed(
            Budget(),
            parallel=budget.parallel or manifest.budget.parallel,
            duration=budget.duration,
            gpu_hours=budget.gpu_hours,
        ),
        forbid=None,
        confirm=None,
    )


def _retraining(manifest: Spec) -> Spec:
    retrain, trial = manifest.retrain, manifest.trial
    assert retrain
    is_shaped_alike = retrain.resources is None and retrain.workers is None
    return _changed(
        _after_search(manifest, retrain.budget, manifest.search.repeats),
        parameters=manifest.parameters | retrain.parameters,
        training=(manifest.training or {}) | retrain.training or manifest.training,
        trial=_changed(
            trial,
            stop_when=[],
            timeout=retrain.timeout,
            resources=retrain.resources or trial.resources,
            workers=retrain.workers or trial.workers,
            **({} if is_shaped_alike else {"pack": None, "reuse": None}),
        ),
        load=None,
        retrain=None,
    )


def _changed(model: M, **fields: Any) -> M:
    return model.model_copy(update=fields)
