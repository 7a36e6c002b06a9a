"""Creates, watches and deletes the Jobs of one run."""

import asyncio
import secrets
import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing, suppress
from dataclasses import replace

from nasop.backends.kubernetes import logs
from nasop.backends.kubernetes.api import Api, ApiError, Object, path_of
from nasop.backends.kubernetes.job import (
    CHECKPOINT_DIR,
    EXPERIMENT_LABEL,
    RUN_LABEL,
    WORKER_LABEL,
    Site,
    build_job,
)
from nasop.backends.kubernetes.pods import UNEXPLAINED, gpus_of, images_of, read_warning_event
from nasop.backends.kubernetes.sidecar import WORKER_DIR, was_restored
from nasop.backends.kubernetes.workload import Workload
from nasop.engine.runtime import Backend, Exited, Running, WorkerRefused, WorkerRequest, WorkerView

RESYNC_EVERY = 60.0
INSPECT_EVERY = 3.0
# A wait is looked into in each of its first rounds, and then in one of this many.
QUICK_LOOKS = 10
# How often the log of a finished program may fail to come before the trial is run again.
MAX_LOG_FAILURES = 8
MAX_DELETED = 2000
_API_IS_AWAY = (0, 429, 502, 503, 504)


class KubernetesBackend(Backend):
    """The operator's watches feed it through `notice`. Call `resync` before the first `observe`."""

    def __init__(self, api: Api, site: Site) -> None:
        super().__init__()
        self._api = api
        self._site = site
        self._workloads: dict[int, Workload] = {}
        self._views: dict[int, WorkerView] = {}
        # Watches, lists and answers overtake each other. Old news must not revive an object.
        self._deleted: dict[str, None] = {}  # uids, the oldest first
        self._log_failures: dict[int, int] = {}

    def observe(self) -> Mapping[int, WorkerView]:
        return self._views

    def notice(self, kind: str, body: Object, deleted: bool = False) -> None:
        """`kind` is "jobs" or "pods"."""
        metadata = body["metadata"]
        label = metadata.get("labels", {}).get(WORKER_LABEL, "")
        if not label.isdecimal() or metadata["uid"] in self._deleted:
            return
        worker = int(label)
        if deleted and worker not in self._workloads:
            self._mark_deleted(metadata["uid"])
            return
        workload = self._workloads.setdefault(worker, Workload())
        known = workload.job if kind == "jobs" else workload.pods.get(metadata["uid"])
        if known is None or _version(body) >= _version(known):
            workload.put(kind, body)
            self.images.update(images_of(body))
        if deleted:
            self._forget(workload, kind, metadata["uid"])
        self._refresh(worker)

    async def resync(self) -> None:
        """Lists, as a watch can miss things. Also deletes what earlier runs have left."""
        site = self._site
        for kind in "jobs", "pods":
            known = [(n, body) for n, w in self._workloads.items() for body in _objects(w, kind)]
            selector = f"{EXPERIMENT_LABEL}={site.name},{RUN_LABEL}"
            listed = await self._api.list(kind, site.namespace, labelSelector=selector)
            for body in listed:
                if body["metadata"]["labels"][RUN_LABEL] == site.run_id:
                    self.notice(kind, body)
                elif kind == "jobs":
                    await self._api.delete(kind, site.namespace, body["metadata"]["name"])
            present = {body["metadata"]["uid"] for body in listed}
            for _, body in known:
                if body["metadata"]["uid"] not in present:
                    self.notice(kind, body, deleted=True)

    async def keep_up(self) -> None:
        """Does what no watch prompts, for as long as it is left to run."""
        last_resync, slow, rounds = time.monotonic(), set[int](), 0
        while True:
            await asyncio.sleep(INSPECT_EVERY)
            with suppress(ApiError):  # the next round tries again
                if self._workloads and time.monotonic() > last_resync + RESYNC_EVERY:
                    await self.resync()
                    last_resync = time.monotonic()
                unexplained = {n for n in self._workloads if self._is_unexplained(n)}
                unexplained, slow = unexplained & slow, unexplained
                rounds = rounds + 1 if unexplained else 0
                if rounds <= QUICK_LOOKS or rounds % QUICK_LOOKS == 0:
                    await self._read_warning_events(unexplained)
                await self._delete_strays()
            for worker in list(self._workloads):
                self._refresh(worker)

    async def start(self, request: WorkerRequest) -> None:
        try:
            job = build_job(self._site, request, secrets.token_hex(16))
        except (TypeError, KeyError, AttributeError, StopIteration) as error:
            message = f"spec.trial.podTemplate is not shaped like a pod template ({error!r})"
            raise WorkerRefused(message) from None
        path = path_of("jobs", self._site.namespace)
        try:
            self.notice("jobs", await self._api.call("POST", path, job, fieldValidation="Strict"))
        except ApiError as error:
            if error.status in (400, 422):
                message = f"Kubernetes refuses the Job that spec.trial gives: {error.message}"
                raise WorkerRefused(message) from None
            if error.status != 409:
                raise
            await self.resync()
        if request.worker not in self._views:
            raise ApiError(409, f"another Job is called {job['metadata']['name']}")

    async def stop(self, worker: int) -> None:
        if workload := self._workloads.get(worker):
            with suppress(ApiError, TimeoutError):  # the log goes with the pod
                await asyncio.wait_for(self.log(worker), 1)
            await self._delete(worker, workload)

    async def remove(self, worker: int) -> None:
        if workload := self._workloads.get(worker):
            await self._delete(worker, workload)
            workload.removed = True
            self._refresh(worker)

    async def output(
        self, worker: int, instance: str
    ) -> AsyncGenerator[list[tuple[int, bytes]], None]:
        after, failure = 0, None
        while (workload := self._workloads.get(worker)) and (pod := workload.pods.get(instance)):
            view = self._views.get(worker)
            # Only a reading that began after the end is sure to hold all.
            is_last = not (isinstance(view, Running) and view.instance == instance)
            try:
                async with aclosing(
                    logs.follow(self._api, pod, after, _has_succeeded(view))
                ) as batches:
                    async for lines in batches:
                        after = lines[-1][0] if lines else after
                        if lines or not is_last:
                            yield lines
            except ApiError as error:
                if isinstance(error.__cause__, TimeoutError) and not is_last:
                    continue  # a quiet program
                if not self._gives_up_on_log(worker, error, is_last):
                    raise
                failure = error
                break
            if is_last:
                return
            await self._until_changed(worker, view)
        self._doubt_result(worker, instance, failure)

    async def log(self, worker: int) -> bytes:
        workload, view = self._workloads.get(worker), self._views.get(worker)
        if workload is None:
            return b""
        if isinstance(view, Running | Exited) and (pod := workload.pods.get(view.instance or "")):
            try:
                workload.log = await logs.read_tail(self._api, pod) or workload.log
            except ApiError as error:
                if error.status in _API_IS_AWAY and not isinstance(error.__cause__, TimeoutError):
                    raise
        return workload.log

    def token(self, worker: int) -> str | None:
        return self._workloads[worker].token if worker in self._workloads else None

    def checkpoint_dir(self, trial: int) -> str:
        return CHECKPOINT_DIR

    def own_checkpoint_dir(self, trial: int) -> str:
        return f"{CHECKPOINT_DIR}/{trial}"

    def worker_dir(self, worker: int) -> str:
        return WORKER_DIR

    def gpus_in_pods(self) -> float:
        """As a ResourceQuota counts them."""
        pods = (pod for workload in self._workloads.values() for pod in workload.pods.values())
        return sum(gpus_of(pod, self._site.gpu_resource) for pod in pods)

    def node(self, worker: int, instance: str) -> str:
        pod = self._workloads[worker].pods.get(instance) if worker in self._workloads else None
        return str(pod["spec"].get("nodeName", "")) if pod else ""

    def code_version(self, worker: int) -> str | None:
        pod = self._workloads[worker].last_pod if worker in self._workloads else None
        digests = (image.rpartition(":")[2] for image in images_of(pod or {}))
        return next((f"image@{digest[:12]}" for digest in digests), None)

    def has_saved_work(self, worker: int) -> bool:
        pod = self._workloads[worker].last_pod if worker in self._workloads else None
        return bool(pod and was_restored(pod))

    def _refresh(self, worker: int) -> None:
        if (workload := self._workloads.get(worker)) is None:
            return
        now, before = time.time(), self._views.get(worker)
        if workload.removed and not (workload.job or workload.lingering_pods(now)):
            self._mark_deleted(*workload.pods)
            del self._workloads[worker], self._views[worker]
            self._log_failures.pop(worker, None)
        else:
            self._views[worker] = workload.view(now)
        if self._views.get(worker) != before:
            self.on_change()

    def _forget(self, workload: Workload, kind: str, uid: str) -> None:
        workload.drop(kind, uid)
        self._mark_deleted(uid)

    def _mark_deleted(self, *uids: str) -> None:
        self._deleted |= dict.fromkeys(uids)
        while len(self._deleted) > MAX_DELETED:
            del self._deleted[next(iter(self._deleted))]

    async def _delete(self, worker: int, workload: Workload) -> None:
        asked, workload.stop_asked = workload.stop_asked, workload.stop_asked or time.time()
        if job := workload.job:
            try:
                await self._api.delete("jobs", self._site.namespace, job["metadata"]["name"])
            except BaseException:
                workload.stop_asked = asked  # so that it is asked again
                raise
            self._forget(workload, "jobs", job["metadata"]["uid"])
        self._refresh(worker)

    async def _delete_strays(self) -> None:
        """The garbage collector can be slow, and skips the pods of a Job deleted as an orphan."""
        overdue = time.time() - INSPECT_EVERY
        for worker, workload in list(self._workloads.items()):
            if not (workload.stop_asked and workload.stop_asked < overdue):
                continue
            await self._delete(worker, workload)  # a second operator may have made the Job again
            for pod in list(workload.pods.values()):
                if not pod["metadata"].get("deletionTimestamp"):
                    await self._api.delete("pods", self._site.namespace, pod["metadata"]["name"])

    def _is_unexplained(self, worker: int) -> bool:
        """Whether it waits for its pod to be made, or for a node to make its container."""
        view, workload = self._views[worker], self._workloads[worker]
        pod = workload.last_pod
        is_due = pod["spec"].get("nodeName") if pod else workload.job
        return bool(is_due) and view in (UNEXPLAINED, workload.warning_event)

    async def _read_warning_events(self, workers: set[int]) -> None:
        """Listing Events is costly, and workers wait alike, so only the oldest's are read."""
        for has_pod in False, True:
            waiting = [self._workloads[n] for n in sorted(workers) if n in self._workloads]
            alike = [workload for workload in waiting if bool(workload.last_pod) == has_pod]
            if not alike or (subject := alike[0].last_pod or alike[0].job) is None:
                continue
            uid = subject["metadata"]["uid"]
            selector = f"involvedObject.uid={uid},type=Warning,reason!=FailedScheduling"
            events = await self._api.list("events", self._site.namespace, fieldSelector=selector)
            for workload in alike:
                if bool(workload.last_pod) == has_pod:
                    workload.warning_event = read_warning_event(events)

    async def _until_changed(self, worker: int, view: WorkerView | None) -> None:
        """A log ends a moment before the kubelet says that its container has."""
        for _ in range(40):
            if self._views.get(worker) != view:
                return
            await asyncio.sleep(0.05)

    def _gives_up_on_log(self, worker: int, error: ApiError, has_ended: bool) -> bool:
        if error.status == 404:
            return True
        view = self._views.get(worker)
        if has_ended and not _has_succeeded(view):
            return error.status not in _API_IS_AWAY or not isinstance(view, Exited)
        if has_ended and error.status not in _API_IS_AWAY:
            self._log_failures[worker] = self._log_failures.get(worker, 0) + 1
        return self._log_failures.get(worker, 0) >= MAX_LOG_FAILURES

    def _doubt_result(self, worker: int, instance: str, error: ApiError | None) -> None:
        """Success with part of the output missing would be a wrong result."""
        workload = self._workloads.get(worker)
        exited = workload.exited if workload else None
        if workload and exited and exited.instance == instance and _has_succeeded(exited):
            if error is None or error.status == 404:
                message = "Its pod was gone before its output could be read."
                workload.exited = replace(exited, how="disrupted", message=message)
            else:  # this may be so for every pod, so it must not be tried without end
                message = f"Its output could not be read: {error.message}."
                workload.exited = replace(exited, how="killed", code=None, message=message)
            self._refresh(worker)


def _objects(workload: Workload, kind: str) -> list[Object]:
    return list(workload.pods.values()) if kind == "pods" else list(filter(None, [workload.job]))


def _has_succeeded(view: WorkerView | None) -> bool:
    return isinstance(view, Exited) and (view.how, view.code) == ("exited", 0)


def _version(body: Object) -> int:
    return int(body["metadata"]["resourceVersion"])
