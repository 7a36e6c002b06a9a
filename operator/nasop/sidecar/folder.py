"""What a checkpoint folder holds."""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Mark(NamedTuple):
    """It differs once an entry has changed."""

    mode: int
    inode: int = 0
    size: int = 0
    changed: int = 0  # nanoseconds since 1970


Survey = dict[str, Mark]  # by path within the folder


def survey(folder: Path) -> Survey:
    """Less what is named as temporary. Raises OSError, unless an entry merely vanishes."""
    return dict(_entries(str(folder), ""))


def clear(folder: Path) -> None:
    """It stays itself, as it may be a volume."""
    for path in folder.iterdir():
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()


def is_log(path: str) -> bool:
    """Logs are written all the time, and any beginning of one is whole."""
    name = path.rpartition("/")[2]
    return name.endswith((".log", ".jsonl")) or "tfevents" in name


def without_logs(found: Survey) -> Survey:
    return {path: mark for path, mark in found.items() if not is_log(path)}


def last_written(found: Survey) -> float | None:
    """Of the files that may hold a model. A small one beside them may change at every step."""
    marks = (mark for path, mark in without_logs(found).items() if not is_record(path))
    files = [mark for mark in marks if stat.S_ISREG(mark.mode)]
    largest = max((mark.size for mark in files), default=0)
    return max((mark.changed / 1e9 for mark in files if mark.size >= largest / 100), default=None)


def is_record(path: str) -> bool:
    """It may be a checkpoint, but if it is found open it is a log, or a lock."""
    return path.endswith((".csv", ".tsv", ".out", ".err", "log.txt", ".lock"))


def _entries(folder: str, prefix: str) -> Iterator[tuple[str, Mark]]:
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name.endswith((".tmp", ".partial")) or entry.name.startswith("tmp-"):
                continue
            try:
                name, facts = prefix + entry.name, entry.stat(follow_symlinks=False)
            except FileNotFoundError:
                continue
            if stat.S_ISDIR(facts.st_mode):
                yield name, Mark(stat.S_IFDIR)
                yield from _entries(entry.path, f"{name}/")
            elif stat.S_ISREG(facts.st_mode) or stat.S_ISLNK(facts.st_mode):
                yield name, Mark(facts.st_mode, facts.st_ino, facts.st_size, facts.st_ctime_ns)
