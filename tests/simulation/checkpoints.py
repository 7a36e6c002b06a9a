"""As tests.checkpoints, for a store in memory. A temporary folder costs more than a whole step."""

import hashlib
from types import SimpleNamespace

from nasop.store.checkpoints import CheckpointWriter
from nasop.store.manifests import DamagedCheckpoint, Entry, Manifest, read_manifest


def save_checkpoint(store, checkpoint, files, **manifest):
    entries = {name: Entry(sha256=_digest(data)) for name, data in files.items()}
    paths = {_digest(data): SimpleNamespace(read_bytes=lambda d=data: d) for data in files.values()}
    CheckpointWriter(store).save(checkpoint, Manifest(entries=entries, **manifest), paths)


def load_checkpoint(store, checkpoint):
    manifest, files = read_manifest(store, checkpoint), {}
    for name, key in manifest.file_keys(checkpoint).items():
        files[name] = data = store.get(key)
        if data is None or _digest(data) != manifest.entries[name].sha256:
            raise DamagedCheckpoint(f"checkpoint {checkpoint} lacks {name!r}, or it has changed")
    return files


def _digest(data):
    return hashlib.sha256(data).hexdigest()
