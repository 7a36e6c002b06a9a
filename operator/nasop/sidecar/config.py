"""What a sidecar is told."""

import re
from dataclasses import dataclass, replace

from nasop.protocol import SidecarConfig, StoreAddress

VARIABLE = "NASOP_HELPER"
WORKER_VARIABLE = "NASOP_WORKER"
CODE_VARIABLE, REQUIREMENTS_VARIABLE = "NASOP_CODE", "NASOP_REQUIREMENTS"  # the launcher's
MAX_LOG_BYTES = 1 << 20
# In the container's log, this sets lines that were read apart from its own messages.
LINE_MARK = b"> "
RESTORED = "restored"
STOP_PORT = 47613  # at which the kubelet asks, before it signals the program
SDK_CHECKPOINT = re.compile(r"step-([0-9]+)-([0-9]+)(\+?)")  # with a plus, it is past that step
# Below the folder that a sidecar shares with its launcher.
SOCKET, CODE_DIR, PACKAGES_DIR, PYTHON_DIR = "socket", "code", "packages", "python"
SDK_FOLDER = "tmp-nasop"  # within the checkpoint folder, where the SDK and the sidecar meet


@dataclass(frozen=True, kw_only=True)
class WorkerConfig:
    """For a sidecar that claims trials, and has a launcher run them."""

    store: StoreAddress
    arguments: list[str]  # the launcher's, after its socket
    code: str | None = None  # the digest of a folder in the store
    # The backend adds the rest.
    folder: str = ""  # which it shares with the launcher
    view: str = ""  # what it puts before a path of the program's
    scratch: str = ""
    socket: str | None = None  # of a launcher that runs already, for others too


def seen_from(view: str, config: SidecarConfig) -> SidecarConfig:
    """With the paths of a sidecar that has the program's folders mounted below `view`."""
    return replace(
        config,
        checkpoint_dir=config.checkpoint_dir and view + config.checkpoint_dir,
        program_dir=config.checkpoint_dir,
        metrics_file=config.metrics_file and view + config.metrics_file,
        events_dir=config.events_dir and view + config.events_dir,
    )
