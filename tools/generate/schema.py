"""A model's JSON Schema, flattened for the other generators to read."""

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

    def dict_schema(self, schema: Any) -> Schema:
        keys = self.generate_inner(schema["keys_schema"])
        return super().dict_schema(schema) | {"propertyNames": keys}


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
