"""The worker's process: its rank, its age, its signals and its exit."""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NoReturn

if TYPE_CHECKING:  # nothing slow is imported before the signals are caught
    from subprocess import Popen

    from nasop.protocol import Assignment

POD_VARIABLE = "JOB_COMPLETION_INDEX"  # set by an Indexed Job
LOCAL_RANK_VARIABLE = "NASOP_LOCAL_RANK"

_POLL_SECONDS = 0.05


class Process:
    def __init__(self) -> None:
        self._pod = int(os.environ.get(POD_VARIABLE) or 0)
        self.local_rank = int(os.environ.get(LOCAL_RANK_VARIABLE) or 0)
        self.follows = bool(self._pod or self.local_rank)
        self.children: list[Popen[bytes]] = []  # further ranks
        self.accepted_dataset: str | None = None  # the digest that the engine has agreed to
        self.waits = 0  # for the store
        self._started = time.monotonic()
        # A plain value, since a signal handler that takes a lock can deadlock.
        self._terminated_at: float | None = None

    def catch_signals(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: self.terminate())

    def terminate(self) -> None:
        self._terminated_at = self._terminated_at or time.monotonic()

    def rank(self, assignment: "Assignment") -> int:
        return self._pod * assignment.ranks // assignment.pods + self.local_rank

    def reset_age(self) -> None:
        self._started = time.monotonic()

    @property
    def age(self) -> float:
        return time.monotonic() - self._started

    def terminated(self, for_seconds: float = 0.0) -> bool:
        """Whether SIGTERM came, at least that long ago."""
        since = self._terminated_at
        return since is not None and time.monotonic() - since >= for_seconds

    def wait(
        self, done: Callable[[float], bool], seconds: float, once_terminated: float = 0.0
    ) -> bool:
        """Waits on `done(timeout)`, which is like `Event.wait`. SIGTERM shortens the wait."""
        start = time.monotonic()
        while not done(_POLL_SECONDS):
            if time.monotonic() - start >= (once_terminated if self.terminated() else seconds):
                return False
        return True

    def sleep(self, seconds: float, once_terminated: float = 0.0) -> None:
        self.wait(threading.Event().wait, seconds, once_terminated)

    def exit(self, status: int) -> NoReturn:
        """Skips the interpreter's teardown, which is slow with torch and waits for threads."""
        for child in self.children:
            child.kill()
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(OSError):
                stream.flush()
        os._exit(status)
