"""The sidecar of one attempt, from before its program starts until all that it left is saved."""

import errno
import json
import threading
import time
from collections.abc import Callable
from pathlib import Path

from nasop.protocol import SidecarConfig
from nasop.sidecar.answers import AnswerForwarder
from nasop.sidecar.saver import LOOK_EVERY, Saver
from nasop.sidecar.tails import Tail, tail_of
from nasop.store import Store, StoreError

ANSWER_EVERY = 0.02
LAST_TRIES = 5

# Waits for up to so many seconds, and says whether the program has ended.
WaitForEnd = Callable[[float], bool]
Emit = Callable[[list[bytes]], None]


class Sidecar:
    def __init__(self, config: SidecarConfig) -> None:
        self._config = config
        self._saver: Saver | None = None
        self._tail: Tail | None = None
        self._forwarder: AnswerForwarder | None = None
        self._problems: list[str] = []
        self._is_abandoned = False

    def prepare(self, run: Callable[[], Store], scratch: Path, restore: bool = True) -> bool:
        """Whether the program will find saved work. Raises StoreError or OSError."""
        self._tail = tail_of(self._config)
        if not self._config.checkpoint_dir:
            return False
        saver = Saver(store := run(), self._config, scratch)
        has_saved_work = restore and saver.restore()
        self._saver = saver
        self._forwarder = AnswerForwarder(store, self._config) if self._config.answers else None
        return has_saved_work

    def run(
        self,
        wait_for_end: WaitForEnd,
        is_running: Callable[[], bool],
        emit: Emit,
        log: Callable[[str], None],
    ) -> str:
        """`emit` gets the lines of metrics files. Gives what went wrong, if anything did."""
        follower = self._tail and in_thread(self._follow, wait_for_end, emit)
        if self._forwarder:
            in_thread(self._pass_answers_on, wait_for_end)
        if saver := self._saver:
            _keep_saving(saver, wait_for_end, is_running, log)
            saver.may_stop.set()
            self._problems += self._finish(saver, log) + saver.warnings
        if follower:
            follower.join()
        return " ".join(self._problems)

    @property
    def uploads(self) -> int:
        return self._saver.uploads if self._saver else 0

    def wait_for_save(self) -> None:
        """Before the program is sent a signal, which must not meet a save."""
        if self._saver:
            self._saver.expect_stop()
            self._saver.may_stop.wait(self._config.patience)

    def abandon(self) -> None:
        """It no longer waits for room on a full disk."""
        self._is_abandoned = True

    def last_line(self) -> list[bytes]:
        """One that has no end. It counts only if the program was not cut short."""
        return self._tail.finish() if self._tail else []

    def bookmark(self) -> bytes:
        """How far the metrics files are read. Ask within `emit`, or outside `run`."""
        return json.dumps(self._tail.bookmark()).encode() if self._tail else b""

    def take_over(self, bookmark: bytes, lines: list[bytes]) -> None:
        """From one that was killed after it gave `lines`. Call it after `prepare`."""
        if self._tail and bookmark:
            self._tail.resume(json.loads(bookmark), lines)
        if self._saver and not self._saver.take_over():
            self._saver = None

    def _follow(self, wait_for_end: WaitForEnd, emit: Emit) -> None:
        is_last = False
        while self._tail and not is_last:
            is_last = wait_for_end(LOOK_EVERY)
            try:
                while (lines := self._tail.read(is_last)) is not None:
                    emit(lines)
            except OSError as error:
                self._problems += [f"Its metrics cannot be read: {error}"] * is_last

    def _pass_answers_on(self, wait_for_end: WaitForEnd) -> None:
        while self._forwarder and not wait_for_end(ANSWER_EVERY):
            self._forwarder.look()

    def _finish(self, saver: Saver, log: Callable[[str], None]) -> list[str]:
        tries = 0
        while tries < LAST_TRIES:
            try:
                saver.finish()
                return []
            except (StoreError, OSError) as error:
                problem = f"Its checkpoint folder was not uploaded at the end: {error}"
                log(problem)
                tries += LAST_TRIES if self._is_abandoned else not _is_disk_full(error)
                time.sleep(1)
        return [problem]


def in_thread(call: Callable[..., object], *args: object) -> threading.Thread:
    thread = threading.Thread(target=call, args=args, daemon=True)
    thread.start()
    return thread


def _keep_saving(
    saver: Saver,
    wait_for_end: WaitForEnd,
    is_running: Callable[[], bool],
    log: Callable[[str], None],
) -> None:
    looked = time.monotonic()
    while not wait_for_end(min(saver.interval, LOOK_EVERY)):
        if time.monotonic() < looked + saver.interval:  # which a stop shortens
            continue
        try:
            saver.look(is_running)
        except (StoreError, OSError) as error:
            log(f"Cannot upload, trying again: {error}")
            wait_for_end(LOOK_EVERY)
        looked = time.monotonic()


def _is_disk_full(error: Exception) -> bool:
    cause = error.__cause__ or error
    return isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT)
