"""Tells whether a program is in the middle of writing to its checkpoint folder."""

import math
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from nasop.sidecar.cycle import SaveCycle
from nasop.sidecar.folder import Survey, is_record, survey, without_logs

# A file that stays open this long without a change is merely held.
HELD = 300.0
# A writer that is gone may have been killed. It was not, if the program outlives it by this long.
OUTLIVED = 1.0
# A save that lacks some of its usual files for this long is finished without them.
GAP = 10.0


class Watch:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._seen: Survey = {}
        self._writers: set[Path] = set()
        self._last_writing = -math.inf
        self.changed, self.has_changed = time.monotonic(), False
        self.unfinished: list[str] = []  # the files that were being written when it last ran
        self.appended: frozenset[str] = frozenset()
        self.cycle = SaveCycle({})
        self.survey_cost = self.search_cost = 0.0  # CPU seconds: for the folder, and for open files

    def follow_saves(self, found: Survey) -> None:
        vital = without_logs(found).items()
        self.cycle.observe({p: m for p, m in vital if not (is_record(p) or p in self.appended)})

    def look(self, saved: Survey, is_running: Callable[[], bool]) -> Survey | None:
        """What the folder holds, if that is new and the program still runs. Raises OSError."""
        began = time.thread_time()
        found, now = survey(self._folder), time.monotonic()
        self.survey_cost = (surveyed := time.thread_time()) - began
        if (vital := without_logs(found)) == without_logs(saved):
            self.unfinished = []
            return None
        if vital != self._seen:
            self._seen, self.changed, self.has_changed = vital, now, True
        opened = list(_open_for_writing(self._folder, vital))
        self.search_cost = time.thread_time() - surveyed
        self.appended |= {path for _, path, is_log in opened if is_log}
        held = (time.time() - HELD) * 1e9
        writing = [(by, path) for by, path, log in opened if not log and found[path].changed > held]
        # Asked only now, as death closes files too.
        were_closed = all(map(_is_alive, self._writers))
        if not is_running():
            return None
        if writing:
            self._writers, self._last_writing = {process for process, _ in writing}, now
            self.unfinished = sorted({path for _, path in writing})
        elif were_closed or now >= self._last_writing + OUTLIVED:
            self.unfinished = []
        if not self.unfinished:
            self.follow_saves(found)
            if self.cycle.missing and now >= self.changed + GAP:
                self.cycle.close()
        return found


def is_cut_short(found: Survey, saved: Survey) -> bool:
    """Whether a file was begun again in its place, and lacks much of what it had.

    A write can be too brief for any look, and another user's open files cannot be seen.
    """
    pairs = ((mark, saved[path]) for path, mark in without_logs(found).items() if path in saved)
    return any(
        new.size < 0.9 * old.size and (new.size == 0 or old.size - new.size > 4096)
        for new, old in pairs
        if stat.S_ISREG(new.mode) and new.inode == old.inode
    )


def other_processes() -> list[Path]:
    return [each for each in Path("/proc").glob("[0-9]*") if int(each.name) not in (1, os.getpid())]


def _open_for_writing(folder: Path, found: Survey) -> Iterator[tuple[Path, str, bool]]:
    """A process, its file, and whether it only appends. Only Linux tells."""
    root = folder.resolve()
    paths = {str(root / path): path for path in found}
    for process in other_processes():
        with suppress(OSError):
            for descriptor in (process / "fd").iterdir():
                with suppress(OSError, IndexError):
                    if path := paths.get(str(descriptor.readlink())):
                        info = (process / "fdinfo" / descriptor.name).read_text()
                        flags = int(info.partition("flags:")[2].split()[0], 8)
                        if flags & (os.O_WRONLY | os.O_RDWR):
                            yield (
                                process,
                                path,
                                bool(flags & os.O_APPEND or is_record(path)),
                            )


def _is_alive(process: Path) -> bool:
    """A dying process loses this link before its files are closed."""
    with suppress(OSError):
        return bool((process / "exe").readlink())
    return False
