"""One worker's process, its output and its sidecar, from its start or its adoption to its end."""

import asyncio
import logging
import os
import secrets
import signal
import sys
import threading
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Literal

from nasop.backends.local import keeper
from nasop.backends.local.folder import Record, WorkerFolder, try_lock
from nasop.backends.local.lines import Lines, OutputLines, whole_lines
from nasop.backends.local.programs import ProgramFolders
from nasop.backends.local.spool import HEADER, Chunk
from nasop.engine.runtime import Exited, Running, WorkerRequest, WorkerView
from nasop.engine.util import DaemonThreads
from nasop.protocol import SidecarConfig
from nasop.sidecar.config import MAX_LOG_BYTES
from nasop.sidecar.kernel import oom_kills
from nasop.sidecar.loop import Sidecar
from nasop.store import Store, StoreError

log = logging.getLogger(__name__)

How = Literal["exited", "stopped", "disrupted", "out of memory", "unstarted"]


class Worker:
    """Without a request it is adopted: an earlier `nasop run` started it."""

    def __init__(
        self,
        folder: WorkerFolder,
        view: WorkerView,
        request: WorkerRequest | None,
        store: Store,
        programs: ProgramFolders,
    ) -> None:
        self.folder, self.view, self.request = folder, view, request
        self._store, self._programs = store, programs
        self.token, self.instance = secrets.token_hex(), secrets.token_hex(8)
        self.task: asyncio.Task[None] | None = None
        self.process: asyncio.subprocess.Process | None = None
        self.record: Record | None = None
        self.sidecar: Sidecar | None = None
        self._stopper: asyncio.Task[None] | None = None
        self._is_saving = False  # and a stop waits for that
        self.removed = False
        self.code: str | None = None  # the version that it started with
        self.log = bytearray()
        self.on_print: Callable[[bytes], None] = lambda data: None
        # A full queue makes the program wait, which bounds what a flood of output costs.
        self._lines: asyncio.Queue[Lines | None] = asyncio.Queue(16)
        self._taken = 0  # the number of the last line that has left the queue
        self._is_all_taken = False
        self._is_read = True

    async def run(
        self, command: list[str], env: dict[str, str], on_start: Callable[[], None]
    ) -> Exited:
        """Raises StoreError, OSError or ValueError if it cannot start."""
        assert self.request
        kills, config = oom_kills(), _sidecar_of(self.request)
        self.sidecar = sidecar = Sidecar(config) if config else None
        if (record := await self._start(command, env, sidecar)) is None:
            return never_ran("stopped")
        process = self.process
        assert process
        instance, started = record.instance, record.started
        self.view = Running(instance=instance, started=started, stopping=self.view.stopping)
        if self.view.stopping and process.stdin:
            process.stdin.close()
        on_start()
        attending = sidecar and asyncio.create_task(self._attend(sidecar, process))
        code, last_line = await self._follow(process, record)
        ended = time.time()
        warning = await attending if attending else ""
        how: How = "exited"
        if self.view.stopping and not (self._is_saving and code == 0):
            how = "stopped"
        elif code == 128 + signal.SIGKILL and oom_kills() > kills:
            how = "out of memory"
        exited = Exited(
            instance=instance, started=started, ended=ended, how=how, code=code, warning=warning
        )
        if _is_complete(exited):
            if sidecar and record.reads_files:
                last_line = self._spool(sidecar, sidecar.last_line())
            await self._pass_on(last_line)
        await self._conclude(exited)
        await self._pass_on(None)
        return exited

    async def finish(self) -> Exited:
        """Of an adopted one. The death of its runner was its order to stop."""
        record = self.record
        assert record
        while self.folder.is_in_use() and self._is_read:
            await asyncio.sleep(0.05)
        exited = record.exited or self.folder.read_exit(record)
        if self.folder.is_in_use():
            return exited
        for chunk in self.folder.output.read():
            self._add_to_log(chunk.data)
        if record.sidecar and not record.exited:
            finish = partial(self._finish_sidecar, record.sidecar, exited)
            warning = await asyncio.get_running_loop().run_in_executor(
                DaemonThreads("sidecar"), finish
            )
            exited = replace(exited, warning=warning)
        await self._conclude(exited)
        return exited

    async def output(self) -> AsyncGenerator[Lines, None]:
        """What has left the queue, or never was in it, comes from the spool."""
        if self.request is None and self.task:
            await asyncio.wait([self.task])
        if self.request is None or self._taken:
            for spooled in self._spooled():
                yield [line for line in spooled if self.request is None or line[0] <= self._taken]
        while self.request and not self._is_all_taken:
            if (lines := await self._lines.get()) is None:
                self._is_all_taken = True
            else:
                self._taken = lines[-1][0] if lines else self._taken
                yield lines

    def stop(self) -> None:
        if self.process and not self._stopper:
            self._stopper = asyncio.create_task(self._stop_between_saves(self.process))

    async def _stop_between_saves(self, process: asyncio.subprocess.Process) -> None:
        if self.sidecar:
            self._is_saving, loop = True, asyncio.get_running_loop()
            await loop.run_in_executor(DaemonThreads("stop"), self.sidecar.wait_for_save)
            self._is_saving = process.returncode is not None  # it has ended by itself meanwhile
        assert process.stdin
        process.stdin.close()

    def stop_reading(self) -> None:
        self._is_read = False
        while not self._lines.empty():
            self._lines.get_nowait()

    async def _start(
        self, command: list[str], env: dict[str, str], sidecar: Sidecar | None
    ) -> Record | None:
        """None if it was stopped first."""
        assert self.request
        config, had_saved_work = _sidecar_of(self.request), False
        with ExitStack() as stack:
            held = [self.folder.open_lock()]
            stack.callback(os.close, held[0])
            if config and config.checkpoint_dir:
                held.append(os.open(self._programs.make(config.trial), os.O_RDONLY))
                stack.callback(os.close, held[1])
            # A program that left no record, as under an earlier release, may still be saving.
            while not (self.view.stopping or all(map(try_lock, held))):
                await asyncio.sleep(0.1)
            if sidecar and config and not self.view.stopping:
                had_saved_work = await asyncio.to_thread(self._prepare, sidecar, config)
            record = Record(
                instance=self.instance,
                started=time.time(),
                is_program=not self.request.launch.claims,
                had_saved_work=had_saved_work,
                sidecar=config,
            )
            await asyncio.to_thread(self.folder.write, record)
            if self.view.stopping:
                self.folder.remove()
                return None
            self.record, grace = record, self.request.grace_period
            grace -= config.patience if config else 0.0  # which passes before the keeper is told
            folders = str(self.folder.path), (config and config.checkpoint_dir) or ""
            self.process = await asyncio.create_subprocess_exec(
                *[sys.executable, "-I", "-S", keeper.__file__, str(grace), *folders, *command],
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.DEVNULL,
                env=env,
                pass_fds=held,
                start_new_session=True,  # Ctrl-C is for the engine, which stops workers in order
            )
        return record

    def _prepare(self, sidecar: Sidecar, config: SidecarConfig) -> bool:
        """Makes the folders that are volumes on a cluster."""
        with suppress(OSError):
            folder = config.events_dir or Path(config.metrics_file or "").parent
            Path(folder).mkdir(parents=True, exist_ok=True)
        had_saved_work = sidecar.prepare(lambda: self._store, self._programs.scratch(config.trial))
        if config.reads_metrics:
            self._spool(sidecar, [])  # where the files stood at the start
        return had_saved_work

    async def _follow(
        self, process: asyncio.subprocess.Process, record: Record
    ) -> tuple[int, Lines]:
        """Passes on the output. Gives the exit status, as a shell would, and a line with no end."""
        pipe = process.stdout
        assert pipe
        group, lines = (await pipe.readline()).strip(), OutputLines()
        with suppress(asyncio.IncompleteReadError):
            while header := await pipe.readexactly(HEADER.size):
                chunk = Chunk.from_bytes(header, await pipe.readexactly(Chunk.body_size(header)))
                self._add_to_log(chunk.data)
                self.on_print(chunk.data)
                if record.is_program and not record.reads_files:
                    await self._pass_on(lines.feed(chunk))
        code = await process.wait()
        if code < 0 and group.isdigit():  # the keeper was killed before it could clear up
            keeper.signal_group(int(group), signal.SIGKILL)
        return code if code >= 0 else 128 - code, lines.finish()

    async def _attend(self, sidecar: Sidecar, process: asyncio.subprocess.Process) -> str:
        """Until the process has ended, and all that it left is read and saved."""
        loop, ended = asyncio.get_running_loop(), threading.Event()

        def emit(lines: list[bytes]) -> None:
            passing = self._pass_on(self._spool(sidecar, lines))
            asyncio.run_coroutine_threadsafe(passing, loop).result()

        run = partial(sidecar.run, ended.wait, lambda: process.returncode is None, emit, log.debug)
        problem = loop.run_in_executor(DaemonThreads("sidecar"), run)
        try:
            await process.wait()
        finally:
            ended.set()
        return await problem

    def _finish_sidecar(self, config: SidecarConfig, exited: Exited) -> str:
        """Reads the rest of the metrics files, and uploads what the program left."""
        if config.checkpoint_dir:  # the store may have moved
            config = replace(config, checkpoint_dir=str(self._programs.path(config.trial)))
        sidecar, spool, known = Sidecar(config), self.folder.metrics, list[bytes]()
        for chunk in spool.read():
            spool.last = chunk
            known += [line for _, line in whole_lines(chunk)]
        self.sidecar = sidecar
        try:
            sidecar.prepare(lambda: self._store, self._programs.scratch(config.trial), False)
            sidecar.take_over(spool.last.note if spool.last else b"", known)
        except (StoreError, OSError) as error:
            return f"What it left when `nasop run` was killed cannot be read: {error}"

        def emit(lines: list[bytes]) -> None:
            self._spool(sidecar, lines, int(exited.ended * 1e9))  # printed by then at the latest

        spool.has_reader = False
        warning = sidecar.run(lambda _: True, lambda: False, emit, log.debug)
        if config.reads_metrics and _is_complete(exited):
            emit(sidecar.last_line())
        return warning

    def _spool(self, sidecar: Sidecar, lines: list[bytes], at: int | None = None) -> Lines:
        """With the place in the files that they lead up to, so that none is read twice."""
        return whole_lines(self.folder.metrics.append(b"\n".join(lines), sidecar.bookmark(), at))

    def _spooled(self) -> Iterator[Lines]:
        if self.record and self.record.reads_files:
            yield from map(whole_lines, self.folder.metrics.read())
        elif self.record:
            lines = OutputLines()
            yield from map(lines.feed, self.folder.output.read())
            if self.record.exited and _is_complete(self.record.exited):
                yield lines.finish()

    async def _conclude(self, exited: Exited) -> None:
        assert self.record
        self.record = replace(self.record, exited=exited)
        # What the sidecar could not do is worth another try by whoever adopts it.
        if self.folder.metrics.flush() and not exited.warning:
            with suppress(OSError):
                await asyncio.to_thread(self.folder.write, self.record)

    async def _pass_on(self, lines: Lines | None) -> None:
        if self._is_read and self.record and self.record.is_program:
            await self._lines.put(lines)

    def _add_to_log(self, data: bytes) -> None:
        self.log += data
        del self.log[:-MAX_LOG_BYTES]


def _sidecar_of(request: WorkerRequest) -> SidecarConfig | None:
    """With a launcher, the worker's own process is the sidecar."""
    return None if request.launch.launcher else request.launch.sidecar


def never_ran(how: How, message: str = "") -> Exited:
    now = time.time()
    return Exited(instance=None, started=now, ended=now, how=how, message=message)


def _is_complete(exited: Exited) -> bool:
    """Or else a last `loss=0.1` may be half of `loss=0.19`."""
    return exited.how == "exited" and exited.code == 0
