"""What `nasop.run` and `nasop.submit` return: an experiment to wait for and to read."""

import logging
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any, TypeVar

from nasop.api.status import Status
from nasop.results import StoredRun

T = TypeVar("T")

POLL_SECONDS = 1.0
# Every experiment is held up for a moment, as while its pods start.
PATIENCE = 15.0

log = logging.getLogger(__name__)


class ExperimentFailed(RuntimeError):
    """`Handle.wait` found the experiment `Failed`. The attribute `status` holds its status."""

    def __init__(self, name: str, status: Status) -> None:
        super().__init__(f"{name} failed ({status.reason}): {status.message}")
        self.status = status


class Handle(ABC):
    """An experiment to wait for and to read. It holds no connection, so it needs no closing."""

    name: str
    namespace: str

    @abstractmethod
    def status(self) -> Status:
        """Returns the experiment's status, with its fields in snake_case."""

    def wait(self, timeout: float | None = None) -> Status:
        """Returns the status once the experiment has succeeded or is stopped.

        Raises `ExperimentFailed` if it fails. Raises `TimeoutError` after `timeout` seconds, and
        the experiment then goes on.
        """
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        stalls = _StallLogger(self.name)
        with closing(self._statuses()) as statuses:
            while (status := next(statuses)).phase not in ("Succeeded", "Stopped"):
                if status.phase == "Failed":
                    raise ExperimentFailed(self.name, status)
                if (left := deadline - time.monotonic()) <= 0:
                    state = f"{status.phase} ({status.reason}): {status.message}"
                    raise TimeoutError(f"after {timeout:g} seconds, {self.name} is {state}")
                stalls.observe(status)
                time.sleep(min(POLL_SECONDS, left))
        return status

    def trials(self) -> list[dict[str, Any]]:
        """Returns a dict for each trial, as `nasop trials -o json` does."""
        return self._read(StoredRun.trials) or []

    def best(self) -> dict[str, Any] | None:
        """Returns the best trial, as `nasop best -o json` does. None while no trial has a score."""
        return self._read(StoredRun.best)

    def _statuses(self) -> Generator[Status, None, None]:
        while True:
            yield self.status()

    @abstractmethod
    def _read(self, reader: Callable[[StoredRun], T]) -> T | None:
        """None if the run has not begun."""


class _StallLogger:
    """Logs, once, each reason for which an experiment has got nowhere for a while."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._reason: str | None = None
        self._due = math.inf

    def observe(self, status: Status) -> None:
        moves = any(c.type == "Progressing" and c.status == "True" for c in status.conditions)
        is_fine = status.reason != "Unseen" and (moves or status.phase == "Stopping")
        reason = None if is_fine else status.reason
        if reason != self._reason:
            self._reason, self._due = reason, time.monotonic() + PATIENCE
        if reason and time.monotonic() >= self._due:
            log.warning("%s is held up (%s): %s", self._name, reason, status.message)
            self._due = math.inf
