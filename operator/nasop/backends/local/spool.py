"""A stream of timed chunks, of which the latest are kept on disk.

The keeper loads this file by itself, so it imports nothing from nasop.
"""

import os
import struct
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

SEGMENT_BYTES = 8 << 20
# Two segments are kept. With no reader none can be dropped, so it grows to this many and stops.
MAX_SEGMENTS = 8
# Left free while there is a reader, whose journal needs the room more.
RESERVE_BYTES = 1 << 20

HEADER = struct.Struct("<QQ?II")


class Chunk:
    def __init__(self, time: int, offset: int, starts_line: bool, data: bytes, note: bytes) -> None:
        # In nanoseconds, and later than the chunk before by more than this one has bytes.
        self.time = time
        self.offset = offset  # in the stream, which shows a reader what it has missed
        self.starts_line = starts_line
        self.data = data
        self.note = note  # the writer's own

    def to_bytes(self) -> bytes:
        sizes = len(self.data), len(self.note)
        return HEADER.pack(self.time, self.offset, self.starts_line, *sizes) + self.data + self.note

    @staticmethod
    def body_size(header: bytes) -> int:
        return sum(HEADER.unpack(header)[3:])

    @classmethod
    def from_bytes(cls, header: bytes, body: bytes) -> "Chunk":
        at, offset, starts_line, size, _ = HEADER.unpack(header)
        return cls(at, offset, starts_line, body[:size], body[size:])


class Spool:
    """Writing never fails: what the disk does not take waits in memory, up to a segment."""

    def __init__(self, folder: Path) -> None:
        self.has_reader = True
        self.last: Chunk | None = None  # to go on from
        self._folder = folder
        self._segment, self._size = max(self._segments(), default=-1) + 1, 0
        self._unwritten: deque[Chunk] = deque()
        self._unwritten_bytes = 0

    def append(self, data: bytes, note: bytes = b"", at: int | None = None) -> Chunk:
        last = self.last or Chunk(0, 0, True, b"", b"")
        at = max(at or time.time_ns(), last.time + len(data) + 1)
        starts_line = last.data[-1:] in b"\r\n"
        self.last = chunk = Chunk(at, last.offset + len(last.data), starts_line, data, note)
        self._unwritten.append(chunk)
        self._unwritten_bytes += _size_of(chunk)
        self.flush()
        while self._unwritten_bytes > SEGMENT_BYTES:
            self._unwritten_bytes -= _size_of(self._unwritten.popleft())
        return chunk

    def flush(self) -> bool:
        """Whether all is on disk."""
        with suppress(OSError):
            while self._unwritten and self._write(self._unwritten[0].to_bytes()):
                self._unwritten_bytes -= _size_of(self._unwritten.popleft())
        return not self._unwritten

    def read(self) -> Iterator[Chunk]:
        """As far as it is kept, oldest first."""
        latest, unwritten = 0, list(self._unwritten)
        for segment in self._segments():
            with suppress(OSError), (self._folder / str(segment)).open("rb") as file:
                while len(header := file.read(HEADER.size)) == HEADER.size:
                    size = Chunk.body_size(header)
                    if size > SEGMENT_BYTES or len(body := file.read(size)) < size:
                        break
                    if (chunk := Chunk.from_bytes(header, body)).time <= latest:
                        break  # zeros, after a crash of the machine
                    latest = chunk.time
                    yield chunk
        yield from (chunk for chunk in unwritten if chunk.time > latest)

    def _write(self, frame: bytes) -> bool:
        if self._size >= SEGMENT_BYTES:
            segments = self._segments()
            if not self.has_reader and len(segments) >= MAX_SEGMENTS:
                return False
            for old in segments[:-1] if self.has_reader else []:
                (self._folder / str(old)).unlink()
            self._segment, self._size = self._segment + 1, 0
        if not self._size:
            self._folder.mkdir(exist_ok=True)
        disk = os.statvfs(self._folder)
        free = disk.f_bavail * disk.f_frsize
        if self.has_reader and disk.f_blocks and free < len(frame) + RESERVE_BYTES:
            return False
        file = os.open(self._folder / str(self._segment), os.O_WRONLY | os.O_CREAT, 0o666)
        try:
            if os.pwrite(file, frame, self._size) < len(frame):
                os.ftruncate(file, self._size)
                return False
        finally:
            os.close(file)
        self._size += len(frame)
        return True

    def _segments(self) -> list[int]:
        with suppress(OSError):
            return sorted(int(p.name) for p in self._folder.iterdir() if p.name.isdecimal())
        return []


def _size_of(chunk: Chunk) -> int:
    return HEADER.size + len(chunk.data) + len(chunk.note)
