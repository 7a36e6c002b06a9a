"""What a program gets besides its command: its files, its helper, and its saves."""

import re
from importlib.resources import files
from typing import Any

from nasop.api.errors import SpecError
from nasop.api.spec import Spec
from nasop.api.trial import TrialSpec
from nasop.engine.runtime.backend import Exited
from nasop.engine.runtime.command import Launch, keeps_checkpoints
from nasop.engine.runtime.formats import Patterns
from nasop.protocol import StoreAddress
from nasop.sidecar.config import SidecarConfig
from nasop.store import Store
from nasop.store.saves import Saves

SDK_FILE = "nasop_sdk.py"
_OWN_FOLDERS = "${trial.outputDir}", "${trial.checkpointDir}"
_SYSTEM_FOLDER = re.compile(r"/+(proc|sys|dev(?!/+shm(/|$)))(/|$)")


def check_metric_source(trial: TrialSpec) -> None:
    """Raises SpecError."""
    source, example = trial.metrics, "such as ${trial.outputDir}/metrics.log"
    Patterns(source.patterns)
    if path := source.path:
        field = f"spec.trial.metrics.{'file' if source.file else 'tensorBoard'}"
        parts = [part for part in path.split("/") if part]
        if not path.startswith(("/", *_OWN_FOLDERS)) or {".", ".."} & set(parts):
            raise SpecError(field, f"must be an absolute path without . or .., {example}")
        if len(parts) < 1 + bool(source.file):
            raise SpecError(field, f"needs a folder of its own, where a volume is put, {example}")
        if source.file and path.endswith("/"):
            raise SpecError(field, f"names a folder, and must name a file, {example}")
        if _SYSTEM_FOLDER.match(path):
            cause = "cannot be below /dev, /proc or /sys; without it, the program's output is read"
            raise SpecError(field, cause)
        if trial.sdk:
            raise SpecError(field, "cannot go with trial.sdk, which reports on standard output")


def files_of(trial: TrialSpec) -> dict[str, str]:
    sdk = {SDK_FILE: (files("nasop_sdk") / "__init__.py").read_text("utf-8")} if trial.sdk else {}
    return sdk | trial.files


def sidecar_of(
    spec: Spec, trial: Any, worker: int, launch: Launch, address: StoreAddress, folder: str
) -> SidecarConfig | None:
    """None if it needs no helper. `folder` is where it may keep checkpoints."""
    source, saves = spec.trial.metrics, keeps_checkpoints(spec.trial)
    if spec.model or not (saves or source.path):
        return None
    return SidecarConfig(
        store=address,
        trial=trial.number,
        worker=worker,
        checkpoint_dir=folder if saves else None,
        parent=trial.parents[0] if trial.inherits else None,
        inherits=trial.inherits,
        metrics_file=source.file and launch.metrics_path,
        events_dir=source.tensor_board and launch.metrics_path,
        metric_names=[*spec.steering_metrics, *(bound.metric for bound in spec.trial.stop_when)],
    )


def last_save(run: Store, trial: int, exited: Exited | None) -> str | None:
    """Once its worker is over. Raises StoreError."""
    saves = Saves(run, trial)
    # Not any status below 128: a launcher such as torchrun has its own when its workers are killed.
    if exited and exited.instance and exited.code == 0:
        saves.vouch()
    return next(iter(saves.usable()), None)
