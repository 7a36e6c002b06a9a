"""Follows all that a function refers to, and writes a statement for each.

It goes by the values that are there now, and not by the statements that once made them. Globals
of any module and the cells of any closure become variables of the one module, renamed if need be.
"""

import ast
import builtins
import enum
import inspect
import logging
import pathlib
import sys
from collections.abc import Callable, Collection, Hashable
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any

from nasop.api.errors import SpecError
from nasop.client.function_source import definitions, literals, syntax
from nasop.client.function_source.definitions import Definition, NoSource
from nasop.client.function_source.origins import Origins, is_from_package, was_set_since_import
from nasop.client.function_source.statements import Cycle, Statements

FILE = "nasop_objective.py"
FUNCTION = "nasop_objective:objective"

_LOAD_IT = (
    "load it inside the function, or at the top of a module in `code`, "
    "where it is loaded once a worker"
)
_MOVE_IT = "define it in a module, and give that module's folder as `code`"
_READ_IT = "read it inside the function, and set it from a Secret with trial.envFrom"
_BY_NAME = ("globals", "eval", "exec")
_UNSET: Any = object()


def write_module(objective: Callable[..., object], origins: Origins) -> str:
    """The text of FILE, the same for the same code and values. Raises SpecError."""
    # The first pass finds the lists and dicts that are held twice, and must stay one.
    first = _Writer(origins, shared=())
    first.write(objective)
    writer = _Writer(origins, first.held_twice)
    writer.write(objective)
    problems = list(writer.problems)
    if not problems:
        try:
            if not (variable := literals.secret_in(text := writer.module.text())):
                return text
            problems.append(f"its source, which holds the secret ${variable}: {_READ_IT}")
        except Cycle as cycle:
            problems.append(f"{cycle}, as a value there holds itself: {_LOAD_IT}")
    raise SpecError("objective", "\n  ".join(["these cannot travel to a cluster:", *problems]))


class _Writer:
    """A `label` is what the user calls the value at hand, for a message."""

    def __init__(self, origins: Origins, shared: Collection[int]) -> None:
        self.module = Statements()
        self.problems: dict[str, None] = {}
        self.held_twice: set[int] = set()
        self._origins, self._shared = origins, shared
        self._variables: dict[Hashable, str] = {}
        self._names: dict[int, str] = {}  # of the values that have a statement, by id
        self._seen: dict[int, object] = {}  # which also keeps their ids from being reused

    def write(self, objective: object) -> None:
        self._assign(self.module.new_name("objective"), objective, "objective")

    def _refuse(self, label: str, what: str, remedy: str) -> str:
        self.problems[f"`{label}`, {what}: {remedy}"] = None
        return "None"

    # Values

    def _text(self, value: Any, label: str) -> str:
        """An expression for it."""
        if id(value) in self._names:
            return self._names[id(value)]
        if type(value) in literals.SCALARS or type(value) in literals.CONTAINERS:
            if id(value) not in self._shared:
                return self._literal(value, label)
        elif text := self._call_for(value, label):
            return text
        wanted = str(getattr(value, "__name__", label))
        name = self.module.private_name(wanted.rpartition(".")[2].strip("<>"))
        self._assign(name, value, label)
        return name

    def _assign(self, name: str, value: Any, label: str) -> None:
        """Writes the statement that gives `name` that value."""
        if id(value) in self._names:
            return self.module.add(name, f"{name} = {self._names[id(value)]}")
        if type(value) in literals.SCALARS or type(value) in literals.CONTAINERS:
            if id(value) in self._shared:
                self._names[id(value)] = name
            return self.module.add(name, f"{name} = {self._literal(value, label)}")
        if text := self._call_for(value, label):
            return self.module.add(name, f"{name} = {text}")
        self._names[id(value)], self._seen[id(value)] = name, value
        try:
            self._define(name, value, label)
        except NoSource as error:
            kind = "class" if isinstance(value, type) else "function"
            self._refuse(label, f"a {kind} whose {error}", _MOVE_IT)
        return None

    def _literal(self, value: Any, label: str) -> str:
        kind = type(value)
        if kind in (list, dict, set):
            if id(value) in self._seen:
                self.held_twice.add(id(value))
                return "None"
            self._seen[id(value)] = value
        if kind is str and (variable := literals.secret_in(value)):
            return self._refuse(label, f"which holds the secret ${variable}", _READ_IT)
        if kind not in literals.CONTAINERS or len(value) <= literals.MAX_LENGTH:
            text = literals.literal(value, partial(self._text, label=label))
            if len(text) <= literals.MAX_LENGTH:
                return text
        if found := self._origins.find(value, label):
            self._import(name := self.module.private_name(label), *found)
            return name
        return self._refuse(label, f"a large {kind.__name__}", _LOAD_IT)

    def _call_for(self, value: Any, label: str) -> str | None:
        """The expression for one of the few other kinds that are as good as literals."""
        text = partial(self._text, label=label)
        if type(value) is partial:
            keywords = (f"**{{{k!r}: {self._text(v, k)}}}" for k, v in value.keywords.items())
            own = (self._text(each, f"{label}.args") for each in value.args)
            return f"{text(partial)}({', '.join([text(value.func), *own, *keywords])})"
        if isinstance(value, enum.Enum) and value.name in type(value).__members__:
            return f"{text(type(value))}[{value.name!r}]"
        if type(value) is pathlib.PosixPath:
            return f"{text(pathlib.Path)}({str(value)!r})"
        if isinstance(value, logging.Logger):
            return f"{text(logging.getLogger)}({value.name!r})"
        if isinstance(value, MethodType) and isinstance(value.__self__, type):
            return f"{text(value.__self__)}.{value.__name__}"
        return None

    def _define(self, name: str, value: Any, label: str) -> None:
        if isinstance(value, ModuleType):
            self._check_import(value.__name__)
            alias = "" if name == value.__name__ else f" as {name}"
            self.module.add_import(f"import {value.__name__}{alias}")
        elif found := self._origins.find(value, label):
            self._import(name, *found)
        elif isinstance(value, FunctionType) and not is_from_package(value):
            self._define_function(name, value, label)
        elif isinstance(value, type) and not is_from_package(value):
            self._define_class(name, value, label)
        elif not self._define_decorated(name, value, label):
            kind = type(getattr(value, "__self__", value) if inspect.isroutine(value) else value)
            described = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
            self._refuse(label, f"of type {described}", _LOAD_IT)

    def _import(self, name: str, module: str, qualified_name: str) -> None:
        first, _, rest = qualified_name.partition(".")
        if rest:
            outer = self._text(getattr(sys.modules[module], first), first)
            self.module.add(name, f"{name} = {outer}.{rest}")
        elif (module, first) != ("builtins", name):
            alias = "" if name == first else f" as {name}"
            self.module.add_import(f"from {module} import {first}{alias}")

    def _check_import(self, module: str) -> None:
        if module.startswith("."):
            self._refuse(f"from {module} import", "which is relative", _MOVE_IT)
        elif not self._origins.is_importable(module):
            remedy = "give the folder from which it is imported as `code`"
            self._refuse(module, "a module of your own", remedy)

    # Definitions

    def _define_function(self, name: str, function: FunctionType, label: str) -> None:
        """Without its decorators: what they have made of it is another value, or is set on it."""
        found = definitions.find_function(function)
        if "__class__" in found.cells:
            raise NoSource("class would be left behind")
        node = found.node
        if not isinstance(node, ast.Lambda):
            node.decorator_list, node.name = [], name
        syntax.quote_annotations(node)
        node.args.defaults, node.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
        self._bind_names(node, found, label)
        self._set_defaults(node, function)
        lines = [f"{name} = " * isinstance(node, ast.Lambda) + ast.unparse(node)]
        attributes = dict(vars(function))
        if wrapped := attributes.pop("__wrapped__", None):  # functools.wraps has copied from it
            lines.append(f"{name}.__wrapped__ = {self._text(wrapped, label)}")
            for key, value in getattr(wrapped, "__dict__", {}).items():
                if attributes.get(key, _UNSET) is value:
                    lines.append(f"{name}.{key} = {name}.__wrapped__.{key}")
                    del attributes[key]
        if function.__name__ not in (name, "<lambda>"):
            attributes["__name__"] = function.__name__
        self._add_with_attributes(name, lines, attributes, label)

    def _define_class(self, name: str, cls: type, label: str) -> None:
        """Its statement runs again, with the plain values that its attributes have now."""
        found = definitions.find_class(cls)
        node, members = found.node, vars(cls)
        assignments = [
            (each, members[member])
            for each in node.body
            if (member := syntax.assigned_by(each)) in members
            and literals.is_plain(members[member])
            and isinstance(each, ast.Assign | ast.AnnAssign)
        ]
        methods = [
            (each, function)
            for each in node.body
            if isinstance(each, syntax.DEFS)
            for function in definitions.functions_of(members.get(each.name))
            if definitions.is_source_of(each, function)
        ]
        for assignment, _ in assignments:
            assignment.value = ast.Constant(None)
        for method, _ in methods:
            syntax.quote_annotations(method)
            method.args.defaults, method.args.kw_defaults = [], [None] * len(method.args.kwonlyargs)
        later = self._set_later(cls, node, [function for _, function in methods])
        node.name = name
        self._bind_names(node, found, label)
        for assignment, value in assignments:
            text = self._text(value, f"{label}.{syntax.assigned_by(assignment)}")
            assignment.value = syntax.expression(text)
        for method, function in methods:
            self._set_defaults(method, function)
        later |= {} if cls.__name__ == name else {"__name__": cls.__name__}
        self._add_with_attributes(name, [ast.unparse(node)], later, label)

    def _set_later(
        self, cls: type, node: ast.ClassDef, methods: list[FunctionType]
    ) -> dict[str, Any]:
        """The attributes that the class has not from its body."""
        bound = syntax.names_bound_in(node)
        is_bare = type(cls) is type and not node.decorator_list and not node.bases
        return {
            name: value
            for name, value in vars(cls).items()
            if not name.startswith("_")
            and (name not in bound or isinstance(value, FunctionType))
            and not any(each in methods for each in definitions.functions_of(value))
            # Other things may be the work of a metaclass, which will do that again.
            and (
                not is_from_package(value)
                if isinstance(value, FunctionType)
                else is_bare or literals.is_plain(value) or not hasattr(value, "__get__")
            )
        }

    def _define_decorated(self, name: str, value: Any, label: str) -> bool:
        """What a package's decorator has made of a function is made again by that decorator."""
        layers = [value]
        while "__wrapped__" in getattr(layers[-1], "__dict__", ()) and len(layers) < 100:
            layers.append(layers[-1].__wrapped__)
        *wrappers, function = layers
        if not wrappers or not isinstance(function, FunctionType) or hasattr(value, "registry"):
            return False  # the last is singledispatch, which would lose its cases
        found = definitions.find_function(function)
        decorators = [
            each
            for each in reversed(getattr(found.node, "decorator_list", []))
            if is_from_package(_look_up(syntax.first_name(each), found)[1])
        ]
        depth = sum(map(is_from_package, wrappers))
        if not (is_from_package(value) and 0 < depth <= len(decorators)):
            return False
        self._bind_names(decorator := decorators[depth - 1], found, label)
        self.module.add(name, f"{name} = {ast.unparse(decorator)}({self._text(layers[1], label)})")
        return True

    def _set_defaults(self, node: syntax.Function, function: FunctionType) -> None:
        def present(name: str, value: Any) -> ast.expr:
            return syntax.expression(self._text(value, name))

        arguments, defaults = node.args, function.__defaults__ or ()
        names = [each.arg for each in arguments.posonlyargs + arguments.args]
        arguments.defaults = list(map(present, names[len(names) - len(defaults) :], defaults))
        keywords = function.__kwdefaults__ or {}
        arguments.kw_defaults = [
            present(each.arg, keywords[each.arg]) if each.arg in keywords else None
            for each in arguments.kwonlyargs
        ]

    def _add_with_attributes(
        self, name: str, lines: list[str], attributes: dict[str, Any], label: str
    ) -> None:
        for key, value in attributes.items():
            lines.append(f"{name}.{key} = {self._text(value, f'{label}.{key}')}")
        self.module.add(name, "\n".join(lines))

    # Names

    def _bind_names(self, node: ast.AST, found: Definition[Any], label: str) -> None:
        """Writes all that the source refers to, and has it use the names that those are given."""
        optional = []
        if found.has_lazy_annotations:
            optional = syntax.annotation_names(node) if isinstance(node, ast.ClassDef) else []
            for each in ast.walk(node):
                syntax.quote_annotations(each)
        syntax.make_global(node, found.cells)
        now, later = syntax.globals_in(ast.unparse(node))
        used = dict.fromkeys([*now, *later, *optional])
        names = {name: self._variable(name, found, label) for name in used}
        for module in syntax.imports_in(node):
            self._check_import(module)
        for root, *attributes in syntax.attribute_chains(node):
            if root in names:
                self._import_submodule(value := _look_up(root, found)[1], attributes, names[root])
                if isinstance(value, ModuleType) and was_set_since_import(value, attributes[0]):
                    changed = "which was changed after its module was imported"
                    self._refuse(f"{root}.{attributes[0]}", changed, "set it inside the function")
        renamed = {old: new for old, new in names.items() if old != new}
        for name in sorted(renamed.keys() & syntax.fixed_names_in(node)):
            self._refuse(name, f"which stands for several things around `{label}`", "rename one")
        syntax.rename(node, renamed)

    def _variable(self, name: str, found: Definition[Any], user: str) -> str:
        key, value = _look_up(name, found)
        is_fixed = isinstance(value, ModuleType | type) or inspect.isroutine(value)
        if is_fixed and self._names.get(id(value)) == name:
            return name  # as when two modules import numpy
        if key in self._variables:
            return self._variables[key]
        self._variables[key] = new_name = self.module.new_name(name)
        if name in found.outer_locals and name not in found.cells:
            self._refuse(name, f"a variable of the function around `{user}`", "make it a global")
        elif name == "__file__" or (name in _BY_NAME and value is vars(builtins)[name]):
            self._refuse(name, f"which would mean something else in `{user}`", _MOVE_IT)
        elif value is not _UNSET:
            self._assign(new_name, value, name)
        return new_name

    def _import_submodule(self, package: Any, attributes: list[str], name: str) -> None:
        """`import a.b` leaves no more trace than that `a` has a `b`."""
        if not isinstance(package, ModuleType):
            return
        module = package
        for attribute in attributes:
            inner = getattr(module, attribute, None)
            if (
                not isinstance(inner, ModuleType)
                or inner.__name__ != f"{module.__name__}.{attribute}"
            ):
                return
            module = inner
        alias = "" if name == package.__name__ else f" as _{module.__name__.replace('.', '_')}"
        self.module.add_import(f"import {module.__name__}{alias}")


def _look_up(name: str, found: Definition[Any]) -> tuple[Hashable, Any]:
    """What tells the variable from all others, and its value."""
    if cell := found.cells.get(name):
        try:
            return id(cell), cell.cell_contents
        except ValueError:
            return id(cell), _UNSET
    value = found.namespace.get(name, vars(builtins).get(name, _UNSET))
    return (id(found.namespace), name), value
