"""A run's stages, each with the spec that it runs by: the supernet, the search, and retraining."""

from typing import Any, TypeVar

from nasop.api.base import Model
from nasop.api.one_shot import one_shot_settings
from nasop.api.spec import Budget, Scheduler, Search, Spec

M = TypeVar("M", bound=Model)

SUPERNET, SEARCH, RETRAIN = STAGES = "supernet", "search", "retrain"
ONE_SHOT_TRIALS = 100


def first_stage(manifest: Spec) -> str:
    settings = one_shot_settings(manifest.search)
    return SUPERNET if settings and not settings.frozen else SEARCH


def spec_of(manifest: Spec, stage: str) -> Spec:
    if stage == RETRAIN:
        return _retraining(manifest)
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
            resources=_changed(trial.resources, gpu=min(trial.resources.gpu, 1)),
        ),
    )


def _retraining(manifest: Spec) -> Spec:
    retrain, trial, search = manifest.retrain, manifest.trial, manifest.search
    assert retrain
    is_shaped_alike = retrain.resources is None and retrain.workers is None
    return _changed(
        manifest,
        objectives=[_changed(objective, target=None) for objective in manifest.objectives],
        parameters=manifest.parameters | retrain.parameters,
        training=(manifest.training or {}) | retrain.training or manifest.training,
        search=Search(algorithm="random", seed=search.seed, repeats=search.repeats),
        scheduler=Scheduler(),
        budget=_changed(
            Budget(),
            parallel=retrain.budget.parallel or manifest.budget.parallel,
            duration=retrain.budget.duration,
            gpu_hours=retrain.budget.gpu_hours,
        ),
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
