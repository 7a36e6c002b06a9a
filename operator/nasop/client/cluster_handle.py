"""An experiment on a cluster, from Python: wait for it, read its results, stop it."""

import asyncio
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from nasop.api.status import Status
from nasop.backends.kubernetes.api import ApiError
from nasop.client.cluster import Cluster
from nasop.client.flags import flag_on_cluster
from nasop.client.handle import Handle
from nasop.client.source import ClusterSource
from nasop.engine.state import NotFound
from nasop.results import StoredRun

T = TypeVar("T")


@dataclass(frozen=True)
class ClusterHandle(Handle):
    """The `Handle` of an experiment on a cluster, which can also stop and resume it."""

    name: str
    namespace: str
    kubeconfig: Path | None
    context: str | None

    def status(self) -> Status:
        """Returns the status that the operator has written.

        Until the operator has seen the latest change, it is `Pending` with the reason `Unseen`.
        """
        with self._connect() as cluster:
            return self._status(cluster)

    def stop(self) -> None:
        """Sets the stop flag and returns. `wait` returns once the trials have checkpointed."""
        self._set_flag(True)

    def resume(self) -> None:
        """Clears the flag that `stop` has set, and returns."""
        self._set_flag(False)

    def _connect(self) -> Cluster:
        return Cluster(self.kubeconfig, self.context, self.namespace)

    def _status(self, cluster: Cluster) -> Status:
        if status := ClusterSource(cluster).live_status(self.name):
            return status
        raise NotFound(f'namespace {self.namespace} has no experiment "{self.name}"')

    def _statuses(self) -> Generator[Status, None, None]:
        with self._connect() as cluster:
            status = self._status(cluster)
            while True:
                yield status
                status = self._status_despite_outage(cluster, status)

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
