"""The processes of one attempt in this pod: one, or one for each rank."""

import os
import select
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from nasop.launcher.channel import Channel

# More than a pipe holds. What comes after that is from a process that has got away.
_LAST_READS = 32


@dataclass(frozen=True)
class Command:
    words: list[str]
    env: dict[str, str]


class LauncherLost(Exception):
    """So nothing is known of how they ended."""


class Processes:
    def __init__(self, slots: list[Channel]) -> None:
        self._slots = slots
        self.is_running = True

    def run(
        self,
        commands: list[Command],
        grace: float,
        on_start: Callable[[], None],
        on_output: Callable[[int, bytes], None],
    ) -> int:
        """The first status that is not 0, which also stops the others. Raises LauncherLost."""
        pipes: dict[int, int] = {}  # the process that writes to each
        try:
            for index, (slot, command) in enumerate(zip(self._slots, commands, strict=True)):
                reader, writer = os.pipe()
                pipes[reader] = index
                os.set_blocking(reader, False)
                try:
                    slot.send({"run": command.words, "env": command.env, "grace": grace}, writer)
                except OSError:
                    raise LauncherLost from None
                finally:
                    os.close(writer)
            on_start()
            return self._wait(pipes, on_output)
        except LauncherLost:
            self.stop()
            raise
        finally:
            self.is_running = False
            for pipe, index in pipes.items():
                for _ in range(_LAST_READS):
                    if not (data := _read(pipe)):
                        break
                    on_output(index, data)
                os.close(pipe)

    def stop(self) -> None:
        """SIGTERM, and SIGKILL after the grace period. Safe from any thread."""
        for slot in self._slots if self.is_running else []:
            with suppress(OSError):
                slot.send({"stop": True})

    def _wait(self, pipes: dict[int, int], on_output: Callable[[int, bytes], None]) -> int:
        busy, poller, status = {slot.fileno(): slot for slot in self._slots}, select.poll(), 0
        for descriptor in *pipes, *busy:
            poller.register(descriptor, select.POLLIN)
        while busy:
            for descriptor, _ in poller.poll():
                if descriptor in pipes and (data := _read(descriptor)):
                    on_output(pipes[descriptor], data)
                    continue
                poller.unregister(descriptor)
                if descriptor in busy:
                    if (reply := busy.pop(descriptor).receive()) is None:
                        raise LauncherLost
                    if reply[0]["status"] and not status:
                        status = int(reply[0]["status"])
                        self.stop()
        return status


def _read(pipe: int) -> bytes:
    try:
        return os.read(pipe, 1 << 16)
    except BlockingIOError:
        return b""
