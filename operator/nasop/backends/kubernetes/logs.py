"""Reads a trial container's output, or the lines that its sidecar passes on."""

import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from typing import Any

from nasop.backends.kubernetes.api import Api, ApiError, Object, path_of
from nasop.backends.kubernetes.job import CONTAINER
from nasop.backends.kubernetes.sidecar import SIDECAR, reads_metrics
from nasop.records.lines import LineSplitter, Redrawn
from nasop.sidecar.config import LINE_MARK, MAX_LOG_BYTES

_STAMP = re.compile(rb"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)\.(\d{9})(Z|[+-]\d\d:\d\d)(?: |$)")
_OVERLAP = 5  # seconds read again after a break


@asynccontextmanager
async def _open(
    api: Api, pod: Object, container: str, **query: Any
) -> AsyncIterator[AsyncIterator[bytes]]:
    path = path_of("pods", pod["metadata"]["namespace"], pod["metadata"]["name"]) + "/log"
    async with api.stream(path, container=container, timestamps="true", **query) as chunks:
        yield _checked(chunks)


async def _checked(chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """A kubelet that has lost the log answers 200, with its complaint where a time should be."""
    is_first = True
    async for chunk in chunks:
        if is_first and not chunk[:1].isdigit():
            raise ApiError(500, chunk[:200].decode(errors="replace"))
        is_first = False
        yield chunk


async def read_tail(api: Api, pod: Object) -> bytes:
    tail = bytearray()
    async with _open(api, pod, CONTAINER, tailLines=10_000) as chunks:
        async for chunk in chunks:
            tail += chunk
            del tail[:-MAX_LOG_BYTES]
    return b"\n".join(_split_stamp(line)[1] for line in bytes(tail).split(b"\n"))


async def follow(
    api: Api, pod: Object, after: int, exited: bool
) -> AsyncGenerator[list[tuple[int, bytes]], None]:
    """The lines numbered above `after`, until the container ends or the connection breaks.

    A line's number is its time in nanoseconds. Unlike a count, that survives log rotation.
    A last line with no end counts only if the program has `exited` by itself, as it may be cut.
    """
    query: Object = {"follow": "true"}
    if after:
        since = datetime.fromtimestamp(after // 10**9 - _OVERLAP, UTC)
        query["sinceTime"] = f"{since:%Y-%m-%dT%H:%M:%SZ}"
    splitter, number = LineSplitter(), 0
    container, mark = (SIDECAR, LINE_MARK) if reads_metrics(pod) else (CONTAINER, b"")

    def numbered(lines: list[bytes]) -> list[tuple[int, bytes]]:
        nonlocal number
        fresh = []
        for line in lines:
            time, text = _split_stamp(line)
            number = max(number + 1, time)
            if number > after and text.startswith(mark):
                text = text.removeprefix(mark)
                fresh.append((number, Redrawn(text) if isinstance(line, Redrawn) else text))
        return fresh

    async with _open(api, pod, container, **query) as chunks:
        async for chunk in chunks:
            if (lines := numbered(splitter.feed(chunk))) or number >= after:
                yield lines
    if exited:
        yield numbered(splitter.finish())


def _split_stamp(line: bytes) -> tuple[int, bytes]:
    """What follows a carriage return has no stamp of its own."""
    if stamp := _STAMP.match(line):
        try:
            whole = datetime.fromisoformat((stamp[1] + stamp[3]).decode())
        except ValueError:
            return 0, line
        if whole.year < 2200:  # beyond that the number would not fit in 63 bits
            return int(whole.timestamp()) * 10**9 + int(stamp[2]), line[stamp.end() :]
    return 0, line
