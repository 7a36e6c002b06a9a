"""The resources of one trial: by its parameters, and by the memory that it has run out of."""

import math
from itertools import islice
from typing import Any

from nasop.api.errors import SpecError, validate
from nasop.api.resources import Resources
from nasop.api.trial import TrialSpec
from nasop.api.units import amount
from nasop.engine.runtime.references import InactiveError, resolve
from nasop.engine.runtime.shape import shape_of
from nasop.space import Space

_FIELD = "spec.trial.resources"


def resources_of(
    settings: TrialSpec, parameters: dict[str, Any], least_memory: float = 0
) -> Resources:
    """One that cites an inactive value is left unset. Raises SpecError."""
    resources = settings.resources
    if cited := resources.cited:
        values = resources.model_dump(by_alias=True, exclude={"max_memory", *cited})
        for name, text in cited.items():
            try:
                values[name] = resolve(text, {"params": parameters})
            except InactiveError:
                continue
        own = validate(Resources, values, _FIELD)
        if own.cited or ("gpu" in cited and own.gpus % 1):
            raise SpecError(_FIELD, "a parameter must give a quantity, or a whole number of GPUs")
        resources = resources.model_copy(update={name: getattr(own, name) for name in cited})
    if resources.memory and resources.max_memory:
        raised = min(least_memory, amount(resources.max_memory))
        if raised > amount(resources.memory):
            return resources.model_copy(update={"memory": as_quantity(raised)})
    return resources


def check_resources(settings: TrialSpec, space: Space) -> None:
    """Raises SpecError."""
    resources = settings.resources
    if resources.cited and shape_of(settings).pack > 1:
        raise SpecError(_FIELD, "cannot cite parameters, as several trials share each worker")
    if "gpu" in resources.cited and settings.workers > 1:
        raise SpecError(f"{_FIELD}.gpu", "cannot cite a parameter with several trial.workers")
    for example in islice(space.examples(), 200 if resources.cited or resources.max_memory else 0):
        memory, ceiling = resources_of(settings, example.parameters).memory, resources.max_memory
        if memory and ceiling and amount(memory) > amount(ceiling):
            raise SpecError(f"{_FIELD}.maxMemory", f"is below memory, which is {memory}")


def more_memory(resources: Resources) -> float | None:
    """In bytes: what to try after running out of these, if there may be more."""
    if not (resources.memory and resources.max_memory):
        return None
    now, ceiling = amount(resources.memory), amount(resources.max_memory)
    return min(2 * now, ceiling) if now < ceiling else None


def as_quantity(size: float) -> str:
    """Exactly so many bytes."""
    whole = math.ceil(size)
    units = {"Gi": 2**30, "Mi": 2**20, "M": 10**6, "": 1}
    return next(f"{whole // scale}{unit}" for unit, scale in units.items() if not whole % scale)


def without_citations(resources: Resources) -> Resources:
    """For a worker that has no trial."""
    return resources.model_copy(
        update={name: getattr(Resources(), name) for name in resources.cited}
    )
