"""Where results are read from: a store that the user names, or else a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from nasop.api.experiment import Experiment
from nasop.api.spec import Storage
from nasop.api.status import Status
from nasop.engine.state import NotStarted, check_store_exists, list_runs
from nasop.results import StoredRun, find_run
from nasop.store import Store, open_store
from nasop.store.journal import JournalError

if TYPE_CHECKING:
    from nasop.client.cluster import Cluster


class Listed(NamedTuple):
    namespace: str
    name: str
    run: str
    status: Status


class Source(ABC):
    @abstractmethod
    def names(self) -> list[str]: ...

    @abstractmethod
    def experiments(self, everywhere: bool) -> list[Listed]:
        """Those of its namespace, or of all."""

    @abstractmethod
    def find(self, name: str, run: str | None) -> StoredRun:
        """Raises NotFound."""

    def live_status(self, name: str) -> Status | None:
        """The operator's, which also knows why trials wait."""
        return None

    def live_output(self, name: str, worker: int, follow: bool) -> Iterator[bytes]:
        return iter(())

    def with_storage_of(self, experiment: Experiment, other: str) -> Experiment:
        """With the storage that the experiment named `other` has now."""
        return experiment

    def submit(self, experiment: Experiment) -> None:
        """Creates it. One of its name is left as it is, unless that has another `spec.run`."""
        raise NotImplementedError("only a cluster runs what is submitted")

    def announce(self, run: StoredRun, requests: int) -> bool:
        """Tells an operator that the run's folder has so many. False if none has that run."""
        return False


class StoreSource(Source):
    def __init__(self, root: Store, namespace: str) -> None:
        self._root, self._namespace = root, namespace

    def names(self) -> list[str]:
        return self._root.folders(self._namespace)

    def experiments(self, everywhere: bool) -> list[Listed]:
        check_store_exists(self._root)
        namespaces = self._root.folders("") if everywhere else [self._namespace]
        return [listed for namespace in namespaces for listed in self._runs(namespace)]

    def find(self, name: str, run: str | None) -> StoredRun:
        return find_run(self._root, self._namespace, name, run)

    def _runs(self, namespace: str) -> Iterator[Listed]:
        for name, run in list_runs(self._root, namespace):
            try:
                status = find_run(self._root, namespace, name, run).status()
            except NotStarted:
                continue
            except JournalError as error:  # which must not hide the others
                status = Status(phase="Failed", reason="JournalDamaged", message=str(error))
            yield Listed(namespace, name, run, status)


class ClusterSource(Source):
    def __init__(self, cluster: "Cluster") -> None:
        self._cluster = cluster

    def names(self) -> list[str]:
        return [listed.name for listed in self.experiments(everywhere=False)]

    def experiments(self, everywhere: bool) -> list[Listed]:
        from nasop.client.cluster import status_of

        return [
            Listed(
                body["metadata"]["namespace"],
                body["metadata"]["name"],
                body["spec"].get("run", "1"),
                status_of(body),
            )
            for body in self._cluster.experiments(everywhere)
        ]

    def find(self, name: str, run: str | None) -> StoredRun:
        root, current = self._cluster.store_of(name)
        return find_run(root, self._cluster.namespace, name, run or current)

    def live_status(self, name: str) -> Status | None:
        from nasop.client.cluster import is_current, status_of

        if (body := self._cluster.experiment(name)) is None:
            return None
        status = status_of(body)
        if is_current(body):
            return status
        message = "The operator has not yet seen the latest change."
        return status.model_copy(
            update={"phase": "Pending", "reason": "Unseen", "message": message}
        )

    def live_output(self, name: str, worker: int, follow: bool) -> Iterator[bytes]:
        return self._cluster.output(name, worker, follow)

    def with_storage_of(self, experiment: Experiment, other: str) -> Experiment:
        body = self._cluster.experiment(other)
        storage = Storage.model_validate(body["spec"].get("storage", {}) if body else {})
        spec = experiment.spec.model_copy(update={"storage": storage})
        return experiment.model_copy(update={"spec": spec})

    def submit(self, experiment: Experiment) -> None:
        known = self._cluster.experiment(experiment.metadata.name)
        if not known or known["spec"].get("run") != experiment.spec.run:
            self._cluster.apply(experiment.to_json())

    def announce(self, run: StoredRun, requests: int) -> bool:
        known, version = self._cluster.experiment(run.name), run.state.manifest.run
        if is_current := bool(known and known["spec"].get("run", "1") == version):
            self._cluster.announce(run.name, version, requests)
        return is_current


@contextmanager
def open_source(
    store: str | Path | None,
    namespace: str | None,
    kubeconfig: str | Path | None = None,
    context: str | None = None,
) -> Iterator[Source]:
    if store is not None:
        yield StoreSource(open_store(store), namespace or "default")
        return
    from nasop.client.cluster import Cluster

    with Cluster(Path(kubeconfig) if kubeconfig else None, context, namespace) as cluster:
        yield ClusterSource(cluster)
