"""Copies a trial's checkpoint to a folder."""

import shutil
import uuid
from pathlib import Path

from nasop.client.runs import StoredRun
from nasop.engine.state import TrialState
from nasop.store import FolderStore, StoreError
from nasop.store.checkpoints import MANIFEST, DamagedCheckpoint, load_checkpoint, save_checkpoint
from nasop.store.files import explained
from nasop.store.saves import Saves


def download_checkpoint(run: StoredRun, trial: TrialState, target: Path) -> None:
    """Its manifest comes last, and it replaces nothing. Raises NotFound or StoreError."""
    with explained("write", target):
        if target.exists() and not (target.is_dir() and not any(target.iterdir())):
            raise StoreError(f"{target} is already there; name a new or an empty folder")
    # Within a folder that exists, which may be the current one or a volume, and cannot be replaced.
    home = target if target.exists() else target.absolute().parent
    partial = FolderStore(home / f".{uuid.uuid4().hex}.partial")
    saves = Saves(run.store, trial.number)
    try:
        if not run.state.spec.model and (names := saves.usable()):
            with explained("write", target):
                partial.path.mkdir(parents=True)
                saves.fetch(names[0], partial.path)
        else:
            save_checkpoint(
                partial, "", load_checkpoint(run.store, run.checkpoint_of(trial.number))
            )
        with explained("write", target):
            target.mkdir(exist_ok=True)
            for entry in sorted(partial.path.iterdir(), key=lambda path: path.name == MANIFEST):
                entry.replace(target / entry.name)
    except DamagedCheckpoint as error:
        raise StoreError(str(error)) from None
    finally:
        shutil.rmtree(partial.path, ignore_errors=True)
