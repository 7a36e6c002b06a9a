"""Gives a new trial the checkpoint of another to start from, as a warm start does."""

from pathlib import Path

from nasop.protocol import Start, StoreAddress
from nasop.sidecar.config import SDK_CHECKPOINT
from nasop.sidecar.folder import clear
from nasop.store import StoreError, open_root
from nasop.store.checkpoints import fetch_checkpoint
from nasop.store.manifests import DamagedCheckpoint


def fetch_start(at: StoreAddress, start: Start, folder: Path) -> None:
    """Into an empty folder. Raises StoreError or OSError."""
    run = open_root(at).child(start.run or at.run)
    try:
        fetch_checkpoint(run, start.checkpoint, folder)
    except DamagedCheckpoint as error:
        clear(folder)
        if not start.is_optional:
            raise StoreError(f"spec.load: {error}") from None
    # The SDK takes its step from this name, and only `trainer` carries that over.
    for path in [] if "trainer" in start.parts else list(folder.iterdir()):
        if found := SDK_CHECKPOINT.fullmatch(path.name):
            path.rename(folder / f"step-0-{found[2]}+")
