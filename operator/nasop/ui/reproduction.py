"""The command line of a program's trial, for a shell."""

import shlex
from pathlib import Path

from nasop.api.spec import Spec
from nasop.backends.local import LocalBackend, command_of
from nasop.backends.local.machine import Machine
from nasop.engine.runtime import runtime_of
from nasop.engine.state import TrialState
from nasop.protocol import StoreAddress
from nasop.store.memory import MemoryStore


class _NearbyFolders(LocalBackend):
    """Below the working folder. No worker is started."""

    def checkpoint_dir(self, trial: int) -> str:
        return f"trial-{trial}/checkpoint"

    def worker_dir(self, worker: int) -> str:
        return f"trial-{worker}"


def command_line(spec: Spec, trial: TrialState) -> str | None:
    """With its seed. None unless the command is all that it takes, without files or a launcher."""
    settings = spec.trial
    needs_more = settings.files or settings.code or settings.uses_sdk or settings.workers > 1
    if spec.model or needs_more or not settings.command:
        return None
    number, backend = trial.number, _NearbyFolders(Machine(1, []), str, Path(), MemoryStore())
    launch = runtime_of(spec).launch(number, trial, backend, StoreAddress(url="", run=""))
    # A value that is the same for all trials may be a token.
    own = [each for each in launch.env if "value" in each and each not in settings.env]
    words = [f"{each['name']}={each['value']}" for each in own] + command_of(launch)
    folders = backend.checkpoint_dir(number), f"{backend.worker_dir(number)}/output"
    cited = [folder for folder in folders if any(folder in word for word in words)]
    return f"mkdir -p {' '.join(cited)} && " * bool(cited) + shlex.join(["env", *words])
