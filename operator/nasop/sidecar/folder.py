"""What a checkpoint folder holds."""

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
    return dict(_entries(folder, ""))


def is_log(path: str) -> bool:
    """Logs are written all the time, and any beginning of one is whole."""
    name = path.rpartition("/")[2]
    return name.endswith((".log", ".jsonl")) or "tfevents" in name


def without_logs(found: Survey) -> Survey:
    return {path: mark for path, mark in found.items() if not is_log(path)}


def _entries(folder: Path, prefix: str) -> Iterator[tuple[str, Mark]]:
    with suppress(FileNotFoundError):
        for path in folder.iterdir():
            if path.name.endswith((".tmp", ".partial")) or path.name.startswith("tmp-"):
                continue
            with suppress(FileNotFoundError):
                name, facts = prefix + path.name, path.lstat()
                if stat.S_ISDIR(facts.st_mode):
                    yield name, Mark(stat.S_IFDIR)
                    yield from _entries(path, f"{name}/")
                elif stat.S_ISREG(facts.st_mode) or stat.S_ISLNK(facts.st_mode):
                    yield name, Mark(facts.st_mode, facts.st_ino, facts.st_size, facts.st_ctime_ns)
