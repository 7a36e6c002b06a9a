"""docs/reference.md."""

import json
from collections.abc import Iterator
from pathlib import Path
from string import Template

from pydantic.alias_generators import to_camel

from nasop.api.base import GROUP, KIND, VERSION
from nasop.api.changes import EDITABLE
from nasop.api.checks import CheckedModel
from nasop.api.experiment import MAX_NAME, Experiment
from nasop.api.goals import Bound
from nasop.api.spec import Data, Scheduler, Spec
from nasop.api.status import Status
from nasop.api.training import OPTIMIZERS, SCHEDULES, Training
from nasop.api.values import MAX_BYTES, MAX_DEPTH, MAX_VALUES
from tools.generate.schema import Schema, schema_of

_TYPES = {"string": "text", "array": "list", "object": "map"}
_LIMITS = {
    "minimum": "at least {:,}",
    "exclusiveMinimum": "above {:,}",
    "maxLength": "up to {:,} characters",
    "maxItems": "up to {:,} items",
    "maxProperties": "up to {:,} keys",
}
# Kubernetes documents the first three, and the optimizers have a table of their own.
_NOT_EXPANDED = {
    "spec.trial.env",
    "spec.trial.envFrom",
    "spec.trial.podTemplate",
    "spec.training.optimizer",
}
_RULES_AT: list[tuple[str, type[CheckedModel]]] = [
    ("", Experiment),
    ("spec", Spec),
    ("spec.data", Data),
    ("spec.scheduler", Scheduler),
    ("spec.constraints[]", Bound),
    ("spec.trial.stopWhen[]", Bound),
]


def reference_page() -> str:
    template = Template(Path(__file__).with_name("reference.md.in").read_text(encoding="utf-8"))
    spec = schema_of(Spec)
    return template.substitute(
        kind=KIND,
        api_version=f"{GROUP}/{VERSION}",
        max_name=MAX_NAME,
        max_mib=MAX_BYTES >> 20,
        max_depth=MAX_DEPTH,
        max_values=f"{MAX_VALUES:,}",
        spec=_field_table(spec, "spec"),
        rules="\n".join(
            f"- `{f'{path}.{rule.field}'.strip('.')}`: {rule.cause}."
            for path, model in _RULES_AT
            for rule in model.rules
        ),
        editable="\n".join(f"- `{path}`" for path, _ in _fields(spec, "spec") if path in EDITABLE),
        training=_field_table(schema_of(Training), "spec.training"),
        optimizers=_argument_table("Optimizer", OPTIMIZERS),
        schedules=_argument_table("Schedule", SCHEDULES),
        status=_field_table(schema_of(Status), "status"),
    )


def _fields(node: Schema, path: str) -> Iterator[tuple[str, Schema]]:
    for name, field in node.get("properties", {}).items():
        here = f"{path}.{name}"
        yield here, field | {"isRequired": name in node.get("required", [])}
        if here not in _NOT_EXPANDED:
            yield from _fields(field, here)
            yield from _fields(field.get("items", {}), f"{here}[]")


def _field_table(node: Schema, root: str) -> str:
    rows = [
        {
            f"`{root}.`": f"`{path.removeprefix(f'{root}.')}`",
            "Type": _type(field),
            **({} if root == "status" else {"Default": _default(field)}),
            "Meaning": field["description"],
        }
        for path, field in _fields(node, root)
    ]
    return _table(rows)


def _type(field: Schema) -> str:
    if choices := field.get("enum") or ("const" in field and [field["const"]]):
        return ", ".join(f"`{choice}`" for choice in choices)
    if (title := field.get("title")) in ("duration", "quantity"):
        return str(title)
    if "minimum" in field and "maximum" in field:
        return f"{field['type']}, {field['minimum']:,} to {field['maximum']:,}"
    limits = [text.format(field[key]) for key, text in _LIMITS.items() if key in field]
    return ", ".join([title or _TYPES.get(field["type"], field["type"]), *limits])


def _default(field: Schema) -> str:
    if field["isRequired"]:
        return "required"
    return "" if field.get("default", {}) in ({}, []) else f"`{json.dumps(field['default'])}`"


def _argument_table(heading: str, arguments: dict[str, str]) -> str:
    return _table(
        [
            {heading: f"`{name}`", "Fields": ", ".join(f"`{to_camel(a)}`" for a in names.split())}
            for name, names in arguments.items()
        ]
    )


def _table(rows: list[dict[str, str]]) -> str:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
