"""The sidecar of one attempt, from before its program starts until all that it left is saved."""

import threading
import time
from collections.abc import Callable
from pathlib import Path

from nasop.sidecar.config import SidecarConfig
from nasop.sidecar.saver import Saver
from nasop.sidecar.tails import Tail, tail_of
from nasop.store import Store, StoreError

LOOK_EVERY = 0.2
LAST_TRIES = 5

# Waits for up to so many seconds, and says whether the program has ended.
WaitForEnd = Callable[[float], bool]
Emit = Callable[[list[bytes]], None]


class Sidecar:
    def __init__(self, config: SidecarConfig) -> None:
        self._config = config
        self._saver: Saver | None = None
        self._tail: Tail | None = None
        self._problems: list[str] = []

    def prepare(self, run: Callable[[], Store], scratch: Path, restore: bool = True) -> bool:
        """Whether the program will find saved work. Raises StoreError or OSError."""
        self._tail = tail_of(self._config)
        if not self._config.checkpoint_dir:
            return False
        saver = Saver(run(), self._config, scratch)
        has_saved_work = restore and saver.restore()
        self._saver = saver
        return has_saved_work

    def run(
        self,
        wait_for_end: WaitForEnd,
        is_running: Callable[[], bool],
        emit: Emit,
        log: Callable[[str], None],
    ) -> str:
        """`emit` gets the lines of metrics files. Gives what went wrong, if anything did."""
        follower = threading.Thread(target=self._follow, args=(wait_for_end, emit), daemon=True)
        follower.start()
        if saver := self._saver:
            while not wait_for_end(LOOK_EVERY):
                try:
                    saver.look(is_running)
                except (StoreError, OSError) as error:
                    log(f"Cannot upload, trying again: {error}")
            self._problems += _finish(saver) + saver.warnings
        follower.join()
        return " ".join(self._problems)

    def last_line(self) -> list[bytes]:
        """One that has no end. It counts only if the program was not cut short."""
        return self._tail.finish() if self._tail else []

    def _follow(self, wait_for_end: WaitForEnd, emit: Emit) -> None:
        is_last = False
        while self._tail and not is_last:
            is_last = wait_for_end(LOOK_EVERY)
            try:
                while (lines := self._tail.read(is_last)) is not None:
                    emit(lines)
            except OSError as error:
                self._problems += [f"Its metrics cannot be read: {error}"] * is_last


def _finish(saver: Saver) -> list[str]:
    for _ in range(LAST_TRIES):
        try:
            saver.finish()
            return []
        except (StoreError, OSError) as error:
            problem = f"Its checkpoint folder was not uploaded at the end: {error}"
            time.sleep(1)
    return [problem]
