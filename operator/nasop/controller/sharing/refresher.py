"""Keeps the allocator's picture of quotas and of the month's usage up to date."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable

from nasop.backends.kubernetes.api import Api, ApiError
from nasop.controller.settings import Settings
from nasop.controller.sharing.allocator import Allocator
from nasop.controller.sharing.quotas import QuotaReader
from nasop.controller.sharing.usage import load_usage, save_usage

INTERVAL = 3.0
SAVE_EVERY = 30.0
# Where GPUs do not divide evenly, experiments take turns of this many seconds.
TURN = 600.0
# For all experiments to have listed their pods. One that cannot must not hold up the others.
START_PATIENCE = 30.0

log = logging.getLogger(__name__)


class Refresher:
    def __init__(self, api: Api, settings: Settings, allocator: Allocator) -> None:
        self._api, self._allocator, self._map = api, allocator, settings.usage_map
        self._readers = defaultdict[str, QuotaReader](
            lambda: QuotaReader(settings.trial.gpu_resource)
        )
        self._saved, self._saved_at = allocator.usage, 0.0
        self._problem = ""
        allocator.unknown = "The operator is counting the GPUs that are in use."

    async def run(self, have_all_joined: Callable[[], bool]) -> None:
        allocator, turn = self._allocator, time.monotonic()
        await self._load()
        while not have_all_joined() and time.monotonic() < turn + START_PATIENCE:
            await asyncio.sleep(0.1)
        allocator.unknown = ""
        while True:
            if time.monotonic() >= turn + TURN:
                turn = time.monotonic()
                allocator.next_turn()
            allocator.usage.move_on(time.time(), allocator.members)
            await self._read_quotas()
            allocator.refresh()
            await asyncio.sleep(INTERVAL)
            # A run that is not in the ConfigMap would lose its spend to a restart.
            is_new = allocator.usage.runs.keys() - self._saved.runs.keys()
            if is_new or time.monotonic() >= self._saved_at + SAVE_EVERY:
                await self.save()

    async def save(self) -> None:
        usage = self._allocator.usage.model_copy(deep=True)
        if self._map and not self._allocator.unknown and usage != self._saved:
            try:
                await save_usage(self._api, self._map, usage)
                self._saved, self._saved_at = usage, time.monotonic()
            except ApiError as error:
                self._complain(f"The month's GPU hours were not saved: {error}")

    async def _load(self) -> None:
        while self._map:
            try:
                self._saved = await load_usage(self._api, self._map)
            except ApiError as error:
                self._allocator.unknown = f"The month's GPU hours cannot be read: {error}"
                self._complain(self._allocator.unknown)
                self._allocator.refresh()
                await asyncio.sleep(INTERVAL)
            else:
                self._allocator.usage = self._saved.model_copy(deep=True)
                return

    async def _read_quotas(self) -> None:
        allocator = self._allocator
        for namespace in {m.namespace for m in allocator.members.values() if any(m.demand.workers)}:
            try:
                listed = await self._api.list("resourcequotas", namespace)
            except ApiError as error:
                self._complain(f"Cannot list the ResourceQuotas of {namespace}: {error}")
                continue
            members = (each for each in allocator.members.values() if each.namespace == namespace)
            ours = sum(member.gpus_in_pods() for member in members) if listed else 0
            if quota := self._readers[namespace].read(listed, ours):
                allocator.quotas[namespace] = quota
            else:
                allocator.quotas.pop(namespace, None)

    def _complain(self, problem: str) -> None:
        if problem != self._problem:
            log.warning("%s", problem)
        self._problem = problem
