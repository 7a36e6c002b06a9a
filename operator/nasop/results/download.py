"""Copies a trial's checkpoint to a folder."""

import shutil
import uuid
from pathlib import Path

from nasop.engine.state import TrialState
from nasop.results.run import StoredRun
from nasop.store import StoreError
from nasop.store.checkpoints import fetch_checkpoint, newest_manifests
from nasop.store.files import explained
from nasop.store.manifests import MANIFEST, DamagedCheckpoint, plain_manifest


def download_checkpoint(run: StoredRun, trial: TrialState, target: Path) -> str | None:
    """Gives a note if it may be of another step than the scored. Raises NotFound or StoreError.

    Its manifest comes last, and it replaces nothing.
    """
    with explained("write", target):
        if target.exists() and not (target.is_dir() and not any(target.iterdir())):
            raise StoreError(f"{target} is already there; name a new or an empty folder")
    # Within a folder that exists, which may be the current one or a volume, and cannot be replaced.
    home = target if target.exists() else target.absolute().parent
    partial = home / f".{uuid.uuid4().hex}.partial"
    runtime, checkpoint = run.state.runtime, trial.checkpoint
    if not (checkpoint or runtime.speaks_protocol):  # the journal may not have its newest yet
        found = newest_manifests(run.store, trial.number)
        checkpoint = next((name for name, manifest in found if not manifest.doubtful), None)
    checkpoint = checkpoint or run.checkpoint_of(trial.number)
    try:
        with explained("write", target):
            partial.mkdir(parents=True)
            manifest = fetch_checkpoint(run.store, checkpoint, partial)
            if runtime.saves_weights:  # for `load_model`
                (partial / MANIFEST).write_bytes(plain_manifest(manifest, partial))
            target.mkdir(exist_ok=True)
            for entry in sorted(partial.iterdir(), key=lambda path: path.name == MANIFEST):
                entry.replace(target / entry.name)
    except DamagedCheckpoint as error:
        raise StoreError(str(error)) from None
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    if checkpoint == trial.kept:
        return trial.checkpoint_note
    return "This is the trial's newest checkpoint, and it is not known of which step."
