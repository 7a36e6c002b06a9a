"""Tells the user's own modules from libraries, without importing either."""

from __future__ import annotations

import enum
import os
import sys
from importlib.util import find_spec
from pathlib import Path

_STANDARD_LIBRARY = Path(os.__file__).parent
_SITE_FOLDERS = {"site-packages", "dist-packages"}


class Kind(enum.Enum):
    MISSING = enum.auto()
    OWN = enum.auto()  # found through the script's folder or the working folder
    LINKED = enum.auto()  # on PYTHONPATH, or an editable install
    INSTALLED = enum.auto()


def location_of(name: str) -> Path | None:
    """The file or folder of its top-level module. A module that is built in has none.

    Raises LookupError if there is no such module.
    """
    try:
        spec = find_spec(name.partition(".")[0])
    except (ImportError, ValueError):
        spec = None
    if not spec:
        raise LookupError(name)
    if spec.submodule_search_locations:
        return Path(next(iter(spec.submodule_search_locations)))
    return Path(spec.origin) if spec.has_location and spec.origin else None


def kind_of(name: str, own_folders: set[Path]) -> Kind:
    try:
        location = location_of(name)
    except LookupError:
        return Kind.MISSING
    if not location or name.partition(".")[0] == "nasop_sdk":  # which may lie beside the script
        return Kind.INSTALLED
    if location.parent.resolve() in own_folders:
        return Kind.OWN
    if _SITE_FOLDERS.intersection(location.parts) or _STANDARD_LIBRARY in location.parents:
        return Kind.INSTALLED
    return Kind.LINKED


def source_of(name: str) -> Path | None:
    """The source file of a module, or of a package's `__init__`."""
    try:
        location = location_of(name)
    except LookupError:
        return None
    if not location:
        return None
    path = location.joinpath(*name.split(".")[1:])
    files = path / "__init__.py", path.with_suffix(".py")
    return next((file for file in files if file.is_file()), None)


def shadowed_in(folder: Path) -> str | None:
    """A module of that folder whose name a loaded module has taken."""
    for path in [*folder.glob("*.py"), *(each.parent for each in folder.glob("*/__init__.py"))]:
        if path.stem in sys.modules and path.stem != "__main__":
            return path.stem
    return None
