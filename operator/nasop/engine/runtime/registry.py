"""Which runtime a spec asks for."""

from nasop.api.spec import Spec
from nasop.engine.runtime.base import Runtime
from nasop.engine.runtime.program import ProgramRuntime
from nasop.engine.runtime.trainer import TrainerRuntime


def runtime_of(spec: Spec) -> Runtime:
    return TrainerRuntime(spec) if spec.model else ProgramRuntime(spec)
