"""A spool's chunks as lines, each numbered with the time at which it was printed."""

from nasop.backends.local.spool import Chunk
from nasop.records.lines import LineSplitter

Lines = list[tuple[int, bytes]]


class OutputLines:
    """A line gets the same number wherever in the stream the reading began."""

    def __init__(self) -> None:
        self._splitter = LineSplitter()
        self._offset = self._time = 0
        self._is_cut = False  # the line at hand has lost its beginning

    def feed(self, chunk: Chunk) -> Lines:
        if chunk.offset != self._offset:
            self._splitter, self._is_cut = LineSplitter(), not chunk.starts_line
        self._offset, self._time, data = chunk.offset + len(chunk.data), chunk.time, chunk.data
        if self._is_cut:
            end = data.replace(b"\r", b"\n").find(b"\n")
            self._is_cut, data = end < 0, data[end:] if end >= 0 else b""
        return _numbered(self._splitter.feed(data), chunk.time)

    def finish(self) -> Lines:
        """A last line that has no end."""
        return _numbered(self._splitter.finish(), self._time + 1)


def whole_lines(chunk: Chunk) -> Lines:
    """Of a chunk that a sidecar has cut into lines already."""
    return _numbered(chunk.data.split(b"\n") if chunk.data else [], chunk.time)


def _numbered(lines: list[bytes], last: int) -> Lines:
    """Counted back from the last, as the first may be lost to a reader that begins here."""
    return list(enumerate(lines, last - len(lines) + 1))
