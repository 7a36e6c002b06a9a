"""Which runtime a spec asks for."""

from nasop.api.spec import Spec
from nasop.engine.runtime.base import Runtime
from nasop.engine.runtime.function import FunctionRuntime
from nasop.engine.runtime.modules import ModuleRuntime, PretrainedRuntime
from nasop.engine.runtime.program import ProgramRuntime
from nasop.engine.runtime.trainer import TrainerRuntime


def runtime_of(spec: Spec) -> Runtime:
    if spec.model and spec.model.get("pretrained"):
        return PretrainedRuntime(spec)
    if spec.model:
        return ModuleRuntime(spec) if spec.model.get("factory") else TrainerRuntime(spec)
    return FunctionRuntime(spec) if spec.trial.function else ProgramRuntime(spec)
