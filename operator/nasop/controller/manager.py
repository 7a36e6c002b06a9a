"""All the experiments that the operator looks after."""

import asyncio
import logging
import math
import time
from collections import deque
from contextlib import suppress

from nasop.api.base import PLURAL
from nasop.backends.kubernetes.api import Api, ApiError, Object
from nasop.backends.kubernetes.job import EXPERIMENT_LABEL, RUN_LABEL
from nasop.controller.settings import Settings
from nasop.controller.sharing.allocator import Allocator
from nasop.controller.sharing.refresher import Refresher
from nasop.controller.supervisor import Supervisor
from nasop.engine.reconcile import Run

RESYNC_EVERY = 60.0

log = logging.getLogger(__name__)


class ExperimentManager:
    def __init__(self, api: Api, settings: Settings) -> None:
        self._api = api
        self._settings = settings
        self.experiments: dict[str, Supervisor] = {}  # by uid
        # By namespace and name, oldest first: a deleted experiment's run ends before the next's.
        self._tasks: dict[tuple[str, str], dict[Supervisor, asyncio.Task[None]]] = {}
        self._deleted: deque[str] = deque(maxlen=1000)  # a slow list must not revive them
        self._allocator = Allocator(settings.sharing)
        self._refresher = Refresher(api, settings, self._allocator)
        self.last_round = math.inf  # of listing, once that has begun

    def notice_experiment(self, body: Object, deleted: bool = False) -> None:
        metadata = body["metadata"]
        uid, key = metadata["uid"], (metadata["namespace"], metadata["name"])
        if deleted or metadata.get("deletionTimestamp"):
            self._delete(uid)
        elif uid in self.experiments:
            self.experiments[uid].update(body)
        elif uid not in self._deleted:
            namesakes = self._tasks.setdefault(key, {})
            for older in namesakes:
                self._delete(older.uid)
            supervisor = Supervisor(
                self._api, self._settings, body, self._open_runs, self._allocator
            )
            self.experiments[uid] = supervisor
            work = self._supervise(supervisor, list(namesakes.values()))
            namesakes[supervisor] = asyncio.create_task(work)

    def notice_workload(self, kind: str, body: Object, deleted: bool) -> None:
        metadata = body["metadata"]
        labels = metadata.get("labels", {})
        for supervisor in self._tasks.get(
            (metadata["namespace"], labels.get(EXPERIMENT_LABEL)), ()
        ):
            if supervisor.backend and supervisor.run_id == labels.get(RUN_LABEL):
                supervisor.backend.notice(kind, body, deleted)

    def find_run(self, run_id: str) -> Run | None:
        supervisors = (s for namesakes in self._tasks.values() for s in namesakes)
        return next((s.run for s in supervisors if s.run_id == run_id), None)

    def conflicts(self) -> int:
        """How often the open runs have had to load their journals again."""
        runs = (supervisor.run for supervisor in self.experiments.values())
        return sum(max(0, run.state_store.epoch - 1) for run in runs if run)

    async def resync(self) -> None:
        """A watch that has to start over reports no deletions, so they are found by listing."""
        for namespace in self._settings.namespaces or [""]:
            known = {s.uid for s in self.experiments.values() if namespace in ("", s.namespace)}
            try:
                listed = await self._api.list(PLURAL, namespace)
            except ApiError as error:
                # A namespace that is deleted takes our role with it. The others must go on.
                if error.status != 403 or len(self._settings.namespaces) < 2:
                    raise
                log.warning("Cannot list the experiments in %s: %s", namespace, error)
                continue
            for body in listed:
                self.notice_experiment(body)
            for uid in known - {body["metadata"]["uid"] for body in listed}:
                self._delete(uid)

    async def keep_up(self) -> None:
        experiments = self.experiments.values()
        sharing = self._refresher.run(lambda: all(each.has_joined for each in experiments))
        await asyncio.gather(sharing, self._keep_listing())

    async def _keep_listing(self) -> None:
        while True:
            self.last_round = time.monotonic()
            await asyncio.sleep(RESYNC_EVERY)
            try:
                await self.resync()
            except ApiError as error:
                log.warning("Could not list the experiments: %s", error)

    async def close(self) -> None:
        """Leaves the Jobs running, for the next operator to take over."""
        tasks = [task for namesakes in self._tasks.values() for task in namesakes.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._refresher.save(), 2)

    def _open_runs(self) -> int:
        return sum(supervisor.run is not None for supervisor in self.experiments.values())

    def _delete(self, uid: str) -> None:
        if uid not in self._deleted:
            self._deleted.append(uid)
        if supervisor := self.experiments.pop(uid, None):
            supervisor.delete()

    async def _supervise(self, supervisor: Supervisor, earlier: list[asyncio.Task[None]]) -> None:
        key = supervisor.namespace, supervisor.name
        try:
            if earlier:
                await asyncio.wait(earlier)
            await supervisor.supervise()
        finally:
            del self._tasks[key][supervisor]
            if not self._tasks[key]:
                del self._tasks[key]
