"""GPUs that a pod template gets without `trial.resources.gpu`, which alone is counted."""

import re
from contextlib import suppress
from typing import Any

from nasop.api.errors import SpecError
from nasop.api.spec import Spec
from nasop.api.trial import TrialSpec
from nasop.engine.runtime import runtime_of

# As in nvidia.com/gpu, nvidia.com/mig-1g.5gb and gpu.intel.com/i915.
_GPU = re.compile(r"gpu\.[^/]+/.+|[^/]+/(gpu|mig-).*")


def uncounted_gpus(pod: dict[str, Any], settings: TrialSpec, counted: str | None = None) -> str:
    """What is wrong, if anything. `counted` is the resource that `resources.gpu` asks for."""
    has_gpus = settings.resources.gpus > 0
    for container in pod.get("containers", []) + pod.get("initContainers", []):
        resources = container.get("resources", {})
        for name, count in resources.get("limits", {}).items():
            # Only the operator knows which resource that is. It is hardly ever a MIG device.
            is_counted = name == counted if counted else "/mig-" not in name
            is_replaced = has_gpus and is_counted and container.get("name") == "trial"
            if (name == counted or _GPU.fullmatch(name)) and str(count) != "0" and not is_replaced:
                return (
                    f"asks for {name}, which is not counted; ask with trial.resources.gpu, which "
                    "takes the resource that the chart's trial.gpuResource names"
                )
        # Beside counted GPUs, a claim is for something else, such as their network.
        if resources.get("claims") and not has_gpus:
            return "claims devices, which are not counted; ask for GPUs with trial.resources.gpu"
    return ""


def check_gpus(spec: Spec) -> None:
    """Raises SpecError."""
    if spec.trial.require_gpu and not runtime_of(spec).speaks_protocol:
        raise SpecError("spec.trial.requireGpu", "is for the built-in trainer, not for a program")
    problem = ""
    with suppress(AttributeError, TypeError):  # a misshapen template is refused with its first Job
        problem = uncounted_gpus(spec.trial.pod_template.get("spec", {}), spec.trial)
    if problem and spec.budget.gpu_hours:
        cause = f"would never be spent, as trial.podTemplate {problem}; or use budget.duration"
        raise SpecError("spec.budget.gpuHours", cause)
