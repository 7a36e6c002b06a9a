"""The GPU time of this calendar month. A ConfigMap keeps it, as experiments come and go."""

from collections.abc import Collection
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, ValidationError

from nasop.backends.kubernetes.api import Api, ApiError, path_of

_KEY = "usage.json"
_MAX_RUNS = 5000  # a ConfigMap holds 1 MiB


class Usage(BaseModel):
    month: str = ""
    namespaces: dict[str, float] = {}  # GPU seconds
    runs: dict[str, float] = {}  # what each had spent in all when it was last counted

    def count(self, namespace: str, run: str, gpu_seconds: float) -> None:
        """What a run had spent before it was first seen is not this month's."""
        counted = self.runs.get(run, gpu_seconds)
        self.namespaces[namespace] = self.namespaces.get(namespace, 0) + max(
            0, gpu_seconds - counted
        )
        self.runs[run] = max(counted, gpu_seconds)

    def move_on(self, now: float, open_runs: Collection[str]) -> None:
        month = f"{datetime.fromtimestamp(now, UTC):%Y-%m}"
        if month != self.month or len(self.runs) > _MAX_RUNS:
            self.runs = {run: spent for run, spent in self.runs.items() if run in open_runs}
        if month != self.month:
            self.month, self.namespaces = month, {}

    def hours(self, namespace: str | None) -> float:
        found = (seconds for name, seconds in self.namespaces.items() if namespace in (name, None))
        return sum(found) / 3600


async def load_usage(api: Api, name: str) -> Usage:
    """Raises ApiError."""
    found = await api.call("GET", path_of("configmaps", *name.split("/")))
    try:
        return _usage_in(found)
    except ValidationError:
        raise ApiError(0, f"{_KEY} in the ConfigMap {name} is damaged; mend or remove it") from None


async def save_usage(api: Api, name: str, usage: Usage) -> None:
    """A deposed leader leaves its successor's higher count alone. Raises ApiError."""
    path = path_of("configmaps", *name.split("/"))
    found = await api.call("GET", path)
    with suppress(ValidationError):
        stored = _usage_in(found)
        if (stored.month, stored.hours(None)) > (usage.month, usage.hours(None)):
            return
    unchanged = {"resourceVersion": found["metadata"]["resourceVersion"]}
    await api.call("PATCH", path, {"metadata": unchanged, "data": {_KEY: usage.model_dump_json()}})


def _usage_in(config_map: dict[str, Any]) -> Usage:
    return Usage.model_validate_json(config_map.get("data", {}).get(_KEY, "{}"))
