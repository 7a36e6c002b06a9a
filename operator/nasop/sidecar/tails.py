"""Follows a metrics file or a folder of event files, and gives what is new as lines."""

import copy
import json
import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import dropwhile, groupby, islice
from pathlib import Path
from typing import Any

from nasop.protocol import SidecarConfig
from nasop.records.event_reader import Scalar, read_scalars
from nasop.records.lines import MAX_LINE_BYTES, LineSplitter

# One look reads at most so much, which bounds the memory that a flood costs.
CHUNK_BYTES, CHUNK_SCALARS = 1 << 18, 20_000
_RECOGNISED_BYTES, _RECOGNISED_LINES = 4096, 10_000
# Of a table: cells that are names, so that nothing in it can be taken for a report.
_COLUMN = rb'"?+(?: ?+[A-Za-z_][\w/.@%()-]*+)*+"?+'
_HEADER = re.compile(rb"%s(?:[,;\t]%s)++" % (_COLUMN, _COLUMN))


class FileTail:
    """What the file holds at the start is of an earlier attempt.

    Some writers rewrite the whole file for each report. Then it is read from its first new line.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._splitter = path, LineSplitter()
        self._position, self._before = 0, b""  # the bytes that lead up to the position
        # The hashes of its lines, and of those that it had before it was rewritten.
        self._recent: deque[int] = deque(maxlen=_RECOGNISED_LINES)
        self._repeats: set[int] = set()
        self._old_since: int | None = None  # when it was last written, until anything is read
        self._header: list[bytes] = []  # without which rows that are added cannot be read
        with suppress(OSError), path.open("rb") as file:
            first = file.readline(MAX_LINE_BYTES).rstrip()
            self._header = [first] if _HEADER.fullmatch(first) else []
            file.seek(max(0, file.seek(0, 2) - _RECOGNISED_BYTES))
            self._before, self._position = file.read(), file.tell()
            self._old_since = os.fstat(file.fileno()).st_mtime_ns

    def read(self, is_last: bool = False) -> list[bytes] | None:
        """None if there is nothing new. Raises OSError."""
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            facts = os.fstat(file.fileno())
            is_touched = self._old_since not in (None, facts.st_mtime_ns)
            if is_last and is_touched and facts.st_size == self._position:
                self._position, self._before = 0, b""  # it has written just what was there
            file.seek(self._position - len(self._before))
            lines = []
            if file.read(len(self._before)) != self._before:
                self._position, self._before, lines = file.seek(0), b"", self.finish()
                self._repeats.update(self._recent)
                self._recent.clear()
            if (chunk := file.read(CHUNK_BYTES)) or lines:
                lines += self._header if self._position else []
                self._position, self._old_since = self._position + len(chunk), None
                self._header = []
                self._before = (self._before + chunk)[-_RECOGNISED_BYTES:]
                return lines + self._new(self._splitter.feed(chunk))
        return None

    def finish(self) -> list[bytes]:
        """A last line that has no end."""
        return self._new(self._splitter.finish())

    def bookmark(self) -> Any:
        """How far it has read, as JSON can hold it."""
        unended = b"".join(copy.deepcopy(self._splitter).finish())
        texts = self._before.decode("latin-1"), unended.decode("latin-1")
        return self._position, self._old_since, *texts

    def resume(self, bookmark: Any, lines: list[bytes]) -> None:
        """Goes on from another's bookmark. `lines` are those that it gave."""
        self._position, self._old_since, before, unended = bookmark
        self._before = before.encode("latin-1")
        self._splitter.feed(unended.encode("latin-1"))
        self._recent.extend(map(hash, lines))

    def _new(self, lines: list[bytes]) -> list[bytes]:
        self._recent.extend(map(hash, lines))
        if new := list(dropwhile(lambda line: hash(line) in self._repeats, lines)):
            self._repeats.clear()
        return new


class EventsTail:
    """The scalars of one step become one line of JSON."""

    def __init__(self, folder: Path, names: list[str]) -> None:
        self._folder, self._names = folder, names
        self._positions = {path: path.stat().st_size for path in self._files()}

    def read(self, is_last: bool = False) -> list[bytes] | None:
        scalars = sorted((each for path in self._files() for each in self._news(path)), key=_time)
        lines = []
        for step, together in groupby(scalars, lambda scalar: scalar.step):
            metrics: dict[str, float] = {}
            for _, _, name, value in together:
                if name in metrics:  # a writer that gives no steps
                    lines.append({"step": step} | metrics)
                    metrics = {}
                metrics[name] = value
            lines.append({"step": step} | metrics)
        return [json.dumps(line).encode() for line in lines] or None

    def finish(self) -> list[bytes]:
        return []

    def bookmark(self) -> Any:
        return {str(path): position for path, position in self._positions.items()}

    def resume(self, bookmark: Any, lines: list[bytes]) -> None:
        self._positions = {Path(path): position for path, position in bookmark.items()}

    def _files(self) -> list[Path]:
        walk = os.walk(self._folder)
        return [Path(top, name) for top, _, names in walk for name in names if "tfevents" in name]

    def _news(self, path: Path) -> Iterator[Scalar]:
        """A tag that the spec names with a folder before it gets its own folder's name."""
        inner = path.parent.relative_to(self._folder).parts
        with suppress(FileNotFoundError), path.open("rb") as file:
            file.seek(self._positions.get(path, 0))
            for scalar in islice(read_scalars(file), CHUNK_SCALARS):
                tag, names = scalar.tag, self._names
                options = ["/".join([*inner[start:], tag]) for start in range(len(inner))]
                is_by_folder = tag not in names and any(n.endswith(f"/{tag}") for n in names)
                usual = options[-1] if options and is_by_folder else tag
                yield scalar._replace(tag=next((n for n in options if n in names), usual))
            self._positions[path] = file.tell()


Tail = FileTail | EventsTail


def tail_of(config: SidecarConfig) -> Tail | None:
    if config.events_dir:
        return EventsTail(Path(config.events_dir), config.metric_names)
    return FileTail(Path(config.metrics_file)) if config.metrics_file else None


def _time(scalar: Scalar) -> float:
    return scalar.time
