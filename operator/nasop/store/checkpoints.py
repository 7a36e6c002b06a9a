"""A checkpoint is a folder's contents at one moment. It exists once its manifest does.

Files are streamed, and stored under their SHA-256. One that has not changed since the writer's
previous checkpoint is not sent again. Any other goes into the new checkpoint's own folder, so an
upload never meets the removal of an older checkpoint, and the two need no lock.

Calls raise StoreError, and can be repeated.
"""

import hashlib
import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from nasop.store import layout
from nasop.store.base import Store, StoreError
from nasop.store.files import explained
from nasop.store.manifests import (
    DamagedCheckpoint,
    Entry,
    Manifest,
    manifest_key,
    read_manifest,
)

# A checkpoint's writer and sequence number. So a pod that was given up, but still reaches the
# store, can neither replace nor outrank the checkpoints of its successor.
Position = tuple[int, int]

_NUMBERED = re.compile(r"/([0-9]+)-([0-9]+)(?:\.json)?$")


class CheckpointWriter:
    """Saves one trial's checkpoints, each after the one before."""

    def __init__(self, store: Store, named: Collection[str] = ()) -> None:
        """The files that are `named` are also to be found under their own names."""
        self._store, self._named = store, named
        self.stored: dict[str, str] = {}  # the keys of the previous one's files, by SHA-256

    def follow(self, checkpoint: str, manifest: Manifest) -> None:
        """Takes this for the previous one."""
        keys = manifest.file_keys(checkpoint).values() if manifest.version > 1 else []
        self.stored = {posixpath.basename(key): key for key in keys}

    def save(self, checkpoint: str, manifest: Manifest, files: Mapping[str, Path]) -> None:
        """`files` has those that are not `stored`, by SHA-256. It never replaces a checkpoint."""
        entries = {
            path: replace(entry, source=self.stored[entry.sha256].split("/")[-2])
            for path, entry in manifest.entries.items()
            if entry.sha256 in self.stored
        }
        manifest = replace(manifest, entries=manifest.entries | entries)
        if (existing := self._store.get(manifest_key(checkpoint))) is None:
            for digest in sorted(files.keys() - self.stored.keys()):
                self._store.upload(f"{checkpoint}/{digest}", files[digest])
            for path, key in manifest.file_keys(checkpoint).items():
                if path in self._named:
                    self._store.copy(key, f"{checkpoint}/{path}")
            self._store.put(manifest_key(checkpoint), manifest.to_bytes())
        elif existing != manifest.to_bytes():
            url = self._store.child(checkpoint).url
            raise StoreError(f"cannot write {url}: another checkpoint is already there")
        self.follow(checkpoint, manifest)

    def save_folder(self, checkpoint: str, folder: Path) -> None:
        """Of plain files that nothing changes meanwhile."""
        digests = {path: digest_of(path) for path in folder.iterdir()}
        entries = {path.name: Entry(sha256=digest) for path, digest in digests.items()}
        self.save(checkpoint, Manifest(entries=entries), {d: path for path, d in digests.items()})


def fetch_checkpoint(
    store: Store, checkpoint: str, target: Path, only: str | None = None
) -> Manifest:
    """Into an empty folder: all of it, or one file. Raises DamagedCheckpoint too, and OSError."""
    manifest, url = read_manifest(store, checkpoint), store.child(checkpoint).url
    keys, entries = manifest.file_keys(checkpoint), manifest.entries
    # Links come last and deepest first, so that nothing is ever written through one.
    for name in sorted(entries, key=lambda name: (bool(entries[name].link), -len(name))):
        entry, path = entries[name], target / name
        if any(part in ("", ".", "..") for part in name.split("/")):
            raise DamagedCheckpoint(f"checkpoint {url} names {name!r}, outside its folder")
        if only not in (None, name):
            continue
        path.parent.mkdir(parents=True, exist_ok=True)
        if entry.link and path.exists():
            raise DamagedCheckpoint(f"checkpoint {url} has files within the link {name!r}")
        if entry.link:
            path.symlink_to(entry.link)
        elif not entry.sha256:
            path.mkdir(exist_ok=True)
        elif not store.download(keys[name], path):
            raise DamagedCheckpoint(f"checkpoint {url} lacks {name!r}")
        elif digest_of(path) != entry.sha256:
            raise DamagedCheckpoint(f"checkpoint {url}: {name} fails its checksum")
        else:
            path.chmod(0o755 if entry.executable else 0o644)
    return manifest


def fetch_temporarily(
    store: Store, checkpoint: str, only: str | None = None, scratch: str | None = None
) -> TemporaryDirectory[str]:
    """Raises DamagedCheckpoint too."""
    with explained("write", Path(scratch or gettempdir())), ExitStack() as on_error:
        folder = TemporaryDirectory(prefix="nasop-", dir=scratch)
        fetch_checkpoint(store, checkpoint, Path(on_error.enter_context(folder)), only)
        on_error.pop_all()
    return folder


def list_checkpoints(store: Store, trial: int) -> list[str]:
    """A trial's, oldest first. Partial ones too, and removed ones that hold a later one's files."""
    return sorted({checkpoint_of(key) for key in trial_keys(store, trial)}, key=position_of)


def newest_manifests(
    store: Store, trial: int, after: Position = (-1, -1)
) -> Iterator[tuple[str, Manifest]]:
    """Of those that can be read, the newest first."""
    for checkpoint in reversed(list_checkpoints(store, trial)):
        if position_of(checkpoint) > after:
            with suppress(DamagedCheckpoint):
                yield checkpoint, read_manifest(store, checkpoint)


def prune_checkpoints(store: Store, trial: int, is_kept: Callable[[str], bool]) -> bool:
    """Removes the others, but for the files that kept ones need. False if there was nothing."""
    keys = trial_keys(store, trial)
    if not (doomed := {key for key in keys if not is_kept(checkpoint_of(key))}):
        return False
    # Manifests go first, so that what an interruption leaves never looks whole.
    manifests = {key for key in doomed if key == manifest_key(checkpoint_of(key))}
    for checkpoint in {checkpoint_of(key) for key in keys if key not in doomed}:
        with suppress(DamagedCheckpoint):
            doomed -= set(read_manifest(store, checkpoint).file_keys(checkpoint).values())
    store.delete(sorted(manifests))
    store.delete(sorted(doomed - manifests))
    return bool(doomed)


def trial_keys(store: Store, trial: int) -> list[str]:
    """Not its folders, which some servers go on listing for a while after they were emptied."""
    return store.keys(layout.checkpoints_folder(trial)) + store.keys(layout.saves_folder(trial))


def checkpoint_of(key: str) -> str:
    """The one that a key of `trial_keys` is part of. The files of all saves count as one."""
    parts = key.split("/")
    return key if parts[2:4] == ["saves", "states"] else "/".join(parts[:4])


def position_of(checkpoint: str) -> Position:
    found = _NUMBERED.search(checkpoint)
    return (int(found[1]), int(found[2])) if found else (-1, -1)


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
