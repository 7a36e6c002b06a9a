"""Which modules a trial on a cluster can import, and under which names they hold a value."""

import ast
import importlib.util
import inspect
import sys
import sysconfig
from collections.abc import Collection, Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from nasop.client.function_source.syntax import assigned_by
from nasop.store.code import Code

_OURS = ("nasop", "nasop_sdk", "nasop_trial")  # which may be run from a checkout
_PACKAGE_FOLDERS = {"site-packages", "dist-packages"}


class Origins:
    def __init__(self, code: Code | None = None, files: Collection[str] = ()) -> None:
        """`files` are the names in `trial.files`."""
        self._code, self._files = code, files

    def is_importable(self, module: str) -> bool:
        """One that is not on this machine counts, as it may be among the requirements."""
        is_unknown = module not in sys.modules and _spec_of(module) is None
        return is_unknown or self._goes_along(module) or is_installed(module)

    def find(self, value: Any, name: str) -> tuple[str, str] | None:
        """A module that holds it, and its name there. `name` is what the user calls it."""
        names = [getattr(value, field, None) for field in ("__qualname__", "__name__")]
        for module in self._likely_homes(value):
            for each in (*names, name):
                if isinstance(each, str) and _get(module, each) is value:
                    return module, each
        for module in filter(self._goes_along, sorted(sys.modules)):
            for each, held in sorted(vars(sys.modules[module]).items()):
                if held is value:
                    return module, each
        return None

    def _likely_homes(self, value: Any) -> Iterator[str]:
        """Packages come before their private modules, which move from version to version."""
        for holder in value, type(value), type(getattr(value, "__self__", None)):
            module = getattr(holder, "__module__", None)
            if isinstance(module, str) and self.is_importable(module):
                parts = module.split(".")
                yield from (".".join(parts[:count]) for count in range(1, len(parts) + 1))

    def _goes_along(self, module: str) -> bool:
        if f"{module}.py" in self._files:
            return True
        if self._code is None or module == "__main__":
            return False
        stem = module.replace(".", "/")
        if not any(name.startswith((f"{stem}.", f"{stem}/")) for name in self._code.names):
            return False
        spec = _spec_of(module)
        return spec is None or any(p.is_relative_to(self._code.folder) for p in _paths_of(spec))


def is_installed(module: str | None) -> bool:
    """Whether it is of Python or of a package, and not the user's own."""
    if not module or module == "__main__":
        return False
    if module.partition(".")[0] in _OURS:
        return True
    if (spec := _spec_of(module)) is None:  # such as one that a library makes as it runs
        return is_installed(module.rpartition(".")[0])
    return all(map(_is_in_installation, _paths_of(spec)))


def is_from_package(value: Any) -> bool:
    """A wrapper takes on the `__module__` of what it wraps, but not its globals."""
    if isinstance(value, FunctionType):
        return is_installed(value.__globals__.get("__name__"))
    if isinstance(value, ModuleType):
        return is_installed(value.__name__)
    return is_installed((value if isinstance(value, type) else type(value)).__module__)


def was_set_since_import(module: ModuleType, name: str) -> bool:
    """As far as can be told: the user's module sets it once, to another literal."""
    with suppress(OSError, TypeError, ValueError, SyntaxError, AttributeError):
        tree = ast.parse("" if is_installed(module.__name__) else inspect.getsource(module))
        names = (node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id == name)
        if sum(isinstance(node.ctx, ast.Store) for node in names) == 1:
            for statement in tree.body:
                if assigned_by(statement) == name:
                    written, now = ast.literal_eval(vars(statement)["value"]), getattr(module, name)
                    return not isinstance(written, list | dict | set) and written != now
    return False


def _spec_of(module: str) -> ModuleSpec | None:
    """Without importing anything. For a module that is not loaded, that of its package."""
    if module in sys.modules:
        return getattr(sys.modules[module], "__spec__", None)
    package = module.partition(".")[0]
    return _spec_of(package) if package != module else importlib.util.find_spec(module)


def _paths_of(spec: ModuleSpec) -> list[Path]:
    paths = [spec.origin] if spec.has_location else spec.submodule_search_locations or []
    return [Path(path).resolve() for path in paths if path]


def _is_in_installation(path: Path) -> bool:
    standard = Path(sysconfig.get_path("stdlib")).resolve()
    return bool(_PACKAGE_FOLDERS & set(path.parts)) or path.is_relative_to(standard)


def _get(module: str, qualified_name: str) -> Any:
    found: Any = sys.modules.get(module)
    for part in qualified_name.split("."):
        found = getattr(found, part, None)
    return found
