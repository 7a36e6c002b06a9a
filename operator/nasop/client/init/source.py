"""A Python file's syntax tree, and the constants that can be read from it without running it."""

import ast
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nasop.api.errors import SpecError

UNKNOWN: Any = object()  # a value that only running the script would give
_MOST_ITEMS = 100
_DEEPEST = 20  # as names may be defined by each other


class Source:
    def __init__(self, path: Path) -> None:
        """Raises SpecError."""
        try:
            with warnings.catch_warnings(action="ignore"):  # of escapes, which are not ours to mend
                self.tree = ast.parse(path.read_bytes())
        except OSError as error:
            raise SpecError("", f"cannot read {path}: {error.strerror}") from None
        except (SyntaxError, ValueError) as error:
            raise SpecError("", f"{path} is not valid Python: {error}") from None
        self._assigned: dict[str, list[ast.expr | None]] = defaultdict(list)
        values = {
            id(target): node.value
            for node in ast.walk(self.tree)
            if isinstance(node, ast.Assign | ast.AnnAssign)
            for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
        }
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                self._assigned[node.id].append(values.get(id(node)))
            elif isinstance(node, ast.arg):
                self._assigned[node.arg].append(None)

    def calls(self) -> list[ast.Call]:
        """In the file's order."""
        found = (node for node in ast.walk(self.tree) if isinstance(node, ast.Call))
        return sorted(found, key=lambda call: (call.lineno, call.col_offset))

    def imports(self) -> Iterator[str]:
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module:
                yield node.module
                yield from (f"{node.module}.{alias.name}" for alias in node.names)

    def definition(self, node: ast.expr) -> ast.expr:
        """For a name that is assigned once, its value. Any other node is its own."""
        match self._assigned.get(node.id) if isinstance(node, ast.Name) else None:
            case [ast.expr() as value]:
                return value
        return node

    def called(self, call: ast.Call) -> str:
        """`info` for `log.info(...)`, and also for `say(...)` after `say = log.info`."""
        match self.definition(call.func):
            case ast.Attribute(attr=name) | ast.Name(id=name):
                return name
        return ""

    def value(self, node: ast.expr, depth: int = 0) -> Any:
        """A literal's value, or else UNKNOWN. A dict gives its keys, as `choices` takes them."""
        if depth > _DEEPEST:
            return UNKNOWN
        match node := self.definition(node):
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                return self._values(items, depth)
            case ast.Dict(keys=keys) if None not in keys:
                return self._values([key for key in keys if key], depth)
            case (
                ast.Call(func=ast.Name(id="list" | "tuple" | "set" | "sorted"), args=[inner])
                | ast.Call(func=ast.Attribute(value=inner, attr="keys"), args=[])
            ):
                return self.value(inner, depth + 1)
            case ast.Call(func=ast.Name(id="range"), args=[_, *_] as bounds):
                numbers = self._values(bounds, depth)
                if numbers is UNKNOWN or {*map(type, numbers)} != {int}:
                    return UNKNOWN
                return UNKNOWN if range(*numbers)[_MOST_ITEMS:] else list(range(*numbers))
        try:
            return ast.literal_eval(node)
        except (ValueError, TypeError):
            return UNKNOWN

    def _values(self, nodes: list[ast.expr], depth: int) -> Any:
        values = [self.value(node, depth + 1) for node in nodes]
        return UNKNOWN if UNKNOWN in values else values
