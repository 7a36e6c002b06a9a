"""Keeps the Run of one NASExperiment going, from the resource's creation to its deletion."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from nasop.api.errors import SpecError, validate
from nasop.api.load import parse_experiment
from nasop.api.spec import Spec, Storage
from nasop.api.status import Status, StorageAccess
from nasop.backends.kubernetes.api import Api, ApiError, Object
from nasop.backends.kubernetes.backend import KubernetesBackend
from nasop.backends.kubernetes.job import Site
from nasop.controller.flags import announced_requests, stop_flags, stopped_trials
from nasop.controller.publisher import Publisher
from nasop.controller.settings import Location, Settings
from nasop.controller.sharing.allocator import Allocator, Member
from nasop.controller.site import site_of
from nasop.controller.storage import Access, gain_access, guard_against_move, locate
from nasop.controller.timings import Timings
from nasop.controller.webhooks import find_webhook
from nasop.engine.decide import DesiredState
from nasop.engine.observe import Demand
from nasop.engine.reconcile import Run
from nasop.engine.util import clip
from nasop.engine.validation import check_spec
from nasop.protocol import StoreAddress
from nasop.store import Store, StoreError, ensure_bucket, layout

STATUS_SPACING = 1.0
STATUS_DELAY = 0.3  # lets the end of one trial and the start of the next share a write
# Of all runs together, for mere progress. The API server checks the CRD's rules at each write.
STATUS_WRITES_A_SECOND = 5
MAX_STATUS_SPACING = 30.0
RECHECK_ACCESS_EVERY = 5.0
# A run that is left behind gets this long, beyond its grace period, to record its checkpoints.
RETIREMENT_PATIENCE = 20.0

log = logging.getLogger(__name__)


class Supervisor:
    def __init__(
        self,
        api: Api,
        settings: Settings,
        body: Object,
        open_runs: Callable[[], int],
        allocator: Allocator,
    ) -> None:
        self._api = api
        self._settings = settings
        self._open_runs = open_runs
        self._allocator = allocator
        self._member: Member | None = None
        self._body = body
        self._deleted = False
        self._changed = asyncio.Event()
        self._publisher = Publisher(api, body)
        self._checked: tuple[int, Spec | SpecError] | None = None  # with its generation
        self.namespace: str = body["metadata"]["namespace"]
        self.name: str = body["metadata"]["name"]
        self.uid: str = body["metadata"]["uid"]
        self.timings = Timings(self.namespace, self.name)
        # While a run is open.
        self._access: StorageAccess | None = None
        self.run_id: str | None = None
        self.run: Run | None = None
        self.backend: KubernetesBackend | None = None

    def update(self, body: Object) -> None:
        if int(body["metadata"]["resourceVersion"]) > int(
            self._body["metadata"]["resourceVersion"]
        ):
            self._body = body
            self._changed.set()

    def delete(self) -> None:
        self._deleted = True
        self._changed.set()

    def status(self) -> Status:
        """Fresher than the one that is published."""
        return self._run_status() or self._publisher.status

    async def supervise(self) -> None:
        while not self._deleted:
            self._changed.clear()
            if self._is_published_as_succeeded():
                self._leave_allocator()
                await self._changed.wait()  # it costs nothing until it is edited
                continue
            try:
                await self._open_run()
            except Exception as error:
                await self._report_crash(error)
                await asyncio.sleep(3)
            finally:
                if self._member:  # its pods count until the run is open again
                    self._allocator.ask(self._member, Demand())
                self.run_id = self.run = self.backend = None
        self._leave_allocator()

    def _leave_allocator(self) -> None:
        if self._member:
            self._allocator.leave(self._member.run)
        self._member = None

    @property
    def has_joined(self) -> bool:
        """Whether the allocator knows of all the GPUs that it holds."""
        return self.run_id in self._allocator.members or self._is_published_as_succeeded()

    @property
    def _generation(self) -> int:
        return int(self._body["metadata"]["generation"])

    @property
    def _run_name(self) -> str:
        return str(self._body["spec"].get("run", "1"))

    async def _open_run(self) -> None:
        """Returns when the run has succeeded, has been left behind, or needs opening anew."""
        name, location = self._run_name, self._location()
        folder = layout.run_folder(self.namespace, self.name, name)
        access = await self._find_access(location, folder)
        site = self._site(name, location)
        self.run_id, self.backend = site.run_id, KubernetesBackend(self._api, site)
        await self.backend.resync()
        self._leave_allocator()
        self._member = member = Member(
            namespace=self.namespace, run=site.run_id, gpus_in_pods=self.backend.gpus_in_pods
        )
        self._allocator.join(member)
        desired = await self._desired()
        if name != self._run_name:
            return
        root = access.open()
        if not stop_flags(self._body):  # a store that hangs must not delay a stop
            await self._make_bucket(location, root)
        address = StoreAddress(
            url=root.url,
            run=folder,
            endpoint=access.location.endpoint,
            region=access.location.region,
        )
        self._access = StorageAccess(**access.location.model_dump(exclude={"url"}))
        self.run = run = Run(
            root,
            address,
            self.backend,
            desired,
            stop_file_interval=self._stop_file_interval,
            meter=self.timings.meter,
            ask_share=partial(self._allocator.ask, member),
            find_webhook=partial(
                find_webhook, self._api, self.namespace, self._settings.webhook_hosts
            ),
        )
        member.wake = run.wake
        async with asyncio.TaskGroup() as group:
            lost_access = group.create_task(
                self._until_access_changes(run, folder, location, access)
            )
            lost_access.add_done_callback(lambda _: self._changed.set())
            tasks = [
                lost_access,
                group.create_task(run.drive()),
                group.create_task(self.backend.keep_up()),
                group.create_task(self._keep_publishing()),
            ]
            while not (lost_access.done() or self._is_published_as_succeeded()):
                await self._changed.wait()
                self._changed.clear()
                fresh = await self._desired()
                if self._deleted or name != self._run_name:
                    tasks[-1].cancel()
                    await self._retire(run, desired)
                    break
                if location != self._location():
                    break
                run.want(desired := fresh)
            for task in tasks:
                task.cancel()
        await run.state_store.close()

    async def _report_crash(self, error: Exception) -> None:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        known = isinstance(error, ApiError)
        log.warning("%s/%s: %s", self.namespace, self.name, error, exc_info=not known)
        before = self._publisher.status
        update = {
            "phase": "Running" if before.trials.total else "Pending",
            "reason": "BackendError" if known else "InternalError",
            "message": clip(str(error) if known else repr(error)),
        }
        with suppress(ApiError):
            await self._publisher.publish(before.model_copy(update=update), self._generation)

    async def _desired(self) -> DesiredState:
        body, generation = self._body, self._generation
        if self._checked is None or self._checked[0] != generation:
            self._checked = generation, await asyncio.to_thread(self._check, body)
        return DesiredState(
            spec=self._checked[1],
            owner=self.uid,
            generation=generation,
            stopped_by=stop_flags(body),
            stopped_trials=stopped_trials(body, self._run_name),
            requests=announced_requests(body),
        )

    def _check(self, body: Object) -> Spec | SpecError:
        try:
            document = {key: body[key] for key in ("apiVersion", "kind", "spec")}
            spec = parse_experiment(document | {"metadata": {"name": self.name}}).spec
            check_spec(spec)
            locate(self._settings.storage, self.namespace, spec.storage)
        except SpecError as error:
            return error
        return spec

    def _location(self) -> Location:
        """Nowhere, if what the spec asks for is refused: `_check` says why."""
        try:
            asked = validate(Storage, self._body["spec"].get("storage", {}))
            return locate(self._settings.storage, self.namespace, asked)
        except SpecError:
            return Location()

    def _site(self, run: str, location: Location) -> Site:
        names = {"namespace": self.namespace, "name": self.name, "uid": self.uid, "run": run}
        return site_of(self._settings, **names, secret=location.secret_name)

    async def _find_access(self, location: Location, folder: str) -> Access:
        access = await gain_access(self._api, self.namespace, location)
        return await guard_against_move(access, folder, self._publisher.status)

    async def _until_access_changes(
        self, run: Run, folder: str, location: Location, access: Access
    ) -> None:
        """While the store fails, looks for a mended Secret, and makes a missing bundled bucket."""
        while True:
            await asyncio.sleep(RECHECK_ACCESS_EVERY)
            if not run.state_store.epoch:
                await self._make_bucket(location, run.store)
            with suppress(ApiError):
                if run.has_store_trouble and access != await self._find_access(location, folder):
                    return

    async def _make_bucket(self, location: Location, store: Store) -> None:
        storage = self._settings.storage
        if storage.create_bucket and location.url == storage.url:
            with suppress(StoreError):  # the run meets the same error, and reports it
                await asyncio.to_thread(ensure_bucket, store)

    async def _keep_publishing(self) -> None:
        assert self.run
        passed = asyncio.Event()
        self.run.on_pass = passed.set
        while True:
            passed.clear()
            status, generation = self._run_status(), self.run.generation
            spacing = min(self._open_runs() / STATUS_WRITES_A_SECOND, MAX_STATUS_SPACING)
            delay = status and self._publisher.delay_for(status, generation, spacing)
            try:
                if status and not delay and await self._publisher.publish(status, generation):
                    self._changed.set()
                    await asyncio.sleep(STATUS_SPACING)
                    continue
            except ApiError as error:
                log.warning("%s/%s: no status written: %s", self.namespace, self.name, error)
                await asyncio.sleep(3)
                continue
            with suppress(TimeoutError):
                await asyncio.wait_for(passed.wait(), delay or None)
            await asyncio.sleep(STATUS_DELAY)

    def _stop_file_interval(self) -> float:
        """Many runs look less often, so that looking does not become the operator's main work."""
        return min(max(2.0, self._open_runs() / 12), 8.0)

    def _run_status(self) -> Status | None:
        status, before = self.run and self.run.status(), self._publisher.status
        status = status and status.model_copy(update={"storage_access": self._access})
        if (
            status
            and self.run
            and not self.run.state_store.exists
            and status.storage == before.storage
        ):
            # The journal cannot be read, which does not make the last known results untrue.
            kept = (
                "stage",
                "trials",
                "best",
                "confirmation",
                "retrained",
                "front",
                "hardware",
                "warm_start",
                "failures",
                "spent",
            )
            return status.model_copy(update={name: getattr(before, name) for name in kept})
        return status or None

    def _is_published_as_succeeded(self) -> bool:
        published = self._publisher.status
        is_current = published.observed_generation == self._generation
        has_read_all = (published.requests or 0) >= announced_requests(self._body)
        return published.phase == "Succeeded" and is_current and has_read_all

    async def _retire(self, run: Run, desired: DesiredState) -> None:
        run.want(replace(desired, stopped_by=("the experiment's deletion or a new spec.run",)))
        deadline = time.monotonic() + run.grace_period + RETIREMENT_PATIENCE
        while time.monotonic() < deadline:
            await asyncio.sleep(0.1)
            if (status := run.status()) and status.phase in ("Stopped", "Succeeded", "Failed"):
                return
