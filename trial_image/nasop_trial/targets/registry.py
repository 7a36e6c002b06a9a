"""The target that a spec names. Ours are imported on demand, as some need ONNX."""

import inspect
import pkgutil

from nasop.api.hardware import Hardware, target_settings
from nasop_trial.errors import Invalid
from nasop_trial.targets.base import Target
from nasop_trial.user_code import import_named

_OURS = {
    "onnxruntime": "nasop_trial.targets.onnx_runtime:OnnxRuntime",
    "torch": "nasop_trial.targets.pytorch:PyTorch",
    "command": "nasop_trial.targets.commands:Commands",
}


def make_target(hardware: Hardware) -> Target:
    name, field = hardware.target, "spec.hardware.target"
    kind = pkgutil.resolve_name(_OURS[name]) if name in _OURS else import_named(name, field)
    if not (isinstance(kind, type) and issubclass(kind, Target)):
        raise Invalid(f"{field}: {name} is not a subclass of nasop_trial.Target")
    settings = target_settings(hardware)
    try:
        inspect.signature(kind).bind(**settings)
    except TypeError as error:
        raise Invalid(f"spec.hardware.settings do not suit {name}: {error}") from None
    return kind(**settings)
