"""Stand-ins for the pods of built-in trials, for a control plane that has no kubelet.

One starts for each Job, speaks the worker's protocol, trains nothing, and ends with its Job.
"""

import asyncio
import json
import secrets
import threading
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import aiohttp

from nasop.backends.kubernetes.api import Api, ApiError, path_of
from nasop.protocol import (
    TOKEN_VARIABLE,
    URL_VARIABLE,
    Assignment,
    Claim,
    Ending,
    Report,
    Update,
    decode,
    encode,
)
from nasop.protocol.messages import ReportResponse
from tests.testbed.kube import Kube


class StandIn:
    def __init__(self, job: dict, session: aiohttp.ClientSession) -> None:
        self.job = job
        self.experiment = job["metadata"]["labels"]["nasop.dev/experiment"]
        self.trial = int(job["metadata"]["labels"].get("nasop.dev/trial", -1))
        self.is_warm = self.trial < 0
        variables = job["spec"]["template"]["spec"]["containers"][0]["env"]
        env = {variable["name"]: variable.get("value") for variable in variables}
        self.url, self.token = env[URL_VARIABLE], env[TOKEN_VARIABLE]
        # Times on the monotonic clock.
        self.created = time.monotonic()
        self.last_report: float | None = None
        self.deleted: float | None = None
        self._session = session
        self._claim, self._task = Claim(instance=secrets.token_hex(8)), None

    async def claim(self) -> bool:
        while answer := await self._post("claim", self._claim):
            if tasks := decode(Assignment, answer).tasks:
                self._task, self.trial = tasks[0], tasks[0].trial
                return True
        return False

    async def finish(self, steps: int = 1) -> None:
        """Reports steps, whose score follows from the trial's seed, and then the end."""
        attempt, result = {"trial": self._task.trial, "attempt": self._task.attempt}, "completed"
        for number in range(1, steps + 1):
            metrics = {"val_accuracy": self._task.seed / 2**31}
            step = Update(sequence=number, step=number, metrics=metrics)
            answer = await self._post("report", Report(**attempt, updates=[step]))
            if answer and decode(ReportResponse, answer).action != "continue":
                result = "interrupted"
                break
        self.last_report = time.monotonic()
        ending = Ending(result=result, log="" if self.is_warm else None)
        await self._post("report", Report(**attempt, ending=ending))

    async def _post(self, verb: str, message: object) -> bytes | None:
        headers = {"Authorization": f"Bearer {self.token}"}
        while True:
            with suppress(aiohttp.ClientError, TimeoutError):
                url = f"{self.url}/{verb}"
                async with self._session.post(url, data=encode(message), headers=headers) as answer:
                    if answer.status in (200, 410):
                        return await answer.read() if answer.status == 200 else None
            await asyncio.sleep(0.2)


async def at_once(_: StandIn) -> None:
    pass


class StandIns:
    """Use it in a `with` statement. `train` is what each does between its claim and its end."""

    def __init__(
        self, kube: Kube, train: Callable[[StandIn], Awaitable[None]] = at_once, steps: int = 1
    ) -> None:
        self._kube, self._steps = kube, steps
        self.train = train
        self.all: list[StandIn] = []

    def __enter__(self) -> "StandIns":
        self._loop = asyncio.new_event_loop()
        self._main = self._loop.create_task(self._serve())
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._loop.call_soon_threadsafe(self._main.cancel)
        self._thread.join()
        self._loop.close()

    def wait_for(self, count: int, timeout: float = 60) -> None:
        """Returns the moment that so many have started."""
        deadline = time.monotonic() + timeout
        while len(self.all) < count:
            if time.monotonic() > deadline or not self._thread.is_alive():
                raise TimeoutError(f"{len(self.all)} of {count} Jobs came\n{self._kube.describe()}")
            time.sleep(0.005)

    def _run(self) -> None:
        with suppress(asyncio.CancelledError):
            self._loop.run_until_complete(self._main)

    async def _serve(self) -> None:
        api = await Api.connect(self._kube.kubeconfig)
        connector = aiohttp.TCPConnector(limit=0)
        seen: dict[str, tuple[StandIn, asyncio.Task]] = {}
        try:
            async with (
                aiohttp.ClientSession(connector=connector) as session,
                asyncio.TaskGroup() as group,
            ):
                async for kind, job in self._watch(api):
                    uid = job["metadata"]["uid"]
                    if uid not in seen:
                        self.all.append(worker := StandIn(job, session))
                        seen[uid] = worker, group.create_task(self._work(worker))
                    if kind == "DELETED":
                        worker, task = seen.pop(uid)
                        worker.deleted = time.monotonic()
                        task.cancel()
        finally:
            await api.close()

    async def _watch(self, api: Api):
        """The server drops a watcher that lags. Starting afresh would miss deletions."""
        # Without a version, it fails for as long as no Job in the whole cluster changes.
        since = cached = {"resourceVersion": "0"}
        path = path_of("jobs", self._kube.namespace)
        while True:
            with suppress(ApiError):
                async with api.stream(path, watch="1", **since) as chunks:
                    rest = b""
                    async for chunk in chunks:
                        *lines, rest = (rest + chunk).split(b"\n")
                        for event in map(json.loads, lines):
                            job, since = event["object"], cached
                            if event["type"] != "ERROR":
                                since = {"resourceVersion": job["metadata"]["resourceVersion"]}
                                yield event["type"], job
            await asyncio.sleep(0.2)

    async def _work(self, worker: StandIn) -> None:
        while await worker.claim():
            await self.train(worker)
            await worker.finish(self._steps)
            if not worker.is_warm:
                return
