"""What a sidecar is told."""

import re
from dataclasses import dataclass, field

from nasop.protocol import Start, StoreAddress

VARIABLE = "NASOP_HELPER"
# In the container's log, this sets lines that were read apart from its own messages.
LINE_MARK = b"> "
RESTORED = "restored"
STOP_PORT = 47613  # at which the kubelet asks, before it signals the program
SDK_CHECKPOINT = re.compile(r"step-([0-9]+)-([0-9]+)(\+?)")  # with a plus, it is past that step
SDK_FOLDER = "tmp-nasop"  # within the checkpoint folder, where the SDK and the sidecar meet


@dataclass(frozen=True, kw_only=True)
class SidecarConfig:
    store: StoreAddress
    trial: int
    worker: int
    checkpoint_dir: str | None = None
    inherits: str | None = None  # a parent's checkpoint, for when it has none of its own
    start: Start | None = None  # or else another trial's, from which it takes no steps
    parent: int | None = None  # only in a Job from before an upgrade, where that is a bare name
    program_dir: str | None = None  # the program's own path to that folder, if it is another
    sdk: bool = False
    answers: bool = False  # the SDK waits for them
    patience: float = 0.0  # the seconds for which a stop may wait for a save
    metrics_file: str | None = None
    events_dir: str | None = None
    metric_names: list[str] = field(default_factory=list)  # that the spec uses

    @property
    def reads_metrics(self) -> bool:
        return bool(self.metrics_file or self.events_dir)
