"""A latency table: what was timed, on what, and how long it took. See docs/storage.md."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError

from nasop.api.datasets import DatasetInfo
from nasop.api.hardware import Hardware, target_settings
from nasop.protocol import Timing

# The key of a network that does nothing, whose latency is part of every other's.
OVERHEAD = "overhead"


@dataclass(frozen=True)
class TimedNetwork:
    model: dict[str, Any]  # as in a config
    timing: Timing
    amounts: dict[str, float] = field(default_factory=dict)  # a module's; see ModuleSize


@dataclass(kw_only=True)
class Table:
    version: Literal[1] = 1
    setup: dict[str, Any]  # see `setup_of`
    data: DatasetInfo
    device: str
    primitives: dict[str, Timing] = field(default_factory=dict)  # for one, without the overhead
    networks: list[TimedNetwork] = field(default_factory=list)
    complete: bool = False
    pace: float = 1.0  # the yardstick's latency, if timings are measured against one

    def set_pace(self, pace: float) -> None:
        factor, self.pace = pace / self.pace, pace
        self.primitives = {key: timing.times(factor) for key, timing in self.primitives.items()}
        self.networks = [replace(n, timing=n.timing.times(factor)) for n in self.networks]

    def to_bytes(self) -> bytes:
        return _TABLE.dump_json(self, indent=1)


_TABLE = TypeAdapter(Table)


def read_table(data: bytes) -> Table:
    """Raises ValueError."""
    try:
        return _TABLE.validate_json(data)
    except ValidationError as error:
        fault = error.errors()[0]
        raise ValueError(
            f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}".lstrip(": ")
        ) from None


def setup_of(hardware: Hardware) -> dict[str, Any]:
    """All of `spec.hardware` that a latency depends on."""
    settings = target_settings(hardware)
    return {"target": hardware.target, "settings": settings, "batchSize": hardware.batch_size}
