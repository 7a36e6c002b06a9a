"""Finds the source of a function or a class, in a file or in a notebook's cell."""

import __future__

import ast
import copy
import inspect
import linecache
import sys
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from types import CellType, CodeType, FunctionType
from typing import Any, Generic, TypeVar

from nasop.client.bytecode import code_fingerprint
from nasop.client.function_source.syntax import FUNCTIONS, Function, codes_in, names_bound_in

N = TypeVar("N", bound=ast.AST)

_LAZY_ANNOTATIONS = __future__.annotations.compiler_flag


class NoSource(Exception):
    """The message goes on from "a function whose"."""


@dataclass(frozen=True)
class Definition(Generic[N]):
    node: N  # a copy, to rewrite
    namespace: dict[str, Any]
    cells: dict[str, CellType]
    outer_locals: set[str]  # of the functions around it, of which only the cells are left
    has_lazy_annotations: bool


def find_function(function: FunctionType) -> Definition[Function]:
    source, node = _locate(function.__code__, function.__globals__)
    return source.definition(node, function.__globals__, [function])


def find_class(cls: type) -> Definition[ast.ClassDef]:
    methods = [
        method
        for member in vars(cls).values()
        for method in functions_of(member)
        if method.__code__.co_qualname.startswith(f"{cls.__qualname__}.")
    ]
    for method in methods:
        source, node = _locate(method.__code__, method.__globals__)
        around = (each for each in source.around(node) if isinstance(each, ast.ClassDef))
        if found := next((each for each in around if each.name == cls.__name__), None):
            return source.definition(found, method.__globals__, methods)

    namespace = getattr(sys.modules.get(cls.__module__), "__dict__", {})
    for source in _sources_of(namespace):
        nodes = [node for node in ast.walk(source.tree) if isinstance(node, ast.ClassDef)]
        match [node for node in nodes if source.qualified_name(node) == cls.__qualname__]:
            case [only]:
                return source.definition(only, namespace, [])
            case [_, *_]:
                raise NoSource("source is ambiguous, as two classes have its name")
    raise NoSource("source cannot be found")


def is_source_of(node: Function, function: FunctionType) -> bool:
    return _is_start_of(node, function.__code__)


def functions_of(member: Any) -> list[FunctionType]:
    """Those behind a member of a class, without their decorators."""
    if isinstance(member, property):
        parts = [member.fget, member.fset, member.fdel]
    else:
        parts = [member.func if isinstance(member, cached_property) else member]
    kinds = FunctionType, staticmethod, classmethod
    unwrapped = (inspect.unwrap(part) for part in parts if isinstance(part, kinds))
    return [function for function in unwrapped if isinstance(function, FunctionType)]


class _Source:
    def __init__(self, text: str) -> None:
        self.tree = ast.Module([], [])
        with suppress(SyntaxError), warnings.catch_warnings(action="ignore"):
            self.tree = ast.parse(text)
        self._parents = {
            child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)
        }

    def around(self, node: ast.AST) -> Iterator[ast.AST]:
        """From the inside out."""
        while node in self._parents:
            yield (node := self._parents[node])

    def qualified_name(self, node: ast.ClassDef) -> str:
        name = node.name
        for outer in self.around(node):
            if isinstance(outer, ast.ClassDef):
                name = f"{outer.name}.{name}"
            elif isinstance(outer, ast.FunctionDef | ast.AsyncFunctionDef):
                name = f"{outer.name}.<locals>.{name}"
        return name

    def definition(
        self, node: N, namespace: dict[str, Any], functions: list[FunctionType]
    ) -> Definition[N]:
        cells = {
            name: cell
            for function in functions
            for name, cell in zip(
                function.__code__.co_freevars, function.__closure__ or (), strict=True
            )
        }
        outer = (each for each in self.around(node) if isinstance(each, FUNCTIONS))
        outer_locals = {name for each in outer for name in names_bound_in(each)}
        is_lazy = namespace.get("annotations") is __future__.annotations
        return Definition(copy.deepcopy(node), namespace, cells, outer_locals, is_lazy)

    def node_of(self, code: CodeType) -> Function | None:
        """None unless this text still compiles to that code."""
        nodes = [
            node
            for node in ast.walk(self.tree)
            if isinstance(node, FUNCTIONS) and _is_start_of(node, code)
        ]
        if len(nodes) > 1:
            nodes = _innermost_around(code, nodes)
        return nodes[0] if nodes and self._compiles_to(nodes[0], code) else None

    def _compiles_to(self, node: Function, code: CodeType) -> bool:
        if any("@pytest_ar" in each.co_names for each in codes_in(code)):
            return True  # pytest has rewritten its assertions
        top: Any = [node, *self.around(node)][-2]
        flags = code.co_flags & _LAZY_ANNOTATIONS | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
        # A notebook compiles each statement by itself, which gives other instructions.
        for module in self.tree, ast.Module([top], []):
            with suppress(SyntaxError), warnings.catch_warnings(action="ignore"):
                compiled = compile(module, "", "exec", flags, dont_inherit=True)
                if code_fingerprint(code) in (
                    code_fingerprint(each)
                    for each in codes_in(compiled)
                    if each.co_firstlineno == code.co_firstlineno
                ):
                    return True
        return False


def _locate(code: CodeType, namespace: dict[str, Any]) -> tuple[_Source, Function]:
    for _ in "as cached", "as it is now":
        lines = linecache.getlines(code.co_filename, namespace)
        source = _Source("".join(lines))
        if node := source.node_of(code):
            return source, node
        linecache.checkcache(code.co_filename)
    raise NoSource("file has changed since it was run" if lines else "source cannot be found")


def _sources_of(namespace: dict[str, Any]) -> Iterator[_Source]:
    """A module's file, or a notebook's cells from the latest back."""
    if "_ih" in namespace:  # IPython's history of inputs
        yield from map(_Source, reversed(namespace["_ih"]))
    elif file := namespace.get("__file__"):
        yield _Source("".join(linecache.getlines(file, namespace)))


def _is_start_of(node: Function, code: CodeType) -> bool:
    line = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    return (getattr(node, "name", "<lambda>"), line) == (code.co_name, code.co_firstlineno)


def _innermost_around(code: CodeType, lambdas: list[Function]) -> list[Function]:
    """Of several on one line, the one whose body holds the code's instructions."""
    spans = [
        ((line, column), (last_line, last_column))
        for line, last_line, column, last_column in code.co_positions()
        if last_column
    ]

    def holds(body: Any) -> bool:
        start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
        return all(start <= first and last <= end for first, last in spans)

    around = [node for node in lambdas if spans and holds(node.body)]
    if not around:
        raise NoSource("source is ambiguous, as its line has several lambdas")
    return [max(around, key=lambda node: node.col_offset)]
