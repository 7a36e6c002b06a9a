"""Neural architecture and hyperparameter search, on Kubernetes or a laptop."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nasop.api.errors import SpecError
    from nasop.client.handle import ExperimentFailed
    from nasop.client.loading import load_model, load_trials
    from nasop.client.predicting import predict
    from nasop.client.running import run
    from nasop.client.search import Search
    from nasop.client.submission import attach, submit

__all__ = [
    "ExperimentFailed",
    "Search",
    "SpecError",
    "attach",
    "load_model",
    "load_trials",
    "predict",
    "run",
    "submit",
]

# Imported on first use, so that the command line and the workers start quickly.
_HOMES = {
    "ExperimentFailed": "nasop.client.handle",
    "Search": "nasop.client.search",
    "SpecError": "nasop.api.errors",
    "attach": "nasop.client.submission",
    "load_model": "nasop.client.loading",
    "load_trials": "nasop.client.loading",
    "predict": "nasop.client.predicting",
    "run": "nasop.client.running",
    "submit": "nasop.client.submission",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nasop' has no attribute {name!r}")
    return pkgutil.resolve_name(f"{_HOMES[name]}:{name}")


def __dir__() -> list[str]:
    return __all__
