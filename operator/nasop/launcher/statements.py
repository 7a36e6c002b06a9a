"""What a statement does, as far as that matters to the imports that follow it."""

from __future__ import annotations

import ast
import re
from typing import NamedTuple

# Calls that change the environment, where modules are found, or a generator's state.
_DISTURBING_CALLS = re.compile(
    r".*seed.*|putenv|unsetenv|load_dotenv|chdir|addsitedir|patch_all|monkey_patch|exec"
)
_CHANGING_METHODS = {"setdefault", "update", "pop", "clear"}
_IMPORT_SYSTEM = {"path", "modules", "meta_path"}


class Variable(NamedTuple):
    name: str
    value: str
    is_default: bool


def constant_variable(node: ast.stmt) -> Variable | None:
    """`os.environ["A"] = "b"` or `os.environ.setdefault("A", "b")`."""
    if isinstance(node, ast.Assign) and len(node.targets) == 1:
        target = node.targets[0]
        if isinstance(target, ast.Subscript) and name_of(target.value) == "environ":
            return _variable([target.slice, node.value], is_default=False)
    call = node.value if isinstance(node, ast.Expr) else None
    if isinstance(call, ast.Call) and _method_of_environ(call.func) == "setdefault":
        return _variable(call.args, is_default=True)
    return None


def disturbs(node: ast.AST) -> bool:
    """Whether this one node may change what a later import does."""
    if isinstance(node, (ast.Subscript, ast.AugAssign)):
        changed = node.value if isinstance(node, ast.Subscript) else node.target
        is_read = isinstance(getattr(node, "ctx", None), ast.Load)
        return name_of(changed) == "environ" and not is_read
    if isinstance(node, ast.Attribute):
        return name_of(node.value) == "sys" and node.attr in _IMPORT_SYSTEM
    if isinstance(node, ast.ImportFrom):
        return node.module == "sys" and any(each.name in _IMPORT_SYSTEM for each in node.names)
    if isinstance(node, ast.Call):
        changes_environ = _method_of_environ(node.func) in _CHANGING_METHODS
        return changes_environ or bool(_DISTURBING_CALLS.fullmatch(name_of(node.func)))
    return False


def branch_taken(node: ast.If, is_main: bool) -> list[ast.stmt] | None:
    """None if only running it can tell."""
    if ast.unparse(node.test) == "__name__ == '__main__'":
        return node.body if is_main else node.orelse
    return node.orelse if name_of(node.test) == "TYPE_CHECKING" else None


def name_of(node: ast.AST) -> str:
    """The last part of a dotted name, or nothing."""
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else ""


def _method_of_environ(node: ast.expr) -> str | None:
    is_method = isinstance(node, ast.Attribute) and name_of(node.value) == "environ"
    return name_of(node) if is_method else None


def _variable(nodes: list[ast.expr], is_default: bool) -> Variable | None:
    values = [node.value for node in nodes if isinstance(node, ast.Constant)]
    texts = [value for value in values if isinstance(value, str)]
    return Variable(texts[0], texts[1], is_default) if len(texts) == len(nodes) == 2 else None
