"""Starts, watches and stops worker processes."""

import asyncio
import errno
import hashlib
import os
import shutil
import sys
import tempfile
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from nasop.api.units import amount
from nasop.backends.local.folder import WorkerFolder, left_behind
from nasop.backends.local.lines import Lines
from nasop.backends.local.machine import Machine, Need, Share
from nasop.backends.local.programs import ProgramFolders
from nasop.backends.local.scripts import version_of
from nasop.backends.local.worker import Worker, never_ran
from nasop.engine.runtime import (
    FILES_DIR,
    OUTPUT_DIR,
    STARTING,
    Backend,
    Exited,
    Launch,
    Running,
    Waiting,
    WorkerRequest,
    WorkerView,
    shape_of,
)
from nasop.protocol import (
    INSTANCE_VARIABLE,
    SCRATCH_VARIABLE,
    THREADS_VARIABLE,
    TOKEN_VARIABLE,
    URL_VARIABLE,
    encode,
)
from nasop.sidecar.config import WORKER_VARIABLE
from nasop.store import Store, StoreError, layout

STILL_ENDING = "The trials of the last `nasop run` are still ending."


class LocalBackend(Backend):
    is_local = True

    def __init__(
        self,
        machine: Machine,
        worker_url: Callable[[int], str],
        home: Path,
        run: Store,
        *,
        launcher: str | None = None,
        function_version: str = "",
    ) -> None:
        """`home` is the run's folder on this machine, which the caller has locked.

        `launcher` is the socket of one that has loaded the spec's function, in that version.
        """
        super().__init__()
        self.programs = ProgramFolders(home)
        # With a worker's number: all that it prints, whether or not metrics are read from that.
        self.on_print: Callable[[int, bytes], None] = lambda worker, data: None
        self._machine = machine
        self._worker_url = worker_url
        self._home = home
        self._store = run
        self._launcher, self._function_version = launcher, function_version
        # So that what a killed runner has left there can be found.
        self._prefix = f"nasop-{hashlib.sha256(os.fsencode(home)).hexdigest()[:12]}-"
        self._workers: dict[int, Worker] = {}
        self._adopted: set[int] = set()  # and not yet finished

    @cached_property
    def _scratch(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix=self._prefix, ignore_cleanup_errors=True)

    def adopt(self) -> None:
        """Takes on the workers of a runner that was killed, or that could not store their news."""
        self.programs.remove_copies()
        for folder in left_behind(self._home):
            if (record := folder.read()) is None:
                folder.remove()
                continue
            # No budget is charged for the time after `lost`.
            lost = time.time() if folder.is_in_use() else folder.read_exit(record).ended
            view = Running(
                instance=record.instance, started=record.started, stopping=True, lost=lost
            )
            worker = self._add(folder, view, None)
            worker.record = record
            worker.task = asyncio.create_task(self._finish(worker))
            self._adopted.add(folder.worker)
        self._remove_old_scratch()

    @property
    def waits_for_adopted(self) -> bool:
        return any(self._workers[number].folder.is_in_use() for number in self._adopted)

    def observe(self) -> Mapping[int, WorkerView]:
        return {number: worker.view for number, worker in self._workers.items()}

    async def start(self, request: WorkerRequest) -> None:
        if request.worker not in self._workers:
            folder = WorkerFolder(self._home, request.worker)
            self._add(folder, Waiting(reason=STARTING, message=""), request)
            self._admit()

    async def stop(self, worker: int) -> None:
        found = self._workers.get(worker)
        if found is None or isinstance(found.view, Exited):
            return
        if found.task is None:
            found.view = never_ran("stopped")
        else:
            found.view = replace(found.view, stopping=True)
        found.stop()

    async def remove(self, worker: int) -> None:
        await self.stop(worker)
        if found := self._workers.get(worker):
            found.removed = True
            found.stop_reading()
            if isinstance(found.view, Exited):
                self._forget(found)

    async def output(self, worker: int, instance: str) -> AsyncGenerator[Lines, None]:
        async with aclosing(self._workers[worker].output()) as output:
            async for lines in output:
                yield lines

    async def log(self, worker: int) -> bytes:
        return bytes(self._workers[worker].log) if worker in self._workers else b""

    def token(self, worker: int) -> str | None:
        return self._workers[worker].token if worker in self._workers else None

    def checkpoint_dir(self, trial: int) -> str:
        return str(self.programs.path(trial))

    def worker_dir(self, worker: int) -> str:
        return f"{self._scratch.name}/{worker}"

    def code_version(self, worker: int) -> str | None:
        if not ((found := self._workers.get(worker)) and (request := found.request)):
            return None
        reads_again = request.launch.launcher and not request.settings.function  # for each trial
        return version_of(request.settings) if reads_again else found.code

    def has_saved_work(self, worker: int) -> bool:
        record = self._workers[worker].record if worker in self._workers else None
        return bool(record and record.had_saved_work)

    async def close(self) -> None:
        """Kills whatever still runs. What the engine has not removed is left to be adopted."""
        workers = list(self._workers.values())
        for worker in workers:
            worker.stop_reading()
            if worker.sidecar:
                worker.sidecar.abandon()
            if worker.task is None:
                worker.view = never_ran("stopped")
            elif not isinstance(worker.view, Exited):
                worker.view = replace(worker.view, stopping=True)
            if worker.process and worker.process.returncode is None:
                worker.process.kill()
        await asyncio.gather(*(worker.task for worker in workers if worker.task))
        self._scratch.cleanup()
        with suppress(OSError):
            (self._home / layout.LOCAL_WORKERS).rmdir()

    def _add(self, folder: WorkerFolder, view: WorkerView, request: WorkerRequest | None) -> Worker:
        worker = Worker(folder, view, request, self._store, self.programs)
        worker.on_print = partial(self.on_print, folder.worker)
        self._workers[folder.worker] = worker
        return worker

    def _forget(self, worker: Worker) -> None:
        del self._workers[worker.folder.worker]
        worker.folder.remove()

    def _admit(self) -> None:
        for worker in self._workers.values():
            if worker.task or isinstance(worker.view, Exited) or not (request := worker.request):
                continue
            if self._adopted:  # they hold cores and GPUs, and nothing tells which
                message = STILL_ENDING
            elif path := self._contested_path(request):
                message = (
                    f"Another trial writes to {path}. ${{trial.outputDir}} gives each its own."
                )
            elif share := self._machine.take(_need(request)):
                worker.view = Waiting(reason=STARTING, message="")
                worker.task = asyncio.create_task(self._supervise(worker, request, share))
                continue
            else:
                message = "Other trials hold the cores or GPUs that trial.resources asks for."
            worker.view = Waiting(reason="Queued", message=message)

    def _contested_path(self, request: WorkerRequest) -> str | None:
        taken = {
            other.request.launch.metrics_path
            for other in self._workers.values()
            if other.task and other.request and not isinstance(other.view, Exited)
        }
        path = request.launch.metrics_path
        return path if request.launch.sidecar and path in taken else None

    async def _supervise(self, worker: Worker, request: WorkerRequest, share: Share) -> None:
        try:
            _make_worker_dir(Path(self.worker_dir(request.worker)), request.launch.files)
            worker.code = self._function_version or version_of(request.settings)
            command, env = command_of(request.launch), self._environment(worker, request, share)
            if request.launch.launcher:
                command = [sys.executable, "-P", "-m", "nasop.sidecar", "serve-here"]
            worker.view = await worker.run(command, env, self.on_change)
        except StoreError as error:
            worker.view = never_ran("unstarted", f"Its checkpoint cannot be restored: {error}")
        except (OSError, ValueError) as error:
            # Arguments that no program can take are the trial's fault. All else may pass.
            hopeless = isinstance(error, ValueError) or error.errno == errno.E2BIG
            worker.view = never_ran(
                "exited" if hopeless else "disrupted", f"Could not be started: {error}"
            )
        self._machine.give_back(share)
        shutil.rmtree(self.worker_dir(request.worker), ignore_errors=True)
        self._move_on(worker)

    async def _finish(self, worker: Worker) -> None:
        worker.view = await worker.finish()
        if not worker.folder.is_in_use():
            self._adopted.remove(worker.folder.worker)
            self._remove_old_scratch()
            self._move_on(worker)

    def _move_on(self, ended: Worker) -> None:
        if ended.removed:
            self._forget(ended)
        self._admit()
        self.on_change()

    def _remove_old_scratch(self) -> None:
        own = Path(self._scratch.name)
        for folder in [] if self._adopted else own.parent.glob(f"{self._prefix}*"):
            if folder != own:
                shutil.rmtree(folder, ignore_errors=True)

    def _environment(self, worker: Worker, request: WorkerRequest, share: Share) -> dict[str, str]:
        threads = max(1, share.threads // request.programs)
        env = {"PYTHONUNBUFFERED": "1", "OMP_NUM_THREADS": str(threads), **os.environ}
        if share.gpus:
            env["CUDA_VISIBLE_DEVICES"] = ",".join(share.gpus)
        # A variable that comes from a Secret keeps the value that it has here.
        env |= request.launch.values
        if request.launch.claims:
            env[URL_VARIABLE] = self._worker_url(request.worker)
            env[TOKEN_VARIABLE] = worker.token
            env[INSTANCE_VARIABLE] = worker.instance
        if request.launch.module:
            env[SCRATCH_VARIABLE] = self.worker_dir(request.worker)
            env[THREADS_VARIABLE] = str(share.threads)
        if config := request.launch.launcher:
            folder, scratch = self.worker_dir(request.worker), str(worker.folder.path)
            config = replace(config, folder=folder, scratch=scratch, socket=self._launcher)
            env[WORKER_VARIABLE] = encode(config).decode()
        return env


def command_of(launch: Launch) -> list[str]:
    if launch.module:
        return [sys.executable, "-P", "-m", launch.module]  # -P: the working folder shadows nothing
    return [*launch.command, *launch.args]


def _make_worker_dir(folder: Path, files: dict[str, str]) -> None:
    for name in OUTPUT_DIR, FILES_DIR:
        (folder / name).mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (path := folder / FILES_DIR / name).parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode())
        path.chmod(0o555)


def _need(request: WorkerRequest) -> Need:
    """What would be several pods on a cluster is one process and its children here."""
    cpu, pods = request.settings.resources.cpu, shape_of(request.settings).pods
    cores = 0.0 if cpu is None else amount(cpu) * min(pods, request.ranks)
    return Need(cores=cores, gpus=request.gpus, ranks=request.ranks, parallel=request.parallel)
