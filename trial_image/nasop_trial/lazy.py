"""A package's interface whose modules are imported on first use."""

import importlib
from collections.abc import Callable


def lazy_exports(package: str, names_by_module: dict[str, list[str]]) -> Callable[[str], object]:
    """Gives the package's `__getattr__`."""

    def find(name: str) -> object:
        for module, names in names_by_module.items():
            if name in names:
                return getattr(importlib.import_module(f"{package}.{module}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
