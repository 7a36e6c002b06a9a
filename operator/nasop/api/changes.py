"""Which edits a run survives. The CRD's transition rules are generated from `EDITABLE`."""

from collections.abc import Iterator, Set
from typing import Any

from pydantic import ValidationError

from nasop.api.errors import SpecError, child_path, show
from nasop.api.spec import Spec

EDITABLE = frozenset(
    {
        "spec.objectives[].target",
        "spec.forbid",
        "spec.search.initial",
        "spec.search.backfill",
        "spec.search.warmStart",
        "spec.search.members",
        "spec.budget",
        "spec.trial.image",
        "spec.trial.files",
        "spec.trial.code",
        "spec.trial.resources",
        "spec.trial.requireGpu",
        "spec.trial.reuse",
        "spec.trial.pack",
        "spec.trial.workers",
        "spec.trial.labels",
        "spec.trial.annotations",
        "spec.trial.podTemplate",
        "spec.trial.restricted",
        "spec.trial.timeout",
        "spec.trial.stallTimeout",
        "spec.trial.pendingTimeout",
        "spec.trial.gracePeriod",
        "spec.confirm",
        "spec.retrain.top",
        "spec.retrain.resources",
        "spec.retrain.workers",
        "spec.retrain.timeout",
        "spec.retrain.budget",
        "spec.hardware.finalists",
        "spec.hardware.nodeSelector",
        "spec.hardware.resources",
        "spec.hardware.podTemplate",
        "spec.hardware.profileOnly",
        "spec.checkpoints",
        "spec.storage.secretName",
        "spec.priority",
        "spec.webhook",
        "spec.stop",
        "spec.run",
    }
)
"""These fields, with all below them, may change in any way."""

# The decisions in these may change. With them, a program may be passed new parameters in those.
SPACE = frozenset({"spec.parameters", "spec.model", "spec.training"})
ARGUMENTS = frozenset(f"spec.trial.{name}" for name in ("command", "args", "flags", "env"))

START_AFRESH = "a new spec.run starts afresh"

UNSET: Any = object()


def forbidden_changes(
    old: dict[str, Any], new: dict[str, Any], allowed: Set[str] = frozenset()
) -> list[SpecError]:
    """Between two specs of one run, as JSON, in fields that are neither editable nor `allowed`."""
    old, new = _with_defaults(old), _with_defaults(new)
    if old["run"] != new["run"]:
        return []
    changes = _differences(old, new, "spec", "spec", EDITABLE | allowed)
    return [refusal(*change) for change in changes]


def refusal(path: str, old: Any, new: Any) -> SpecError:
    cause = f"cannot change within a run ({_describe(path, old, new)}); {START_AFRESH}"
    return SpecError(path, cause)


def _with_defaults(spec: dict[str, Any]) -> dict[str, Any]:
    try:
        return Spec.model_validate(spec).to_json()
    except ValidationError:
        # A spec that an earlier release recorded may fail today's checks, and still be compared.
        return {"run": Spec.model_fields["run"].default} | spec


def _differences(
    old: Any, new: Any, path: str, field: str, free: Set[str]
) -> Iterator[tuple[str, Any, Any]]:
    """`field` is `path` without its indexes, as `EDITABLE` spells it."""
    if field in free:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in sorted(old.keys() | new.keys()):
            was, now = old.get(key, UNSET), new.get(key, UNSET)
            yield from _differences(was, now, child_path(path, key), f"{field}.{key}", free)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, (was, now) in enumerate(zip(old, new, strict=True)):
            yield from _differences(was, now, child_path(path, index), f"{field}[]", free)
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield path, old, new


def _describe(path: str, old: Any, new: Any) -> str:
    if path == "spec.trial.env" or path.startswith("spec.trial.env["):
        return "the values are not shown"
    was, now = ("unset" if value is UNSET else show(value) for value in (old, new))
    return f"was {was}, is now {now}"
