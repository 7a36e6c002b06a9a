"""A store that lasts as long as its process, for replays."""

import copy
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Self, TypeVar

from nasop.store.base import Store, check_key, prefix_of

T = TypeVar("T")


class MemoryStore(Store):
    def __init__(self, objects: dict[str, bytes] | None = None) -> None:
        self.objects = {} if objects is None else objects
        self.url = "memory://store"
        self._prefix = ""

    def child(self, folder: str) -> Self:
        child = copy.copy(self)
        child._prefix += prefix_of(folder)
        child.url = f"memory://store/{child._prefix}".rstrip("/")
        return child

    def get(self, key: str, limit: int | None = None) -> bytes | None:
        data = self._call(self.objects.get, self._path(key))
        return data and data[:limit]

    def put(self, key: str, data: bytes) -> None:
        self._call(self.objects.__setitem__, self._path(key), data)

    def create(self, key: str, data: bytes) -> bool:
        is_new = self._path(key) not in self.objects
        self._call(self.objects.setdefault, self._path(key), data)
        return is_new

    def upload(self, key: str, source: Path) -> None:
        self.put(key, source.read_bytes())

    def copy(self, key: str, new_key: str) -> None:
        self.put(new_key, self.objects[self._path(key)])

    def download(self, key: str, target: Path) -> bool:
        if (data := self.get(key)) is not None:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(data)
        return data is not None

    def keys(self, folder: str, after: str = "") -> list[str]:
        start, cut = self._prefix + prefix_of(folder), len(self._prefix)
        paths: list[str] = self._call(list, self.objects)
        return sorted(path[cut:] for path in paths if path.startswith(start) and path[cut:] > after)

    def sizes(self, folder: str) -> dict[str, int]:
        return {key: len(self.get(key) or b"") for key in self.keys(folder)}

    def folders(self, folder: str) -> list[str]:
        rests = (key.removeprefix(prefix_of(folder)) for key in self.keys(folder))
        return sorted({rest.split("/")[0] for rest in rests if "/" in rest})

    def delete(self, keys: Iterable[str]) -> None:
        for key in list(keys):
            self._call(self.objects.pop, self._path(key), None)

    def _path(self, key: str) -> str:
        return self._prefix + check_key(key)

    def _call(self, function: Callable[..., T], *arguments: Any) -> T:
        """Every access goes through here, so that a subclass can make it fail."""
        return function(*arguments)
