"""Starts, watches and stops worker processes."""

import asyncio
import errno
import logging
import os
import secrets
import shutil
import signal
import sys
import tempfile
import threading
import time
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal

from filelock import lock_descriptor

from nasop.api.units import amount, seconds
from nasop.backends.local import keeper
from nasop.backends.local.machine import Machine, Need, Share, oom_kills
from nasop.engine.runtime import (
    FILES_DIR,
    MAX_LOG_BYTES,
    OUTPUT_DIR,
    STARTING,
    Backend,
    Exited,
    Running,
    Waiting,
    WorkerRequest,
    WorkerView,
    shape_of,
)
from nasop.engine.util import DaemonThreads
from nasop.protocol import (
    INSTANCE_VARIABLE,
    SCRATCH_VARIABLE,
    THREADS_VARIABLE,
    TOKEN_VARIABLE,
    URL_VARIABLE,
)
from nasop.records.lines import LineSplitter
from nasop.sidecar.config import SidecarConfig
from nasop.sidecar.loop import Sidecar
from nasop.store import Store, StoreError

log = logging.getLogger(__name__)

_How = Literal["exited", "stopped", "disrupted", "out of memory", "unstarted"]


@dataclass
class _Worker:
    request: WorkerRequest
    view: WorkerView
    token: str = field(default_factory=secrets.token_hex)
    task: asyncio.Task[None] | None = None
    process: asyncio.subprocess.Process | None = None
    sidecar: Sidecar | None = None
    stopper: asyncio.Task[None] | None = None
    had_saved_work: bool = False
    removed: bool = False
    log: bytearray = field(default_factory=bytearray)
    # A full queue makes the program wait, which bounds what a flood of output costs.
    lines: asyncio.Queue[list[bytes] | None] = field(default_factory=lambda: asyncio.Queue(16))

    async def pass_on(self, lines: list[bytes] | None) -> None:
        if not (self.request.launch.module or self.removed):
            await self.lines.put(lines)


class LocalBackend(Backend):
    is_local = True

    def __init__(
        self,
        machine: Machine,
        worker_url: Callable[[int], str],
        program_folder: Callable[[int], Path],
        run: Store,
    ) -> None:
        super().__init__()
        self._machine = machine
        self._worker_url = worker_url
        self._program_folder = program_folder
        self._store = run
        self._scratch = tempfile.TemporaryDirectory(prefix="nasop-", ignore_cleanup_errors=True)
        self._workers: dict[int, _Worker] = {}

    def observe(self) -> Mapping[int, WorkerView]:
        return {number: worker.view for number, worker in self._workers.items()}

    async def start(self, request: WorkerRequest) -> None:
        if request.worker not in self._workers:
            message = "Other trials hold the cores or GPUs that trial.resources asks for."
            self._workers[request.worker] = _Worker(
                request, Waiting(reason="Queued", message=message)
            )
            self._admit()

    async def stop(self, worker: int) -> None:
        found = self._workers.get(worker)
        if found is None or isinstance(found.view, Exited):
            return
        if found.task is None:
            found.view = _never_ran("stopped")
        else:
            found.view = replace(found.view, stopping=True)
        if found.process and not found.stopper:
            found.stopper = asyncio.create_task(_stop_between_saves(found.process, found.sidecar))

    async def remove(self, worker: int) -> None:
        await self.stop(worker)
        if found := self._workers.get(worker):
            found.removed = True
            while not found.lines.empty():
                found.lines.get_nowait()
            if isinstance(found.view, Exited):
                del self._workers[worker]

    async def output(
        self, worker: int, instance: str
    ) -> AsyncGenerator[list[tuple[int, bytes]], None]:
        queue, count = self._workers[worker].lines, 0
        while (lines := await queue.get()) is not None:
            yield list(enumerate(lines, count + 1))
            count += len(lines)

    async def log(self, worker: int) -> bytes:
        return bytes(self._workers[worker].log) if worker in self._workers else b""

    def token(self, worker: int) -> str | None:
        return self._workers[worker].token if worker in self._workers else None

    def checkpoint_dir(self, trial: int) -> str:
        return str(self._program_folder(trial))

    def worker_dir(self, worker: int) -> str:
        return f"{self._scratch.name}/{worker}"

    def has_saved_work(self, worker: int) -> bool:
        return worker in self._workers and self._workers[worker].had_saved_work

    async def close(self) -> None:
        """Kills whatever still runs."""
        workers = list(self._workers.values())
        for worker in workers:
            await self.remove(worker.request.worker)
            if worker.sidecar:
                worker.sidecar.abandon()
            if worker.process and worker.process.returncode is None:
                worker.process.kill()
        await asyncio.gather(*(worker.task for worker in workers if worker.task))
        self._scratch.cleanup()

    def _admit(self) -> None:
        for worker in self._workers.values():
            if worker.task or isinstance(worker.view, Exited):
                continue
            if (
                path := worker.request.launch.sidecar and worker.request.launch.metrics_path
            ) and any(
                other.request.launch.metrics_path == path and not isinstance(other.view, Exited)
                for other in self._workers.values()
                if other.task
            ):
                message = (
                    f"Another trial writes to {path}. ${{trial.outputDir}} gives each its own."
                )
                worker.view = Waiting(reason="Queued", message=message)
            elif share := self._machine.take(_need(worker.request)):
                worker.view = Waiting(reason=STARTING, message="")
                worker.task = asyncio.create_task(self._supervise(worker, share))

    async def _supervise(self, worker: _Worker, share: Share) -> None:
        try:
            worker.view = await self._run(worker, share)
        except StoreError as error:
            worker.view = _never_ran("unstarted", f"Its checkpoint cannot be restored: {error}")
        except (OSError, ValueError) as error:
            # Arguments that no program can take are the trial's fault. All else may pass.
            hopeless = isinstance(error, ValueError) or error.errno == errno.E2BIG
            worker.view = _never_ran(
                "exited" if hopeless else "disrupted", f"Could not be started: {error}"
            )
        self._machine.give_back(share)
        shutil.rmtree(self.worker_dir(worker.request.worker), ignore_errors=True)
        if worker.removed:
            del self._workers[worker.request.worker]
        self._admit()
        self.on_change()

    async def _run(self, worker: _Worker, share: Share) -> Exited:
        instance, kills = secrets.token_hex(8), oom_kills()
        command, env = self._launch(worker, share, instance)
        config = worker.request.launch.sidecar
        worker.sidecar = sidecar = Sidecar(config) if config else None
        _furnish(Path(self.worker_dir(worker.request.worker)), worker.request.launch.files)
        with ExitStack() as stack:
            held = []
            if config and config.checkpoint_dir:
                Path(config.checkpoint_dir).mkdir(parents=True, exist_ok=True)
                held.append(os.open(config.checkpoint_dir, os.O_RDONLY))
                stack.callback(os.close, held[0])
                # The program of a killed `nasop run` may still be saving here, under this lock.
                while not (worker.view.stopping or _try_lock(held[0])):
                    await asyncio.sleep(0.1)
            if sidecar and config and not worker.view.stopping:
                worker.had_saved_work = await asyncio.to_thread(self._prepare, sidecar, config)
            if worker.view.stopping:
                return _never_ran("stopped")
            started, grace = time.time(), seconds(worker.request.settings.grace_period)
            worker.process = process = await asyncio.create_subprocess_exec(
                *[sys.executable, "-I", "-S", keeper.__file__, str(grace), *command],
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
                env=env,
                pass_fds=held,
                start_new_session=True,  # Ctrl-C is for the engine, which stops workers in order
            )
        worker.view = Running(instance=instance, started=started, stopping=worker.view.stopping)
        if worker.view.stopping:
            await self.stop(worker.request.worker)
        self.on_change()
        attending = sidecar and asyncio.create_task(_attend(sidecar, worker, process))
        code, last_line = await self._follow(worker, process)
        ended = time.time()
        how: _How = "exited"
        warning = await attending if attending else ""
        last_line += sidecar.last_line() if sidecar else []
        if code == 0 and not worker.view.stopping:  # or else `loss=0.1` may be half of `loss=0.19`
            await worker.pass_on(last_line)
        await worker.pass_on(None)
        if worker.view.stopping:
            how = "stopped"
        elif code == 128 + signal.SIGKILL and oom_kills() > kills:
            how = "out of memory"
        return Exited(
            instance=instance, started=started, ended=ended, how=how, code=code, warning=warning
        )

    def _prepare(self, sidecar: Sidecar, config: SidecarConfig) -> bool:
        """Makes the folders that are volumes on a cluster."""
        with suppress(OSError):
            folder = config.events_dir or Path(config.metrics_file or "").parent
            Path(folder).mkdir(parents=True, exist_ok=True)
        scratch = Path(config.checkpoint_dir or "").parent / ".nasop-helper"
        if config.checkpoint_dir:
            scratch.mkdir(exist_ok=True)
        return sidecar.prepare(lambda: self._store, scratch)

    def _launch(
        self, worker: _Worker, share: Share, instance: str
    ) -> tuple[list[str], dict[str, str]]:
        """The worker's command and environment."""
        request = worker.request
        env = {"PYTHONUNBUFFERED": "1", "OMP_NUM_THREADS": str(share.threads), **os.environ}
        if share.gpus:
            env["CUDA_VISIBLE_DEVICES"] = ",".join(share.gpus)
        # A variable that comes from a Secret keeps the value that it has here.
        env |= {v["name"]: v.get("value", "") for v in request.launch.env if "valueFrom" not in v}
        if request.launch.module:
            # -P: a file in the working folder must not shadow a module.
            command = [sys.executable, "-P", "-m", request.launch.module]
            env[URL_VARIABLE] = self._worker_url(request.worker)
            env[TOKEN_VARIABLE] = worker.token
            env[INSTANCE_VARIABLE] = instance
            env[SCRATCH_VARIABLE] = self.worker_dir(request.worker)
            env[THREADS_VARIABLE] = str(share.threads)
        else:
            command = [*request.launch.command, *request.launch.args]
        return command, env

    async def _follow(
        self, worker: _Worker, process: asyncio.subprocess.Process
    ) -> tuple[int, list[bytes]]:
        """Passes on the output. Gives the exit status, as a shell would, and a line with no end."""
        assert process.stdout
        group, splitter = (await process.stdout.readline()).strip(), LineSplitter()
        while chunk := await process.stdout.read(1 << 16):
            worker.log += chunk
            del worker.log[:-MAX_LOG_BYTES]
            if not worker.request.launch.metrics_path:
                await worker.pass_on(splitter.feed(chunk))
        code = await process.wait()
        if code < 0 and group.isdigit():  # the keeper was killed before it could clear up
            keeper.signal_group(int(group), signal.SIGKILL)
        return code if code >= 0 else 128 - code, splitter.finish()


async def _attend(sidecar: Sidecar, worker: _Worker, process: asyncio.subprocess.Process) -> str:
    """Until the process has ended, and all that it left is read and saved."""
    loop, ended = asyncio.get_running_loop(), threading.Event()

    def emit(lines: list[bytes]) -> None:
        asyncio.run_coroutine_threadsafe(worker.pass_on(lines), loop).result()

    run = partial(sidecar.run, ended.wait, lambda: process.returncode is None, emit, log.debug)
    problem = loop.run_in_executor(DaemonThreads("sidecar"), run)
    try:
        await process.wait()
    finally:
        ended.set()
    return await problem


async def _stop_between_saves(process: asyncio.subprocess.Process, sidecar: Sidecar | None) -> None:
    if sidecar:
        loop = asyncio.get_running_loop()
        await loop.run_in_executor(DaemonThreads("stop"), sidecar.wait_for_save)
    assert process.stdin
    process.stdin.close()


def _furnish(folder: Path, files: dict[str, str]) -> None:
    for name in OUTPUT_DIR, FILES_DIR:
        (folder / name).mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (path := folder / FILES_DIR / name).write_bytes(text.encode())
        path.chmod(0o555)


def _need(request: WorkerRequest) -> Need:
    """What would be several pods on a cluster is one process and its children here."""
    cpu, pods = request.settings.resources.cpu, shape_of(request.settings).pods
    cores = 0.0 if cpu is None else amount(cpu) * min(pods, request.ranks)
    return Need(cores=cores, gpus=request.gpus, ranks=request.ranks, parallel=request.parallel)


def _never_ran(how: _How, message: str = "") -> Exited:
    now = time.time()
    return Exited(instance=None, started=now, ended=now, how=how, message=message)


def _try_lock(descriptor: int) -> bool:
    try:
        return lock_descriptor(descriptor, blocking=False)
    except OSError:
        return True  # some file systems have no such locks
