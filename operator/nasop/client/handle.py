"""An experiment on a cluster, from Python: wait for it, read its results, stop it."""

import asyncio
import logging
import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from nasop.api.status import Status
from nasop.backends.kubernetes.api import ApiError
from nasop.client.cluster import Cluster
from nasop.client.flags import flag_on_cluster
from nasop.client.source import ClusterSource
from nasop.engine.state import NotFound
from nasop.results import StoredRun

T = TypeVar("T")

POLL_SECONDS = 1.0
# Every experiment is held up for a moment, as while its pods start.
PATIENCE = 15.0

log = logging.getLogger(__name__)


class ExperimentFailed(RuntimeError):
    def __init__(self, name: str, status: Status) -> None:
        super().__init__(f"{name} failed ({status.reason}): {status.message}")
        self.status = status


@dataclass(frozen=True)
class Handle:
    """It holds no connection, so there is nothing to close."""

    name: str
    namespace: str
    kubeconfig: Path | None
    context: str | None

    def status(self) -> Status:
        """`Pending` with the reason `Unseen`, until the operator has seen the latest change."""
        with self._connect() as cluster:
            return self._status(cluster)

    def wait(self, timeout: float | None = None) -> Status:
        """Until it has succeeded or is stopped. Raises ExperimentFailed or TimeoutError."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        stalls = _StallLogger(self.name)
        with self._connect() as cluster:
            status = self._status(cluster)
            while status.phase not in ("Succeeded", "Stopped"):
                if status.phase == "Failed":
                    raise ExperimentFailed(self.name, status)
                if (left := deadline - time.monotonic()) <= 0:
                    state = f"{status.phase} ({status.reason}): {status.message}"
                    raise TimeoutError(f"after {timeout:g} seconds, {self.name} is {state}")
                stalls.observe(status)
                time.sleep(min(POLL_SECONDS, left))
                status = self._status_despite_outage(cluster, status)
        return status

    def trials(self) -> list[dict[str, Any]]:
        """As `nasop trials -o json` gives them."""
        return self._read(StoredRun.trials) or []

    def best(self) -> dict[str, Any] | None:
        """As `nasop best -o json` gives it. None while no trial has a score."""
        return self._read(StoredRun.best)

    def stop(self) -> None:
        """As `nasop stop`. `wait` then returns once the trials have checkpointed."""
        self._set_flag(True)

    def resume(self) -> None:
        """As `nasop resume`."""
        self._set_flag(False)

    def _connect(self) -> Cluster:
        return Cluster(self.kubeconfig, self.context, self.namespace)

    def _status(self, cluster: Cluster) -> Status:
        if status := ClusterSource(cluster).live_status(self.name):
            return status
        raise NotFound(f'namespace {self.namespace} has no experiment "{self.name}"')

    def _status_despite_outage(self, cluster: Cluster, last: Status) -> Status:
        try:
            return self._status(cluster)
        except ApiError as error:
            if 400 <= error.status < 500 and error.status != 429:
                raise
            return Status(phase=last.phase, reason="BackendError", message=str(error))

    def _read(self, reader: Callable[[StoredRun], T]) -> T | None:
        with self._connect() as cluster:
            body = cluster.experiment(self.name)
            try:
                # The status may still point to the run before this one.
                run = body["spec"].get("run", "1") if body else None
                return reader(ClusterSource(cluster).find(self.name, run))
            except NotFound:
                if body is None:
                    raise
                return None

    def _set_flag(self, stop: bool) -> None:
        self.status()  # for its error, if the experiment is gone
        call = flag_on_cluster(self.kubeconfig, self.context, self.namespace, self.name, stop)
        with ThreadPoolExecutor(1) as thread:  # a notebook's thread already runs a loop
            thread.submit(asyncio.run, call).result()


class _StallLogger:
    """Logs, once, each reason for which an experiment has got nowhere for a while."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._reason: str | None = None
        self._due = math.inf

    def observe(self, status: Status) -> None:
        moves = any(c.type == "Progressing" and c.status == "True" for c in status.conditions)
        is_fine = status.reason != "Unseen" and (moves or status.phase == "Stopping")
        reason = None if is_fine else status.reason
        if reason != self._reason:
            self._reason, self._due = reason, time.monotonic() + PATIENCE
        if reason and time.monotonic() >= self._due:
            log.warning("%s is held up (%s): %s", self._name, reason, status.message)
            self._due = math.inf
