"""The interface that a folder and an S3 bucket share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path

# Names that start like this are temporary files and locks, never keys.
HIDDEN = ".nasop-"


class StoreError(Exception):
    """The store could not do it. The message names the cause and holds no secret."""


class Store(ABC):
    """Bytes under keys such as `a/b/c`.

    Calls block, are safe from any thread, and raise only StoreError, within seconds if the store
    is down. A write is atomic and durable: a reader sees all of it or none.
    """

    url: str

    @abstractmethod
    def child(self, folder: str) -> "Store":
        """The part of this store below `folder`."""

    @abstractmethod
    def get(self, key: str, limit: int | None = None) -> bytes | None:
        """The value, or its first `limit` bytes; None if there is no such key."""

    @abstractmethod
    def put(self, key: str, data: bytes) -> None: ...

    @abstractmethod
    def create(self, key: str, data: bytes) -> bool:
        """Writes unless the key exists. Of several who race, exactly one is told True."""

    @abstractmethod
    def upload(self, key: str, source: Path) -> None: ...

    @abstractmethod
    def copy(self, key: str, new_key: str) -> None:
        """Within the store. In a folder, the two share their bytes."""

    @abstractmethod
    def download(self, key: str, target: Path) -> bool:
        """False if there is no such key."""

    @abstractmethod
    def keys(self, folder: str, after: str = "") -> list[str]:
        """The sorted whole keys at any depth below `folder` that sort after the key `after`."""

    @abstractmethod
    def sizes(self, folder: str) -> dict[str, int]:
        """The bytes that each of those keys takes. What several share counts for one of them."""

    @abstractmethod
    def folders(self, folder: str) -> list[str]:
        """The sorted names of the folders directly below `folder`.

        Some S3 servers go on listing a folder for a while after its last key is deleted.
        """

    @abstractmethod
    def delete(self, keys: Iterable[str]) -> None:
        """A key that does not exist is no error."""


def check_key(key: str) -> str:
    """Refuses a key that could leave the store, or that a folder and S3 would read differently."""
    parts = key.split("/")
    if "\0" in key or any(part in ("", ".", "..") or part.startswith(HIDDEN) for part in parts):
        raise StoreError(f"{key!r} is not a usable key")
    return key


def prefix_of(folder: str) -> str:
    """What the keys below `folder` start with. The empty folder is the store's top."""
    folder = folder.removesuffix("/")
    return f"{check_key(folder)}/" if folder else ""
