"""What a sidecar is told."""

from dataclasses import dataclass, field

from nasop.protocol import StoreAddress

VARIABLE = "NASOP_HELPER"
# In the container's log, this sets lines that were read apart from its own messages.
LINE_MARK = b"> "
RESTORED = "restored"


@dataclass(frozen=True, kw_only=True)
class SidecarConfig:
    store: StoreAddress
    trial: int
    worker: int
    checkpoint_dir: str | None = None
    inherits: str | None = None  # a parent's checkpoint, for when it has none of its own
    parent: int | None = None  # only in a Job from before an upgrade, where that is a bare name
    metrics_file: str | None = None
    events_dir: str | None = None
    metric_names: list[str] = field(default_factory=list)  # that the spec uses

    @property
    def reads_metrics(self) -> bool:
        return bool(self.metrics_file or self.events_dir)
