"""A trained model as files to deploy."""

from typing import TYPE_CHECKING

from nasop_trial.lazy import lazy_exports

if TYPE_CHECKING:
    from nasop_trial.export.bundle import export
    from nasop_trial.export.checks import ExportFailed
    from nasop_trial.export.encoder import export_encoder
    from nasop_trial.export.onnx_file import write_onnx
    from nasop_trial.export.pruning import deployable
    from nasop_trial.export.runtime import PROVIDERS, open_session
else:  # ONNX and ONNX Runtime are optional
    __getattr__ = lazy_exports(
        __name__,
        {
            "bundle": ["export"],
            "checks": ["ExportFailed"],
            "encoder": ["export_encoder"],
            "onnx_file": ["write_onnx"],
            "pruning": ["deployable"],
            "runtime": ["PROVIDERS", "open_session"],
        },
    )

__all__ = [
    "PROVIDERS",
    "ExportFailed",
    "deployable",
    "export",
    "export_encoder",
    "open_session",
    "write_onnx",
]
