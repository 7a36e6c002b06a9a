"""A file or a folder, be it on disk, in S3 or in an archive."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from nasop.store import Store, open_store
from nasop_trial.data.source import Tick
from nasop_trial.errors import Invalid

_READERS = 8
_READ_AHEAD = 64
# What file systems, archivers and file browsers leave behind.
_LITTER = ("__MACOSX", "lost+found", "Thumbs.db", "desktop.ini")


class Place(ABC):
    where: str  # as messages name it

    def __str__(self) -> str:
        return self.where

    @property
    def name(self) -> str:
        return self.where.rstrip("/").rpartition("/")[2]

    @property
    @abstractmethod
    def is_file(self) -> bool: ...

    @abstractmethod
    def read(self) -> bytes: ...

    @abstractmethod
    def _list(self) -> Iterable["Place"]: ...

    @cached_property
    def children(self) -> dict[str, "Place"]:
        """By name, in order and without hidden files. A file has none."""
        found = sorted(self._list(), key=lambda child: child.name)
        return {c.name: c for c in found if c.name not in _LITTER and not c.name.startswith(".")}

    @property
    def folders(self) -> dict[str, "Place"]:
        return {name: child for name, child in self.children.items() if not child.is_file}

    def walk(self) -> Iterator["Place"]:
        """The files at any depth."""
        if self.is_file:
            yield self
        for child in self.children.values():
            yield from child.walk()


class OnDisk(Place):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.where = str(path)

    @property
    def is_file(self) -> bool:
        return os.path.isfile(self.path)  # noqa: PTH113 (Path's raises for a closed folder)

    def read(self) -> bytes:
        try:
            return self.path.read_bytes()
        except OSError as error:
            raise Invalid(f"cannot read {self}: {error.strerror}") from None

    def _list(self) -> Iterable[Place]:
        try:
            return [OnDisk(path) for path in self.path.iterdir()]
        except NotADirectoryError:
            return []
        except OSError as error:
            raise Invalid(f"cannot read {self}: {error.strerror}") from None


class Keyed(Place):
    """What lies at `key` among `keys`, as in a bucket or an archive."""

    def __init__(
        self, where: str, key: str, keys: Sequence[str], get: Callable[[str], bytes | None]
    ) -> None:
        self.where, self._key, self._keys, self._get = where, key, keys, get

    @property
    def is_file(self) -> bool:
        return len(self._keys) == 1 and self._keys[0] == self._key

    def read(self) -> bytes:
        content = self._get(self._key)
        if content is None:
            raise Invalid(f"{self} was deleted while the dataset was being read")
        return content

    def _list(self) -> Iterable[Place]:
        prefix = f"{self._key}/" if self._key else ""
        groups: dict[str, list[str]] = {}
        for key in self._keys:
            if key.startswith(prefix):
                groups.setdefault(key.removeprefix(prefix).partition("/")[0], []).append(key)
        return [
            Keyed(f"{self}/{name}", prefix + name, keys, self._get) for name, keys in groups.items()
        ]


@dataclass(frozen=True)
class Access:
    """How to reach the files, and whom to tell that reading them advances."""

    tick: Tick
    endpoint: str | None
    region: str | None
    run: Store | None = None  # keeps what is downloaded, for the run's other workers

    def open(self, location: str, field: str) -> Place:
        """Raises Invalid if nothing is there."""
        if location.startswith("s3://"):
            return self._open_in_s3(location.rstrip("/"), field)
        # Not Path.expanduser, which raises for a container's user with no home.
        path = Path(os.path.expanduser(location))  # noqa: PTH111
        try:
            path.stat()
        except (FileNotFoundError, NotADirectoryError):
            raise Invalid(f"{field}: there is nothing in {path.absolute()}") from None
        except OSError as error:
            raise Invalid(f"{field}: cannot read {path}: {error.strerror}") from None
        return OnDisk(path)

    def _open_in_s3(self, url: str, field: str) -> Place:
        bucket, _, key = url.removeprefix("s3://").partition("/")
        store = open_store(f"s3://{bucket}", endpoint=self.endpoint, region=self.region)
        keys = [key] if key and store.get(key, limit=1) is not None else store.keys(key)
        if not keys:
            raise Invalid(f"{field}: there is nothing in {url}")
        return Keyed(url, key, keys, store.get)


def read_all(files: Sequence[Place], tick: Tick) -> Iterator[bytes]:
    """In order, but several at a time, as in S3 each takes a round trip."""
    with ThreadPoolExecutor(_READERS) as pool:
        for start in range(0, len(files), _READ_AHEAD):
            for content in pool.map(lambda file: file.read(), files[start : start + _READ_AHEAD]):
                tick()
                yield content


def local_path(place: Place, scratch: Callable[[], Path], tick: Tick) -> Path:
    """For code that can only read from disk. What is not there is copied to `scratch`."""
    if isinstance(place, OnDisk):
        return place.path
    root, files = scratch() / place.name, list(place.walk())
    for file, content in zip(files, read_all(files, tick), strict=True):
        copy = root / file.where.removeprefix(place.where).lstrip("/")
        try:
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(content)
        except OSError as error:
            raise Invalid(f"cannot copy {file} to {copy}: {error.strerror}") from None
    return root
