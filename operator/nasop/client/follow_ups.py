"""Experiments that follow from another: to profile its space, score architectures, or train one.

Each is named after its content, or its run is, so asking for the same again continues it.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

from nasop.api.base import GROUP, KIND, VERSION
from nasop.api.errors import SpecError
from nasop.api.experiment import MAX_NAME, Experiment
from nasop.api.goals import LATENCY, Objective
from nasop.api.hardware import Hardware
from nasop.api.load import parse_experiment
from nasop.api.spec import Spec
from nasop.engine.state import NotFound
from nasop.engine.suggest import supernet_of
from nasop.engine.validation import RETRAIN, SUPERNET, Sizer, check_spec, final_spec, spec_of
from nasop.results import StoredRun
from nasop.space import Candidate
from nasop.space.decision import for_manifest
from nasop.space.values import canonical


def scoring(run: StoredRun, candidates: Sequence[Candidate]) -> Experiment:
    """With the weights of the run's supernet. Raises NotFound or SpecError."""
    if not (supernet := supernet_of(run.state)):
        raise NotFound(f"{run.name} has no supernet with a checkpoint to score architectures with")
    search, points = run.state.manifest.search, {c.key: c.decisions for c in candidates}
    spec = _fixed_points_spec(run.state.manifest, list(points.values()))
    spec["search"] |= {
        "algorithm": search.algorithm,
        "settings": search.settings | {"frozen": True},
    }
    return _experiment(run, "eval", spec | {"load": _origin(run)}, supernet.checkpoint)


def training(
    run: StoredRun,
    decisions: dict[str, Any],
    *,
    epochs: int | None = None,
    trial: int | None = None,
    parts: Sequence[str] = (),
    space: Spec | None = None,
) -> Experiment:
    """By the recipe of `spec.retrain` if there is one, and from these `parts` of the `trial`.

    The decisions are of the manifest `space`, or else of today's.
    """
    manifest = recipe = space or run.state.manifest
    if not manifest.model and (epochs or parts):
        cause = "--epochs, --weights and --resume need the built-in trainer"
        raise SpecError("", f"{run.name} runs a program of your own, and {cause}")
    resumes = trial is not None and "trainer" in parts and run.trial(trial).stage != RETRAIN
    if manifest.retrain and not resumes:
        recipe = spec_of(manifest, RETRAIN)
        decisions = Sizer(manifest, run.state.data).final(decisions).decisions
    spec = _fixed_points_spec(recipe, [decisions])
    if recipe is not manifest:
        spec["budget"] = recipe.budget.to_json() | spec["budget"]
    if epochs:
        spec["training"] = spec.get("training", {}) | {"epochs": epochs}
    if parts:
        spec["load"] = _origin(run) | {"trial": trial, "parts": list(parts)}
    elif manifest.search.algorithm == "elastic" and (supernet := supernet_of(run.state)):
        name, version = supernet.run.split("/")[1:] if supernet.run else _origin(run).values()
        number = next((own.number for own in run.state.trials_in(SUPERNET)), 0)
        spec["load"] = {"name": name, "run": version, "trial": number, "parts": ["weights"]}
    return _experiment(run, "train", spec)


def profiling(search: Experiment, node: str | None, run: str | None) -> Experiment:
    """Of the networks that the search would deploy. `node` is a name, or KEY=VALUE."""
    if not search.spec.model:
        raise SpecError("spec.model", "is required, as a program of your own cannot be profiled")
    final, hardware = final_spec(search.spec), search.spec.hardware or Hardware()
    name = hardware.table.name if hardware.table else _suffixed(search.metadata.name, "-profile")
    kept = "objectives", "constraints", "parameters", "model", "data", "training"
    spec = {key: value for key, value in final.to_json().items() if key in kept}
    spec["hardware"] = hardware.to_json() | {"profileOnly": True, "table": None, "finalists": 0}
    spec["trial"] = search.spec.trial.to_json()
    if node:
        label, _, value = node.rpartition("=")
        spec["hardware"]["nodeSelector"] = {label or "kubernetes.io/hostname": value}
    run = run or (hardware.table and hardware.table.run) or _digest(canonical(spec))
    return _checked(name, spec | {"storage": search.spec.storage.to_json(), "run": run})


def _fixed_points_spec(spec: Spec, points: list[dict[str, Any]]) -> dict[str, Any]:
    """It runs these points to their ends, and does nothing else."""
    kept = "parameters", "model", "data", "training", "trial"
    # It has no latency table, and no need of one.
    objectives = [o for o in spec.objectives if not (spec.hardware and o.metric == LATENCY)]
    objectives = objectives or [Objective(metric="val_loss", direction="minimize")]
    return {name: value for name, value in spec.to_json().items() if name in kept} | {
        "objectives": [objective.to_json() | {"target": None} for objective in objectives],
        "search": {
            "algorithm": "random",
            "seed": spec.search.seed,
            "initial": [*map(for_manifest, points)],
        },
        "budget": {"trials": len(points), "parallel": min(spec.budget.parallel, len(points))},
        "checkpoints": {"interval": spec.checkpoints.interval},
    }


def _origin(run: StoredRun) -> dict[str, Any]:
    return {"name": run.name, "run": run.state.manifest.run}


def _experiment(run: StoredRun, verb: str, spec: dict[str, Any], salt: str = "") -> Experiment:
    return _checked(_suffixed(run.name, f"-{verb}-{_digest(canonical(spec) + salt)}"), spec)


def _suffixed(name: str, suffix: str) -> str:
    return name[: MAX_NAME - len(suffix)].rstrip("-.") + suffix


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:6]


def _checked(name: str, spec: dict[str, Any]) -> Experiment:
    head = {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND, "metadata": {"name": name}}
    experiment = parse_experiment(head | {"spec": spec})
    check_spec(experiment.spec)
    return experiment
