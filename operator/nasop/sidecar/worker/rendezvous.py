"""What the pods of one attempt tell each other, through the store, so they need no Service."""

import os
import socket
import threading
from contextlib import suppress

from nasop.protocol import ADDRESS_VARIABLE, Task
from nasop.store import Store, StoreError, layout

POLL_SECONDS = 0.2


class Rendezvous:
    def __init__(self, run: Store, task: Task, pods: int) -> None:
        self._run, self._is_shared = run, pods > 1
        self._key = layout.meeting_key(task.trial, task.attempt)

    def open(self) -> tuple[str, int]:
        """For the first pod: where its first rank is to listen. Raises StoreError or OSError."""
        host = os.environ[ADDRESS_VARIABLE] if self._is_shared else "127.0.0.1"
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.create_server((host, 0), family=family) as free:
            port = free.getsockname()[1]
        if self._is_shared:
            self._run.put(self._key, f"{host} {port}".encode())
        return host, port

    def join(self, terminating: threading.Event) -> tuple[str, int]:
        """For the others. Raises StoreError or OSError."""
        while (address := self._run.get(self._key)) is None:
            if terminating.wait(POLL_SECONDS):
                raise InterruptedError("the trial's first pod never started")
        host, port = address.decode().split()
        return host, int(port)

    def tell_failure(self, message: str) -> None:
        """Kubernetes then deletes the first pod, which would take that for an eviction."""
        with suppress(StoreError):
            self._run.put(f"{self._key}-failure", message.encode(errors="replace"))

    def failure(self) -> str:
        with suppress(StoreError):
            told = self._run.get(f"{self._key}-failure") if self._is_shared else None
            return (told or b"").decode(errors="replace")
        return ""

    def close(self) -> None:
        with suppress(StoreError):  # a worker needs no right to delete
            self._run.delete([self._key, f"{self._key}-failure"] if self._is_shared else [])
