"""Checkpoints as small maps from a file's name to its bytes."""

import hashlib
from pathlib import Path
from tempfile import TemporaryDirectory

from nasop.store.checkpoints import CheckpointWriter, fetch_temporarily
from nasop.store.manifests import Entry, Manifest, read_manifest


def files_in(folder):
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


def save_checkpoint(store, checkpoint, files, writer=None):
    digests = {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}
    manifest = Manifest(entries={name: Entry(sha256=digest) for name, digest in digests.items()})
    with TemporaryDirectory() as folder:
        for name, digest in digests.items():
            Path(folder, digest).write_bytes(files[name])
        paths = {digest: Path(folder, digest) for digest in digests.values()}
        (writer or CheckpointWriter(store)).save(checkpoint, manifest, paths)


def load_checkpoint(store, checkpoint):
    with fetch_temporarily(store, checkpoint) as folder:
        return files_in(folder)


def damage(store, checkpoint, name, data=b"noise"):
    store.put(read_manifest(store, checkpoint).file_keys(checkpoint)[name], data)


def to_files(checkpoint):
    """Of the trainer's."""
    with TemporaryDirectory() as folder:
        checkpoint.write(Path(folder))
        return files_in(folder)


def from_files(files):
    from nasop_trial.model import Checkpoint

    with TemporaryDirectory() as folder:
        for name, data in files.items():
            Path(folder, name).write_bytes(data)
        return Checkpoint.read(Path(folder))
