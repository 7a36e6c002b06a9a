"""A store in a folder: each key is a file."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from nasop.store.base import HIDDEN, Store, StoreError, check_key, prefix_of
from nasop.store.files import explained, link_file, make_folder, sync_folder, write_file


class FolderStore(Store):
    def __init__(self, path: Path | str) -> None:
        # Unlike Path's own methods, these neither touch the disk nor raise.
        self.url = os.path.abspath(os.path.expanduser(path))  # noqa: PTH100, PTH111
        self.path = Path(self.url)

    def child(self, folder: str) -> "FolderStore":
        return FolderStore(self.path / prefix_of(folder))

    def get(self, key: str, limit: int | None = None) -> bytes | None:
        path = self._file(key)
        with explained("read", path):
            file = self._open(path)
            if file is None:
                return None
            with file:
                return file.read(limit)

    def put(self, key: str, data: bytes) -> None:
        path = self._file(key)
        with explained("write", path):
            write_file(path, io.BytesIO(data))

    def create(self, key: str, data: bytes) -> bool:
        path = self._file(key)
        with explained("write", path):
            return write_file(path, io.BytesIO(data), replace=False)

    def upload(self, key: str, source: Path) -> None:
        path = self._file(key)
        with explained("read", source), source.open("rb") as file, explained("write", path):
            write_file(path, file)

    def copy(self, key: str, new_key: str) -> None:
        path = self._file(new_key)
        with explained("write", path):
            link_file(self._file(key), path)

    def download(self, key: str, target: Path) -> bool:
        path = self._file(key)
        with explained("read", path):
            file = self._open(path)
        if file is None:
            return False
        with file, explained("write", target):
            return write_file(target, file)

    def keys(self, folder: str, after: str = "") -> list[str]:
        prefix = prefix_of(folder)
        with explained("list", self.path / prefix):
            return sorted(key for key in self._walk(prefix) if key > after)

    def sizes(self, folder: str) -> dict[str, int]:
        sizes, seen = {}, set()
        for key in self.keys(folder):
            with explained("read", self.path / key), suppress(FileNotFoundError):
                found = (self.path / key).lstat()
                sizes[key] = 0 if (found.st_dev, found.st_ino) in seen else found.st_size
                seen.add((found.st_dev, found.st_ino))
        return sizes

    def folders(self, folder: str) -> list[str]:
        prefix = prefix_of(folder)
        with explained("list", self.path / prefix):
            names = [e.name for e in self._entries(prefix) if e.is_dir(follow_symlinks=False)]
            # As in S3, a folder exists only through its keys.
            return sorted(name for name in names if any(self._walk(f"{prefix}{name}/")))

    def delete(self, keys: Iterable[str]) -> None:
        for key in keys:
            path = self._file(key)
            with explained("delete", path):
                if path.is_file():
                    path.unlink(missing_ok=True)
                    sync_folder(path.parent)
            with suppress(OSError):  # ends at the first folder that is not empty
                for folder in path.parents[: key.count("/")]:
                    folder.rmdir()

    @contextmanager
    def lock(self) -> Iterator[None]:
        """An exclusive lock, which the kernel releases if this process dies."""
        from filelock import FileLock, Timeout  # not for the commands that only read

        lock = FileLock(self.path / f"{HIDDEN}lock", blocking=False, fallback_to_soft=False)
        with ExitStack() as stack:
            with explained("lock", self.path):
                make_folder(self.path)
                try:
                    stack.enter_context(lock)
                except Timeout:
                    raise StoreError(f"another `nasop run` holds this run: {self.url}") from None
            yield

    def _file(self, key: str) -> Path:
        return self.path / check_key(key)

    def _open(self, path: Path) -> io.BufferedReader | None:
        if path.is_file():  # opening a pipe would block
            with suppress(FileNotFoundError):
                return path.open("rb")
        self._check_is_folder()
        return None

    def _check_is_folder(self) -> None:
        """A store whose path leads through a file is a mistake, and must not read as empty."""
        with suppress(FileNotFoundError):
            os.stat(f"{self.url}/")  # noqa: PTH116 (Path would drop the slash)

    def _entries(self, prefix: str) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(f"{self.url}/{prefix}") as entries:
                return [entry for entry in entries if not entry.name.startswith(HIDDEN)]
        except (FileNotFoundError, NotADirectoryError):
            self._check_is_folder()
            return []

    def _walk(self, prefix: str) -> Iterator[str]:
        for entry in self._entries(prefix):
            if entry.is_dir(follow_symlinks=False):
                yield from self._walk(f"{prefix}{entry.name}/")
            elif entry.is_file():
                yield prefix + entry.name
