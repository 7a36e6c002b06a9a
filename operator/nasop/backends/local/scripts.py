"""Tells one version of a trial's local code from another."""

import ast
import hashlib
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from pathlib import Path

from nasop.api.trial import TrialSpec

_SUFFIXES = (".py", ".ipynb", ".sh", ".bash", ".r", ".jl", ".js", ".lua", ".pl", ".rb")
_MAX_FILES = 200


def version_of(settings: TrialSpec) -> str:
    """Of the scripts that its command names, and of the modules beside them that they import."""
    found = [path for path in _named(settings) if _stamp(path)]
    digest = hashlib.sha256()
    for path in found:  # which grows
        with suppress(OSError):
            content, imports = _read(path.absolute(), _stamp(path))
            digest.update(content)
            roots = dict.fromkeys([path.parent, found[0].parent, Path()])
            files = (file for name in imports for root in roots for file in _files(root, name))
            found += [f for f in dict.fromkeys(files) if f not in found][: _MAX_FILES - len(found)]
    return f"{found[0].name}@{digest.hexdigest()[:12]}" if found else ""


def _named(settings: TrialSpec) -> Iterator[Path]:
    texts = [*settings.command, *settings.args]
    words = [word.strip("'\";") for text in texts for word in text.split()]  # as after `sh -c`
    yield from (
        Path(word) for word in dict.fromkeys([*texts, *words]) if word.lower().endswith(_SUFFIXES)
    )
    modules = [module for option, module in pairwise(words) if option == "-m"]
    for module in *modules, *([settings.function.partition(":")[0]] if settings.function else []):
        yield from _files(Path(), module)
        yield from _files(Path(), f"{module}.__main__")


def _files(root: Path, module: str) -> list[Path]:
    path = root.joinpath(*module.split("."))
    return [file for file in (Path(f"{path}.py"), path / "__init__.py") if _stamp(file)]


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(OSError, ValueError):
        return (stat := path.stat()).st_mtime_ns, stat.st_size
    return None


@lru_cache(2 * _MAX_FILES)
def _read(path: Path, _stamp: object) -> tuple[bytes, list[str]]:
    """Its digest, and the modules that it may import."""
    source, imports = path.read_bytes(), []
    with suppress(SyntaxError, ValueError, RecursionError):
        for node in ast.walk(ast.parse(source)) if path.suffix == ".py" else []:
            if isinstance(node, ast.Import):
                imports += [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                module = node.module or ""
                imports += [module, *(f"{module}.{alias.name}" for alias in node.names)]
    return hashlib.sha256(source).digest(), list(filter(None, imports))
