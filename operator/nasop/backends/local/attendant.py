"""The helper of one local program, in threads."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from nasop.sidecar.config import SidecarConfig
from nasop.sidecar.saver import Saver
from nasop.sidecar.tails import Tail, tail_of
from nasop.store import Store, StoreError

LOOK_EVERY = 0.1

PassOn = Callable[[list[bytes]], Awaitable[None]]


class Attendant:
    def __init__(self, run: Store, config: SidecarConfig) -> None:
        self._run, self._config = run, config
        self._saver: Saver | None = None
        self._tail: Tail | None = None
        self._problems: dict[str, str] = {}  # by task

    @property
    def problem(self) -> str:
        return " ".join([*self._problems.values(), *(self._saver.warnings if self._saver else [])])

    def prepare(self) -> bool:
        """Whether the program will find saved work. Raises StoreError or OSError."""
        config, has_saved_work = self._config, False
        if config.checkpoint_dir:
            scratch = Path(config.checkpoint_dir).with_name(".nasop-helper")
            scratch.mkdir(exist_ok=True)
            self._saver = Saver(self._run, config, scratch)
            has_saved_work = self._saver.restore()
        with suppress(OSError):  # as on a cluster, where it is a volume
            folder = config.events_dir or Path(config.metrics_file or "").parent
            Path(folder).mkdir(parents=True, exist_ok=True)
        self._tail = tail_of(config)
        return has_saved_work

    async def attend(self, process: asyncio.subprocess.Process, pass_on: PassOn) -> None:
        """Until the process has ended, and all that it left is read and saved."""
        await asyncio.gather(self._relay(process, pass_on), self._keep_saving(process))

    def last_line(self) -> list[bytes]:
        return self._tail.finish() if self._tail else []

    async def _relay(self, process: asyncio.subprocess.Process, pass_on: PassOn) -> None:
        is_last = False
        while self._tail and not is_last:
            is_last = await _has_ended(process)
            try:
                while (lines := await asyncio.to_thread(self._tail.read, is_last)) is not None:
                    await pass_on(lines)
            except OSError as error:
                self._problems["read"] = f"Its metrics cannot be read: {error}"

    async def _keep_saving(self, process: asyncio.subprocess.Process) -> None:
        if not self._saver:
            return
        while not await _has_ended(process):
            with suppress(StoreError, OSError):  # the next look tries again
                await asyncio.to_thread(self._saver.look, lambda: process.returncode is None)
        try:
            await asyncio.to_thread(self._saver.finish)
        except (StoreError, OSError) as error:
            self._problems["save"] = f"Its checkpoint folder was not uploaded at the end: {error}"


async def _has_ended(process: asyncio.subprocess.Process) -> bool:
    with suppress(TimeoutError):
        await asyncio.wait_for(process.wait(), LOOK_EVERY)
    return process.returncode is not None
