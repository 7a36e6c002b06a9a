"""A pod's log as the lines that the parser is given."""

import asyncio
from contextlib import asynccontextmanager
from types import SimpleNamespace

from nasop.backends.kubernetes.logs import follow
from nasop.records.lines import Redrawn


def test_a_redrawn_line_is_known_in_a_pods_log():
    async def chunks():
        yield b"2024-01-01T00:00:00.000000000Z a\rb\n2024-01-01T00:00:01.000000000Z c\n"

    @asynccontextmanager
    async def stream(*_, **__):
        yield chunks()

    async def read():
        pod = {"metadata": {"namespace": "n", "name": "p"}, "spec": {}}
        log = follow(SimpleNamespace(stream=stream), pod, 0, True)
        return [(line, type(line)) async for lines in log for _, line in lines]

    assert asyncio.run(read()) == [(b"a", bytes), (b"b", Redrawn), (b"c", bytes)]
