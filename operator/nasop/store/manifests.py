"""What a checkpoint holds, in each format that was released. See docs/storage.md."""

import json
import posixpath
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

from nasop.protocol import decode
from nasop.store.base import Store

MANIFEST = "manifest.json"
VERSION = 2
_NAME = re.compile(r"[-0-9a-f]+")  # a SHA-256 or a checkpoint's, which become part of a key


class DamagedCheckpoint(Exception):
    """It is missing, partial or fails its checksum, so trying again will not help."""


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A file, or else a symbolic link, or else a folder."""

    sha256: str | None = None
    executable: bool = False
    link: str | None = None
    source: str | None = None  # the name of an earlier checkpoint, if the file is stored there


@dataclass(frozen=True, kw_only=True)
class Manifest:
    version: int = VERSION
    entries: dict[str, Entry] = field(default_factory=dict)  # by path
    # A program ended in the middle of writing. It counts once it is known to have succeeded.
    doubtful: bool = False
    written: float | None = None  # when a program last changed its large files
    together: list[str] = field(default_factory=list)  # the files that its every save rewrites

    def to_bytes(self) -> bytes:
        entries = {
            path: {name: value for name, value in asdict(entry).items() if value}
            for path, entry in self.entries.items()
        }
        document = {"version": self.version, "entries": entries, "doubtful": self.doubtful}
        hints = {"written": self.written, "together": self.together}
        document |= {name: value for name, value in hints.items() if value}
        return json.dumps(document, indent=1, sort_keys=True).encode()

    def file_keys(self, checkpoint: str) -> dict[str, str]:
        """Where each of its files is stored, by path."""
        return {
            path: self._key(checkpoint, path, entry.sha256, entry.source)
            for path, entry in self.entries.items()
            if entry.sha256
        }

    def _key(self, checkpoint: str, path: str, sha256: str, source: str | None) -> str:
        parent = posixpath.dirname(checkpoint)
        if is_save(checkpoint):
            return posixpath.join(posixpath.dirname(parent), "files", sha256)
        folder = posixpath.join(parent, source) if source else checkpoint
        return posixpath.join(folder, path if self.version == 1 else sha256)


def is_save(checkpoint: str) -> bool:
    """Whether it has the format "saves 1", in which a checkpoint is called after its manifest."""
    return checkpoint.endswith(".json")


def manifest_key(checkpoint: str) -> str:
    return checkpoint if is_save(checkpoint) else posixpath.join(checkpoint, MANIFEST)


def read_manifest(store: Store, checkpoint: str) -> Manifest:
    url = store.child(checkpoint).url
    if (data := store.get(manifest_key(checkpoint))) is None:
        raise DamagedCheckpoint(f"checkpoint {url} is missing or was never finished")
    try:
        match json.loads(data):
            case {"version": int(version)} if version > VERSION:
                cause = f"has format {version}, and this nasop reads up to {VERSION}"
                raise DamagedCheckpoint(f"checkpoint {url} {cause}")
            case {"version": 1, "files": dict(files)} if files:
                entries = {path: Entry(sha256=str(file["sha256"])) for path, file in files.items()}
                return Manifest(version=1, entries=entries)
            case {"entries": dict()}:
                manifest = decode(Manifest, data)
                names = (n for e in manifest.entries.values() for n in (e.sha256, e.source))
                if all(map(_NAME.fullmatch, filter(None, names))):
                    return manifest
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    raise DamagedCheckpoint(f"checkpoint {url}: its manifest is unreadable")


def plain_manifest(manifest: Manifest, folder: Path) -> bytes:
    """For a folder in which the files lie under their own names. That is version 1."""
    files = {
        path: {"bytes": (folder / path).stat().st_size, "sha256": entry.sha256}
        for path, entry in manifest.entries.items()
    }
    return json.dumps({"version": 1, "files": files}, indent=2, sort_keys=True).encode()
