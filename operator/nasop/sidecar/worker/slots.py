"""The sidecar's connections to its launcher."""

import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from nasop.launcher.channel import Channel
from nasop.sidecar.loop import in_thread


class Launcher:
    def __init__(self, path: str) -> None:
        self._path = path
        self._control: Channel | None = None
        self._slots: list[Channel] = []
        self._log = 1
        self.terminating = threading.Event()  # someone wants the whole worker to end

    def take_control(self, is_expected: Callable[[], bool]) -> bool:
        """Waits for its start. For one that serves this worker alone."""
        while self._control is None and is_expected():
            try:
                self._control = self._connect()
            except OSError:
                time.sleep(0.01)
        if not (self._control and (ready := self._control.receive())):
            return False
        self._log = ready[1] or 1
        in_thread(self._listen, self._control)
        return True

    def slots(self, count: int) -> list[Channel]:
        """Each runs one process at a time. Raises OSError."""
        self._slots += [self._connect() for _ in range(count - len(self._slots))]
        return self._slots[:count]

    def log(self, data: bytes) -> None:
        """To the log of the trial's container, where people look for it."""
        with suppress(OSError):
            while data:
                data = data[os.write(self._log, data) :]

    def close(self, status: int) -> None:
        if self._control:
            with suppress(OSError):
                self._control.send({"exit": status})

    def _connect(self) -> Channel:
        connection = socket.socket(socket.AF_UNIX)
        try:
            connection.connect(self._path)
        except OSError:
            connection.close()
            raise
        return Channel(connection)

    def _listen(self, control: Channel) -> None:
        while control.receive():
            self.terminating.set()
