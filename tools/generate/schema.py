"""A model's JSON Schema, flattened for the other generators to read."""

import ast
import inspect
from itertools import pairwise
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

Schema = dict[str, Any]


class _Generator(GenerateJsonSchema):
    def sort(self, value: Any, parent_key: str | None = None) -> Any:
        return value

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> Schema:
        """Kubernetes drops a null, so an optional field has just its own type."""
        return self.generate_inner(schema["schema"])

    def model_schema(self, schema: Any) -> Schema:
        """pydantic could read the docstrings, but every command would then wait for that."""
        model, found = schema["cls"], super().model_schema(schema)
        texts = {k: v for cls in reversed(model.__mro__) for k, v in _docstrings(cls).items()}
        for name, field in model.model_fields.items():
            if name in texts:
                found["properties"][field.alias or name]["description"] = texts[name]
        return found

    def dict_schema(self, schema: Any) -> Schema:
        keys = self.generate_inner(schema["keys_schema"])
        return super().dict_schema(schema) | {"propertyNames": keys}


def _docstrings(cls: type) -> dict[str, str]:
    """Of its own fields."""
    if not cls.__module__.startswith("nasop."):
        return {}
    body = ast.parse(inspect.getsource(cls)).body[0].body
    return {
        field.target.id: text.value.value
        for field, text in pairwise(body)
        if isinstance(field, ast.AnnAssign) and isinstance(text, ast.Expr)
    }


def schema_of(model: type[BaseModel]) -> Schema:
    """Without references. A `title` is left only where it names a type, such as `duration`."""
    root = model.model_json_schema(schema_generator=_Generator)
    return _inline(root, root.pop("$defs", {}))


def _inline(node: Schema, models: dict[str, Schema]) -> Schema:
    node = dict(node)
    if reference := node.pop("$ref", None):
        node = models[reference.rpartition("/")[2]] | node
    if node.get("default", ...) is None:
        del node["default"]
    if "description" in node:
        node["description"] = " ".join(node["description"].split())
    for key in ("items", "additionalProperties"):
        if isinstance(node.get(key), dict):
            node[key] = _inline(node[key], models)
    if "properties" in node:
        node["properties"] = {k: _inline(v, models) for k, v in node["properties"].items()}
        del node["title"], node["additionalProperties"]
        if "default" in node:
            node["default"] = {}  # Its fields' own defaults fill it.
    return node
