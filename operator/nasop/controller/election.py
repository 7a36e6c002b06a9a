"""Chooses the replica that leads, by a Lease. It saves work: the journal alone keeps runs safe."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from nasop.backends.kubernetes.api import Api, ApiError, Object, path_of

LEASE_SECONDS = 8
RENEW_EVERY = 2.0
LOOK_EVERY = 0.5

log = logging.getLogger(__name__)


class Election:
    def __init__(self, api: Api, lease: str, address: str) -> None:
        """`address` is this replica's URL, to which the others pass on workers' requests."""
        self._api, self._path = api, path_of("leases", *lease.split("/"))
        self._identity = f"{address}#{secrets.token_hex(4)}"
        self._holder = ""
        self._renewed = 0.0

    @property
    def leads(self) -> bool:
        return self._holder == self._identity

    @property
    def leader(self) -> str | None:
        """Its URL, if another replica leads."""
        return None if self._holder in ("", self._identity) else self._holder.partition("#")[0]

    async def win(self) -> None:
        """It goes by its own clock, from when it last saw the Lease change."""
        version, since, problem = "", 0.0, ""
        while True:
            try:
                lease = await self._read()
                if lease["metadata"]["resourceVersion"] != version:
                    version, since = lease["metadata"]["resourceVersion"], time.monotonic()
                if not self.leader or time.monotonic() > since + LEASE_SECONDS:
                    return await self._write(lease, self._identity)
            except ApiError as error:
                version = ""  # the leader may have been cut off too
                if error.status != 409 and problem != (problem := str(error)):
                    log.warning("Cannot take part in the election: %s", error)
            await asyncio.sleep(LOOK_EVERY)

    async def hold(self) -> None:
        """Returns when the Lease names another. It outlasts an outage of the API server."""
        while True:
            await asyncio.sleep(RENEW_EVERY)
            with suppress(ApiError):
                lease = await self._read()
                if self.leader:
                    return log.warning("Another replica has taken over, so this one ends.")
                await self._write(lease, self._identity)

    async def until_displaced(self, conflicts: Callable[[], int]) -> None:
        """If it alone is cut off from the API server, only the journals tell of a successor."""
        known = conflicts()
        while True:
            await asyncio.sleep(LOOK_EVERY)
            before, known = known, conflicts()
            if known > before and time.monotonic() > self._renewed + LEASE_SECONDS:
                return log.warning("The Lease has run out and another writes, so this one ends.")

    async def resign(self) -> None:
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(2):
                lease = await self._read()
                if self.leads:
                    await self._write(lease, "")

    async def _read(self) -> Object:
        lease = await self._api.call("GET", self._path)
        self._holder = lease.get("spec", {}).get("holderIdentity", "")
        return lease

    async def _write(self, lease: Object, holder: str) -> None:
        """It fails with 409 if the Lease has changed since it was read."""
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"
        spec = {"holderIdentity": holder, "leaseDurationSeconds": LEASE_SECONDS, "renewTime": now}
        sent = time.monotonic()
        await self._api.call("PUT", self._path, lease | {"spec": spec})
        self._holder, self._renewed = holder, sent
