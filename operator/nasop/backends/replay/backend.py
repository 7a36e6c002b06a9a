"""Workers that only print what is already known, each step in its own time."""

import asyncio
import json
from collections import deque
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from nasop.engine.runtime import (
    PARAMS_VARIABLE,
    Backend,
    Exited,
    Running,
    WorkerRequest,
    WorkerView,
)


class Step(NamedTuple):
    seconds: float
    metrics: Mapping[str, float]


# The steps of a trial with these parameters. It is asked once for each trial.
Script = Callable[[dict[str, Any]], Iterable[Step]]


@dataclass
class _Job:
    view: Running | Exited
    lines: asyncio.Queue[bytes | None] = field(default_factory=asyncio.Queue)
    player: asyncio.Task[None] | None = None


class ReplayBackend(Backend):
    """A Job holds its slot for `startup` seconds before its first step. Every step is saved."""

    def __init__(self, script: Script, startup: float) -> None:
        super().__init__()
        self.played: list[tuple[float, int, Step]] = []  # with the time and the trial
        self._script, self._startup = script, startup
        self._clock = asyncio.get_running_loop().time
        self._jobs: dict[int, _Job] = {}
        self._steps_left: dict[int, deque[Step]] = {}  # by trial

    def observe(self) -> Mapping[int, WorkerView]:
        return {worker: job.view for worker, job in self._jobs.items()}

    async def start(self, request: WorkerRequest) -> None:
        [trial] = request.trials
        if trial not in self._steps_left:
            [text] = (v["value"] for v in request.launch.env if v["name"] == PARAMS_VARIABLE)
            self._steps_left[trial] = deque(self._script(json.loads(text)))
        if request.worker not in self._jobs:
            job = _Job(Running(instance=f"replay-{request.worker}", started=self._clock()))
            self._jobs[request.worker], job.player = (
                job,
                asyncio.create_task(self._play(job, trial)),
            )
            self.on_change()

    async def stop(self, worker: int) -> None:
        if (job := self._jobs.get(worker)) and job.player and isinstance(job.view, Running):
            job.player.cancel()
            self._exit(job, "stopped")

    async def remove(self, worker: int) -> None:
        await self.stop(worker)
        self._jobs.pop(worker, None)

    async def output(
        self, worker: int, instance: str
    ) -> AsyncGenerator[list[tuple[int, bytes]], None]:
        lines, number = self._jobs[worker].lines, 0
        while line := await lines.get():
            number += 1
            yield [(number, line)]

    async def log(self, worker: int) -> bytes:
        return b""

    def token(self, worker: int) -> None:
        return None

    def checkpoint_dir(self, trial: int) -> str:
        return ""

    def has_saved_work(self, worker: int) -> bool:
        return True

    async def _play(self, job: _Job, trial: int) -> None:
        steps = self._steps_left[trial]
        await asyncio.sleep(self._startup)
        while steps:
            await asyncio.sleep(steps[0].seconds)
            self.played.append((self._clock(), trial, step := steps.popleft()))
            job.lines.put_nowait(json.dumps(dict(step.metrics)).encode())
        self._exit(job, "exited")

    def _exit(self, job: _Job, how: Literal["exited", "stopped"]) -> None:
        view = job.view
        job.view = Exited(
            instance=view.instance, started=view.started, ended=self._clock(), how=how, code=0
        )
        job.lines.put_nowait(None)
        self.on_change()
