"""Sends one attempt's output to the engine, or leaves it in the store while that is away."""

import base64
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from nasop.protocol import Chunk, Exit, Output, OutputResponse, encode
from nasop.protocol.client import EngineClient, Refused, Unreachable
from nasop.store import Store, StoreError, layout
from nasop.store.stopfile import read_stop_file

HEARTBEAT = 1.0  # which is also how soon a silent program hears of a stop
# However fast a program prints, it costs the journal ten batches a second.
SPACING = 0.1
ANSWERED_SPACING = 0.0125  # for one that waits for each answer
STORE_EVERY = 3.0
LAST_TRIES = 3  # of the engine, before the store will do
LAST_PATIENCE = 300.0  # when neither takes the exit
# So much is kept for an engine that has restarted. With so much unsent, the program has to wait.
MAX_KEPT_BYTES = 12 << 20
MAX_SENT_BYTES = 400 << 10  # and one chunk more
_CHUNK_BYTES = 50  # besides its text


class Reporter:
    def __init__(
        self,
        client: EngineClient,
        stores: tuple[Store, Store],
        terminating: threading.Event,
        status: Callable[[], Output],
        obey: Callable[[OutputResponse], None],
    ) -> None:
        """`stores` are the run's and the root. `status` gives all but the chunks and the exit."""
        self._client, self._stores, self._terminating = client, stores, terminating
        self._status, self._obey = status, obey
        self._changed = threading.Condition()  # guards all below
        self._sent: deque[Chunk] = deque()
        self._unsent: deque[Chunk] = deque()
        self._bytes = self._time = 0
        self._exit: Exit | None = None
        self._has_ended = False
        self._failures, self._next_stored, self._deadline = 0, 0.0, math.inf
        self.has_dropped = False  # some output
        self.was_heard = False

    def add(self, lines: bytes) -> None:
        with self._changed:
            while self._bytes > MAX_KEPT_BYTES and not self.has_dropped:
                if self._sent:
                    self._bytes -= _size(self._sent.popleft())
                elif self._terminating.is_set():
                    self.has_dropped = True
                else:
                    self._changed.wait(HEARTBEAT)
            if not self.has_dropped:
                self._time = max(time.time_ns(), self._time + len(lines) + 1)
                self._unsent.append(Chunk(self._time, base64.b64encode(lines).decode()))
                self._bytes += _size(self._unsent[-1])
                self._changed.notify_all()

    def finish(self, exit: Exit | None) -> None:
        """Without an exit, the engine goes by that of the worker."""
        with self._changed:
            self._exit, self._has_ended = exit, True
            self._changed.notify_all()

    def run(self, allowance: float | None, is_answered: bool) -> None:
        """Until the engine or the store has all, or it is hopeless."""
        self._allow(allowance)
        sent, gives_up = 0.0, math.inf
        while time.monotonic() < gives_up:
            with self._changed:
                self._changed.wait_for(lambda: self._unsent or self._has_ended, HEARTBEAT)
                # A program's last line and its exit can then go together.
                pause = sent + ANSWERED_SPACING - time.monotonic() if is_answered else SPACING
                if self._bytes < MAX_KEPT_BYTES and self._is_next_all():
                    self._changed.wait_for(lambda: self._has_ended, pause)
                output, is_last = self._next(), self._has_ended and self._is_next_all()
                has_ended, sent = self._has_ended, time.monotonic()
            try:
                if self._deliver(output) and is_last:
                    self.was_heard = True
                    return
            except (Unreachable, Refused):
                if self._do_without_engine(has_ended):
                    return
                if has_ended:
                    patience = STORE_EVERY if self._terminating.is_set() else LAST_PATIENCE
                    gives_up = min(gives_up, time.monotonic() + patience)

    def _batch(self) -> int:
        """How many of the unsent go into the next message."""
        size = 0
        for count, chunk in enumerate(self._unsent):
            if size > MAX_SENT_BYTES:
                return count
            size += _size(chunk)
        return len(self._unsent)

    def _is_next_all(self) -> bool:
        return self._batch() == len(self._unsent)

    def _next(self) -> Output:
        return replace(
            self._status(),
            chunks=list(islice(self._unsent, self._batch())),
            after=self._sent[-1].time if self._sent else 0,
            exit=self._exit if self._is_next_all() else None,
        )

    def _deliver(self, output: Output) -> bool:
        """Whether the engine has taken it."""
        response = self._client.send_output(output)
        with self._changed:
            self._failures = 0
            if response.resend:
                self._unsent, self._sent = self._sent + self._unsent, deque()
                return False
            self._sent.extend(self._unsent.popleft() for _ in output.chunks)
            self._changed.notify_all()
        self._allow(response.allowance)
        if not output.exit:
            self._obey(response)
        return True

    def _do_without_engine(self, has_ended: bool) -> bool:
        """Whether all is in the store, and nothing more is to come."""
        self._failures += 1
        is_final = has_ended and (self._failures >= LAST_TRIES or self._terminating.is_set())
        if is_final or time.monotonic() >= self._next_stored:
            self._next_stored = time.monotonic() + STORE_EVERY
            if self._store() and is_final:
                return True
            if any(read_stop_file(store).stop for store in self._stores):
                self._terminating.set()
        if time.monotonic() >= self._deadline:
            self._terminating.set()
        time.sleep(min(SPACING * self._failures, HEARTBEAT / 2))
        return False

    def _store(self) -> bool:
        with self._changed:
            output = replace(self._status(), chunks=[*self._sent, *self._unsent], exit=self._exit)
        with suppress(StoreError):
            self._stores[0].put(
                layout.undelivered_key(output.trial, output.attempt), encode(output)
            )
            return True
        return False

    def _allow(self, seconds: float | None) -> None:
        self._deadline = math.inf if seconds is None else time.monotonic() + seconds


def _size(chunk: Chunk) -> int:
    return len(chunk.base64) + _CHUNK_BYTES
