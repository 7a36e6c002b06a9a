"""The trial side: the worker and the built-in PyTorch trainer."""

from typing import TYPE_CHECKING

from nasop_trial.lazy import lazy_exports

if TYPE_CHECKING:
    from nasop_trial.export import write_onnx
    from nasop_trial.model import evaluate, load_model, validation_split
    from nasop_trial.prediction import predict
    from nasop_trial.targets import Target
else:  # these need torch, which takes seconds to import
    __getattr__ = lazy_exports(
        __name__,
        {
            "export": ["write_onnx"],
            "model": ["evaluate", "load_model", "validation_split"],
            "prediction": ["predict"],
            "targets": ["Target"],
        },
    )

__all__ = ["Target", "evaluate", "load_model", "predict", "validation_split", "write_onnx"]


def __dir__() -> list[str]:
    return __all__
