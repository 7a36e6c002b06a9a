"""The lines that the local backend gives the engine."""

import asyncio
import time

from nasop.api.trial import TrialSpec
from nasop.backends.local import LocalBackend
from nasop.backends.local.machine import Machine
from nasop.engine.runtime import Launch, WorkerRequest
from nasop.store import FolderStore


def test_lines_have_the_same_times_when_read_again_and_after_an_adoption(tmp_path):
    launch = Launch(command=["sh", "-c", "echo a; sleep 0.05; printf 'b\\nc'"], args=[], env=[])
    shape = {"gpus": 0, "ranks": 1, "pods": 1, "reuse": False, "parallel": 1, "time_limit": None}
    request = WorkerRequest(worker=0, trials=[0], settings=TrialSpec(), launch=launch, **shape)

    async def read(backend):
        return [line async for lines in backend.output(0, "") for line in lines]

    async def read_thrice():
        first, second = (
            LocalBackend(Machine(1, []), str, tmp_path, FolderStore(tmp_path)) for _ in range(2)
        )
        await first.start(request)
        readings = [await read(first), await read(first)]
        await first.close()
        second.adopt()
        readings.append(await read(second))
        assert second.observe() == first.observe()
        await second.close()
        return readings

    before = time.time_ns()
    live, again, adopted = asyncio.run(read_thrice())
    assert live == again == adopted
    assert [line for _, line in live] == [b"a", b"b", b"c"]
    assert before < live[0][0] < live[1][0] < live[2][0] < time.time_ns()
