"""Tells a save of several files that is under way from one that is finished.

A program writes the same files in each save, perhaps under a new number. Once one of them has
been written again, the save is unfinished until the others have been too.
"""

import json
import re
import stat
from collections.abc import Iterable

from nasop.sidecar.folder import Survey

MAX_FILES = 1000
_STEP = re.compile(r"^([^0-9]*+)[0-9]++(?!-of-[0-9])")  # the first number, unless it counts shards


class SaveCycle:
    def __init__(self, found: Survey, together: Iterable[str] = ()) -> None:
        self._seen = found
        self._usual = set(together) or None  # what every save so far has written
        self._current: set[str] = set()

    def to_json(self) -> str:
        """For a sidecar that takes over from this one."""
        newest = max((mark.changed for mark in self._seen.values()), default=0)
        usual = None if self._usual is None else sorted(self._usual)
        return json.dumps([usual, sorted(self._current), newest])

    @classmethod
    def from_json(cls, text: str, found: Survey) -> "SaveCycle":
        usual, current, newest = json.loads(text)
        cycle = cls({path: mark for path, mark in found.items() if mark.changed <= newest})
        cycle._usual, cycle._current = None if usual is None else set(usual), set(current)
        return cycle

    @property
    def together(self) -> list[str]:
        return sorted(self._current if self._usual is None else self._usual)[:MAX_FILES]

    @property
    def is_first(self) -> bool:
        """Nothing is known yet of what a save consists of."""
        return self._usual is None

    @property
    def missing(self) -> set[str]:
        """What the save that is under way has yet to write."""
        usual = self._usual or set()
        return usual - self._current if usual & self._current else set()

    def observe(self, found: Survey) -> None:
        """For when no file is open, as one that grows would seem to be written again."""
        changed = [
            (mark.changed, path)
            for path, mark in found.items()
            if stat.S_ISREG(mark.mode) and self._seen.get(path) != mark
        ]
        self._seen = found
        for _, path in sorted(changed):
            if (name := _STEP.sub(r"\1#", path)) in self._current:
                self.close()
            self._current.add(name)

    def close(self) -> None:
        """The save is over, so whatever it has not written is no part of every save."""
        self._usual = self._current if self._usual is None else self._usual & self._current
        self._current = set()
