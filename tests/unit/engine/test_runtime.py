"""What differs between the built-in trainer and a program has one home."""

import ast
from pathlib import Path

from nasop import engine


def test_only_runtimes_read_spec_model():
    root = Path(engine.__file__).parent
    readers = {
        str(path.relative_to(root))
        for path in root.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute)
        and node.attr == "model"
        and ast.unparse(node.value).endswith(("spec", "manifest"))
    }
    assert readers == {"runtime/registry.py", "runtime/modules.py"}
