"""Lays one pod template over another, much as a strategic merge patch does."""

from typing import Any

_MERGE_KEYS = {
    **dict.fromkeys(["containers", "initContainers", "env", "volumes", "imagePullSecrets"], "name"),
    "volumeMounts": "mountPath",
}


def merge(base: Any, over: Any, key: str = "") -> Any:
    """Maps merge, and so do lists of named things. Tolerations add up; other lists are replaced."""
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {name: merge(base.get(name), value, name) for name, value in over.items()}
    if not (isinstance(base, list) and isinstance(over, list)):
        return over
    if key == "tolerations":
        return base + [item for item in over if item not in base]
    by = _MERGE_KEYS.get(key)
    if by is None or not all(isinstance(item, dict) and by in item for item in base + over):
        return over
    merged = {str(item[by]): item for item in base}
    for item in over:
        # A variable or a volume has one source, so two of one name cannot be mixed.
        known = merged.get(str(item[by])) if key.lower().endswith("containers") else None
        merged[str(item[by])] = merge(known, item)
    return list(merged.values())
