"""Writing local files so that a crash or a full disk leaves all of a file or none."""

import errno
import io
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from nasop.store.base import HIDDEN, StoreError

_TEMPORARY = re.compile(re.escape(HIDDEN) + "[0-9a-f]{32}")
_CAUSES = {
    errno.ENOSPC: "the disk is full",
    errno.EDQUOT: "the disk is full (over quota)",
    errno.EACCES: "access denied",
    errno.EPERM: "access denied",
    errno.EROFS: "access denied (read-only file system)",
    errno.EISDIR: "it is a folder",
    errno.ENOTDIR: "a file stands where a folder should be",
}


@contextmanager
def explained(verb: str, path: Path) -> Iterator[None]:
    """Turns an OSError into a StoreError."""
    try:
        yield
    except OSError as error:
        cause = _CAUSES.get(error.errno or 0) or error.strerror or str(error)
        raise StoreError(f"cannot {verb} {path}: {cause}") from error


def write_file(
    target: Path, source: IO[bytes], *, replace: bool = True, like: Path | None = None
) -> bool:
    """Atomic and durable. False if `target` exists and is not to be replaced.

    It gets the permissions of `like`, unless those would lock out that file's owner.
    """
    folder = target.parent
    temporary, is_moved = folder / f"{HIDDEN}{uuid.uuid4().hex}", False
    try:
        with _open_new(temporary) as file:
            if like and like.stat().st_uid == temporary.stat().st_uid:
                shutil.copymode(like, temporary)
            shutil.copyfileobj(source, file, 1 << 20)
            file.flush()
            os.fsync(file.fileno())
        if replace:
            temporary.replace(target)
            is_moved = True
        written = replace or _link(temporary, target)
    finally:
        if not is_moved:
            with suppress(OSError):
                temporary.unlink()
    sync_folder(folder)
    return written


def link_file(source: Path, target: Path) -> None:
    """Atomic and durable."""
    make_folder(target.parent)
    _link(source, temporary := target.with_name(f"{HIDDEN}{uuid.uuid4().hex}"))
    temporary.replace(target)
    temporary.unlink(missing_ok=True)  # which is left if the two were one file already
    sync_folder(target.parent)


def remove_temporaries(folder: Path) -> None:
    """Those that killed writers have left, at any depth. Nobody may be writing there."""
    for top, _, names in os.walk(folder):
        for name in filter(_TEMPORARY.fullmatch, names):
            with suppress(OSError):
                Path(top, name).unlink()


def make_folder(folder: Path) -> None:
    if folder.is_dir():
        return
    make_folder(folder.parent)
    with suppress(FileExistsError):
        folder.mkdir()
    sync_folder(folder.parent)


def sync_folder(folder: Path) -> None:
    """Makes the folder's list of names durable."""
    if not hasattr(os, "O_DIRECTORY"):  # Windows cannot open a folder
        return
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        return  # emptied and removed meanwhile
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network file systems
            raise
    finally:
        os.close(descriptor)


def _open_new(path: Path) -> IO[bytes]:
    # A delete elsewhere may remove the folder, while it is empty, between our two steps.
    for _ in range(100):
        with suppress(FileNotFoundError):
            return path.open("xb", io.DEFAULT_BUFFER_SIZE)  # a size spares some system calls
        with suppress(FileNotFoundError):
            make_folder(path.parent)
    return path.open("xb")


def _link(source: Path, target: Path) -> bool:
    try:
        os.link(source, target)
    except FileExistsError:
        return False
    except OSError as error:
        if error.errno in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            raise StoreError(
                f"cannot write {target}: this file system has no hard links, which the journal "
                "needs; use a folder on another disk, or S3"
            ) from error
        raise
    return True
