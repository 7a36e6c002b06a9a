"""A cluster as its user sees it, with nothing but a kubeconfig."""

import asyncio
import re
import threading
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

import aiohttp

from nasop.api.base import PLURAL, REQUESTS_ANNOTATION, STOP_ANNOTATION
from nasop.api.errors import did_you_mean
from nasop.api.status import Status
from nasop.api.values import without_points
from nasop.backends.kubernetes.api import Api, ApiError, Object, path_of
from nasop.backends.kubernetes.job import CONTAINER, EXPERIMENT_LABEL, WORKER_LABEL
from nasop.backends.kubernetes.tunnel import tunnel
from nasop.controller.flags import announced_requests, stop_flags
from nasop.controller.settings import Location
from nasop.controller.storage import Access, gain_access
from nasop.engine.state import NotFound, NotStarted
from nasop.store import Store, StoreError

T = TypeVar("T")

_SERVICE = re.compile(r"http://([\w-]+)\.([\w-]+)\.svc(?:\.[\w.-]+)?(?::(\d+))?/?")
_BUNDLED_STORE = "app.kubernetes.io/name=nasop,app.kubernetes.io/component=store"


class Cluster:
    """Its calls block, and raise ApiError. Its stores work until its `with` block ends."""

    def __init__(self, kubeconfig: Path | None, context: str | None, namespace: str | None) -> None:
        self._connect = partial(Api.connect, kubeconfig, context)
        self._namespace = namespace
        self._stack = AsyncExitStack()

    def __enter__(self) -> Self:
        # A thread of its own serves the tunnels, and leaves a notebook's loop alone.
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        try:
            self._api = self._wait(self._connect())
        except BaseException:
            self.__exit__()
            raise
        self._stack.push_async_callback(self._api.close)
        return self

    def __exit__(self, *_: object) -> None:
        self._wait(self._stack.aclose())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    @property
    def namespace(self) -> str:
        return self._namespace or self._api.namespace

    @property
    def server(self) -> str:
        return self._api.server

    def call(self, method: str, path: str, body: Any = None, **query: str) -> Object:
        return self._wait(self._api.call(method, path, body, **query))

    def experiments(self, everywhere: bool = False) -> list[Object]:
        return self._list(None if everywhere else self.namespace)

    def experiments_in(self, namespace: str) -> list[Object]:
        return self._list(namespace)

    def experiment(self, name: str) -> Object | None:
        return next(iter(self._list(self.namespace, fieldSelector=f"metadata.name={name}")), None)

    def apply(self, body: Object) -> None:
        """Of one that exists, it replaces the spec, and adds to the labels and annotations."""
        try:
            self.call("POST", path_of(PLURAL, self.namespace), body)
        except ApiError as error:
            if error.status != 409:
                raise
            path = path_of(PLURAL, self.namespace, body["metadata"]["name"])
            # The server keeps 3.0 as 3, and its rules then take 3.0 for a change.
            patch = [{"op": "replace", "path": "/spec", "value": without_points(body["spec"])}]
            self.call("PATCH", path, patch)
            self.call("PATCH", path, {"metadata": body["metadata"]})

    def announce(self, name: str, run: str, requests: int) -> None:
        """An experiment that has succeeded no longer looks into its folder by itself."""
        patch = {"metadata": {"annotations": {REQUESTS_ANNOTATION: f"{run}/{requests}"}}}
        self.call("PATCH", path_of(PLURAL, self.namespace, name), patch)

    def delete(self, name: str) -> None:
        self.call("DELETE", path_of(PLURAL, self.namespace, name))

    def store_of(self, name: str) -> tuple[Store, str | None]:
        """The store's root, and the current run. For a deleted experiment, the likeliest root."""
        if body := self.experiment(name):
            if found := _storage_of(body):
                return self.open_store(found[0]), found[1]
            why = status_of(body).message or "Is the operator running?"
            raise NotStarted(f"{name} has not been started. {why}", [])
        if store := self.likeliest_store():
            return store, None
        hint = did_you_mean(name, [body["metadata"]["name"] for body in self.experiments()])
        raise NotFound(
            f'namespace {self.namespace} has no experiment "{name}"{hint}'
            + ("" if hint else "; for a deleted or a local one, give its store")
        )

    def likeliest_store(self) -> Store | None:
        """The bundled one, or else that of some experiment in the namespace."""
        known = (found[0] for body in self.experiments() if (found := _storage_of(body)))
        location = self._bundled_store() or next(known, None)
        return self.open_store(location) if location else None

    def output(self, name: str, worker: int, follow: bool) -> Iterator[bytes]:
        """What the worker's first pod has printed, if it has one."""
        selector = f"{EXPERIMENT_LABEL}={name},{WORKER_LABEL}={worker}"
        for pod in self._wait(self._api.list("pods", self.namespace, labelSelector=selector))[:1]:
            path = f"{path_of('pods', self.namespace, pod['metadata']['name'])}/log"
            query = {"container": CONTAINER, "follow": str(follow).lower()}
            stream = self._api.stream(path, is_patient=True, **query)
            chunks = self._wait(self._stack.enter_async_context(stream))
            while chunk := self._wait(_next_chunk(chunks)):
                yield chunk

    def _list(self, namespace: str | None, **query: str) -> list[Object]:
        try:
            return self._wait(self._api.list(PLURAL, namespace, **query))
        except ApiError as error:
            if error.status == 404:
                raise ApiError(404, "it knows no NASExperiment. Is nasop installed?") from None
            raise

    def _bundled_store(self) -> Location | None:
        for pod in self._wait(self._api.list("pods", self.namespace, labelSelector=_BUNDLED_STORE)):
            secret = pod["spec"]["containers"][0]["env"][0]["valueFrom"]["secretKeyRef"]["name"]
            volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
            service = volumes["data"]["persistentVolumeClaim"]["claimName"]  # named alike
            endpoint = f"http://{service}.{self.namespace}.svc:8333"
            return Location(url="s3://nasop", endpoint=endpoint, secretName=secret)
        return None

    def open_store(self, location: Location) -> Store:
        access = self._wait(gain_access(self._api, self.namespace, location))
        if access.problem:
            raise StoreError(f"{access.problem} With keys of your own, name the store instead.")
        if (inner := _SERVICE.fullmatch(location.endpoint or "")) and not self._api.is_inside:
            way = tunnel(self._api, inner[2], inner[1], int(inner[3] or 80))
            endpoint = f"http://127.0.0.1:{self._wait(self._stack.enter_async_context(way))}"
            nearby = access.location.model_copy(update={"endpoint": endpoint})
            access = Access(nearby, access.credentials)
        return access.open()

    def _wait(self, call: Coroutine[Any, Any, T]) -> T:
        future = asyncio.run_coroutine_threadsafe(call, self._loop)
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C


def status_of(body: Object) -> Status:
    """An operator that is newer than this client may say more."""
    return Status.model_validate(body.get("status") or {}, extra="ignore")


def is_current(body: Object) -> bool:
    """Whether the status is about the resource as it is now. An annotation moves no generation."""
    status, flag = status_of(body), f"annotation {STOP_ANNOTATION}"
    is_cleared = flag in (status.stopped_by or "").split(", ") and flag not in stop_flags(body)
    if is_cleared and status.phase != "Succeeded":  # which the operator no longer rewrites
        return False
    if (status.requests or 0) < announced_requests(body) and status.phase == "Succeeded":
        return False
    return bool(status.observed_generation == body["metadata"]["generation"])


def _storage_of(body: Object) -> tuple[Location, str] | None:
    status = status_of(body)
    if not (status.storage and status.storage_access and status.storage.startswith("s3://")):
        return None
    url, _namespace, _name, run = status.storage.rsplit("/", 3)
    return Location(url=url, **status.storage_access.to_json()), run


async def _next_chunk(chunks: AsyncIterator[bytes]) -> bytes:
    try:
        return await anext(chunks, b"")
    except aiohttp.ClientError as error:
        raise ApiError(0, f"the log broke off ({error})") from None
