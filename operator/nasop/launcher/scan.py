"""Reads a script and the user's modules for the libraries that they import, in their order.

It follows only what is sure to run. It stops where something may change the environment, the import
path or a generator in a way that only running it would show. The rest is learnt from a trial.
"""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from importlib.util import resolve_name
from pathlib import Path
from typing import NamedTuple, Union

from . import libraries, origins, statements
from .commands import Script
from .origins import Kind
from .statements import Variable

_DEFINITIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef


class Import(NamedTuple):
    module: str
    names: tuple[str, ...] = ()  # as in `from module import names`
    is_linked: bool = False
    is_late: bool = False  # the script would make it after seeding, perhaps


Step = Union[Import, Variable]


class _Stop(Exception):
    pass


class _Source(NamedTuple):
    package: str
    is_main: bool = False
    is_linked: bool = False


class Scan:
    def __init__(self, own_folders: set[Path], avoided: Collection[str]) -> None:
        self._own_folders, self._avoided = own_folders, avoided
        self._seen: set[Path] = set()
        self._definitions: dict[str, list[ast.AST]] = {}
        self._trees: list[ast.Module] = []  # the user's own

    def steps(self, script: Script) -> Iterator[Step]:
        with suppress(_Stop):
            yield from self._main(script)
        nodes = [node for tree in self._trees for node in ast.walk(tree)]
        if not any(map(_may_change_variables, nodes)):
            names = {statements.name_of(node) for node in nodes}
            late = (name for name in libraries.late_imports(names) if name not in self._avoided)
            yield from (Import(name, is_late=True) for name in late)

    def _main(self, script: Script) -> Iterator[Step]:
        if not script.is_module:
            yield from self._file(Path(script.name), _Source("", is_main=True))
            return
        name = f"{script.name}.__main__"
        if not origins.source_of(name):
            name = script.name
        if package := name.rpartition(".")[0]:
            yield from self._import(package, (), _Source(""))
        yield from self._file(origins.source_of(name), _Source(package, is_main=True))

    def _file(self, path: Path | None, source: _Source) -> Iterator[Step]:
        if not path or path in self._seen:
            return
        self._seen.add(path)
        try:
            tree = ast.parse(path.read_bytes())
        except (OSError, SyntaxError, ValueError):
            raise _Stop from None
        if not source.is_linked:
            self._trees.append(tree)
        yield from self._block(tree.body, source)

    def _block(self, block: Iterable[ast.stmt], source: _Source) -> Iterator[Step]:
        for node in block:
            if isinstance(node, (ast.Import, ast.ImportFrom)) and not statements.disturbs(node):
                for module, names in _imports_of(node, source):
                    if self._kind_of(module) is Kind.MISSING:
                        return  # as the ImportError would leave the block
                    yield from self._import(module, names, source)
            elif isinstance(node, _DEFINITIONS):
                self._definitions.setdefault(node.name, []).append(node)
            elif isinstance(node, ast.Try):
                yield from self._block(node.body, source)
                self._pass_over([*node.handlers, *node.orelse, *node.finalbody], source)
            elif (branch := _branch(node, source)) is not None:
                yield from self._block(branch, source)
            elif (variable := statements.constant_variable(node)) and not source.is_linked:
                yield variable
            else:
                self._pass_over([node], source)

    def _import(self, module: str, names: tuple[str, ...], source: _Source) -> Iterator[Step]:
        kind = self._kind_of(module)
        if kind is Kind.INSTALLED:
            if module in self._avoided:
                raise _Stop
            yield Import(module, names)
        elif kind is Kind.LINKED and not source.is_linked:
            # Its libraries come first, so that what it does to them can be seen.
            with suppress(_Stop):
                yield from self._sources(module, names, is_linked=True)
            yield Import(module, names, is_linked=True)
        else:
            yield from self._sources(module, names, source.is_linked)

    def _sources(self, module: str, names: tuple[str, ...], is_linked: bool) -> Iterator[Step]:
        parts = module.split(".")
        parents = [".".join(parts[: count + 1]) for count in range(len(parts))]
        for name in [*parents, *(f"{module}.{name}" for name in names)]:
            path = origins.source_of(name)
            package = name if path and path.stem == "__init__" else name.rpartition(".")[0]
            yield from self._file(path, _Source(package, is_linked=is_linked))

    def _pass_over(self, nodes: list[ast.AST], source: _Source) -> None:
        """Stops if they disturb later imports, or if any of the user's code that they name may."""
        definitions = dict(self._definitions)
        while nodes:
            for node in ast.walk(nodes.pop()):
                kinds = {self._kind_of(module) for module, _ in _imports_of(node, source)}
                if statements.disturbs(node) or kinds & {Kind.OWN, Kind.LINKED}:
                    raise _Stop
                nodes += definitions.pop(statements.name_of(node), [])

    def _kind_of(self, module: str) -> Kind:
        kind = origins.kind_of(module, self._own_folders)
        tops = {name.partition(".")[0] for name in self._avoided}
        return Kind.OWN if kind is Kind.LINKED and module.partition(".")[0] in tops else kind


def _imports_of(node: ast.AST, source: _Source) -> Iterator[tuple[str, tuple[str, ...]]]:
    if isinstance(node, ast.Import):
        yield from ((alias.name, ()) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        with suppress(ImportError):
            module = resolve_name("." * node.level + (node.module or ""), source.package)
            yield module, tuple(alias.name for alias in node.names)


def _branch(node: ast.stmt, source: _Source) -> list[ast.stmt] | None:
    return statements.branch_taken(node, source.is_main) if isinstance(node, ast.If) else None


def _may_change_variables(node: ast.AST) -> bool:
    """Of those that a late import reads."""
    return isinstance(node, ast.Constant) and str(node.value).startswith(("TORCH", "PYTORCH"))
