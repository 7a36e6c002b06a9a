"""Reads and rewrites the source of a definition that is to stand at the top of a module."""

import ast
import dis
import itertools
import warnings
from collections.abc import Collection, Iterator, Mapping
from types import CodeType

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
DEFS = (ast.FunctionDef, ast.AsyncFunctionDef)

_IMPLICIT = ("__module__", "__annotations__")


def expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def globals_in(text: str) -> tuple[list[str], list[str]]:
    """The module's names that the statements use as they run, and those of their functions."""
    with warnings.catch_warnings(action="ignore"):
        module = compile(text, "", "exec", dont_inherit=True)
    now, later = [], []
    for code in codes_in(module):
        stored = set(_IMPLICIT)  # a class's body reads its own names first
        for each, following in itertools.pairwise(dis.get_instructions(code)):
            if each.opname == "STORE_NAME":
                stored.add(each.argval)
            elif each.opname == "LOAD_NAME" and each.argval not in stored:
                if following.argval != "__module__":  # with which every class begins
                    now.append(each.argval)
            elif each.opname.endswith("_GLOBAL"):
                later.append(each.argval)
    return now, later


def names_bound_in(node: ast.AST) -> set[str]:
    """The variables of a function or a class, without those of the scopes within it."""
    bound, declared, pending = set(), set(), list(ast.iter_child_nodes(node))
    while pending:
        each = pending.pop()
        if isinstance(each, ast.Global):
            declared.update(each.names)
        elif isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store):
            bound.add(each.id)
        elif name := _name_given_by(each):
            bound.add(name)
        if not isinstance(each, (*FUNCTIONS, ast.ClassDef, ast.comprehension)):
            pending += ast.iter_child_nodes(each)
    return bound - declared


def fixed_names_in(node: ast.AST) -> set[str]:
    """Those that `rename` cannot change: of arguments, imports, definitions and members."""
    names = {_name_given_by(each) for each in ast.walk(node) if each is not node}
    classes = (each for each in ast.walk(node) if isinstance(each, ast.ClassDef))
    return {name for name in names if name}.union(*map(names_bound_in, classes))


def rename(node: ast.AST, names: Mapping[str, str]) -> None:
    for each in ast.walk(node):
        if isinstance(each, ast.Name):
            each.id = names.get(each.id, each.id)
        elif isinstance(each, ast.Global | ast.Nonlocal):
            each.names = [names.get(name, name) for name in each.names]


def make_global(node: ast.AST, cells: Collection[str]) -> None:
    """A closure's cells become variables of the module."""

    class Rewriter(ast.NodeTransformer):
        def visit_Nonlocal(self, found: ast.Nonlocal) -> list[ast.stmt]:
            return [(ast.Global if name in cells else ast.Nonlocal)([name]) for name in found.names]

    Rewriter().visit(node)


def quote_annotations(node: ast.AST) -> None:
    """Its own, as `from __future__ import annotations` does."""
    holders: list[ast.AST] = [node]
    if isinstance(node, DEFS):
        holders += ast.iter_child_nodes(node.args)
    for holder in holders:
        for field in "annotation", "returns":
            found = getattr(holder, field, None)
            if found and not isinstance(found, ast.Constant):
                setattr(holder, field, ast.Constant(ast.unparse(found)))


def annotation_names(node: ast.ClassDef) -> list[str]:
    """Those of its fields, which dataclasses and pydantic look up even if they are quoted."""
    fields = (each.annotation for each in node.body if isinstance(each, ast.AnnAssign))
    return [each.id for field in fields for each in ast.walk(field) if isinstance(each, ast.Name)]


def assigned_by(statement: ast.stmt) -> str:
    """The one name, if any. A dataclass's `field(...)` says more than a value, and gives none."""
    match statement:
        case ast.AnnAssign(value=ast.Call(ast.Name("field") | ast.Attribute(attr="field"))):
            return ""
        case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name), value=ast.expr()):
            return name
    return ""


def first_name(node: ast.expr) -> str:
    """Of `a.b(c)`, `a`."""
    while isinstance(node, ast.Call | ast.Attribute):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""


def imports_in(node: ast.AST) -> Iterator[str]:
    """A relative one keeps its dots."""
    for each in ast.walk(node):
        if isinstance(each, ast.Import):
            yield from (alias.name for alias in each.names)
        elif isinstance(each, ast.ImportFrom):
            yield "." * each.level + (each.module or "")


def attribute_chains(node: ast.AST) -> Iterator[list[str]]:
    """`a.b.c` gives `a, b, c` and `a, b`."""
    for each in ast.walk(node):
        chain: list[str] = []
        while isinstance(each, ast.Attribute):
            chain.insert(0, each.attr)
            each = each.value
        if chain and isinstance(each, ast.Name):
            yield [each.id, *chain]


def _name_given_by(node: ast.AST) -> str | None:
    if isinstance(node, ast.arg):
        return node.arg
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    name: str | None = getattr(node, "name", None)  # def, class, `except as` and patterns
    return name
