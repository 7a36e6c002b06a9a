"""Background work that is asked for on every pass, run once at a time, and retried in time."""

import asyncio
import logging
import math
from collections.abc import Awaitable, Callable, Hashable, Mapping

from nasop.engine.runtime import BackendError
from nasop.engine.state import Outdated
from nasop.engine.status import Trouble
from nasop.engine.util import Clock
from nasop.store import StoreError
from nasop.store.journal import JournalError

Call = Callable[[], Awaitable[None]]

MAX_RETRY_DELAY = 10.0
_REASONS = {
    StoreError: "StoreUnavailable",
    JournalError: "JournalDamaged",
    BackendError: "BackendError",
}

log = logging.getLogger(__name__)


class BackgroundTasks:
    def __init__(self, name: str, clock: Clock, on_done: Callable[[], None]) -> None:
        self._name = name
        self._clock = clock
        self._on_done = on_done
        self.running: dict[Hashable, asyncio.Task[None]] = {}
        self.troubles: dict[Hashable, Trouble] = {}

    def ensure(self, wanted: Mapping[Hashable, Call]) -> float:
        """Starts what neither runs nor rests after an error. Returns the next retry time."""
        now, next_retry = self._clock(), math.inf
        self.troubles = {key: self.troubles[key] for key in self.troubles if key in wanted}
        for key, call in wanted.items():
            if key in self.running:
                continue
            if (trouble := self.troubles.get(key)) and now < trouble.retry_at:
                next_retry = min(next_retry, trouble.retry_at)
            else:
                self.running[key] = asyncio.create_task(self._run(key, call))
        return next_retry

    async def cancel(self) -> None:
        tasks = list(self.running.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _run(self, key: Hashable, call: Call) -> None:
        try:
            await call()
            self.troubles.pop(key, None)
        except Outdated:
            self.troubles.pop(key, None)  # the next pass decides again, on the new state
        except Exception as error:
            self._note(key, error)
        finally:
            del self.running[key]
            self._on_done()

    def _note(self, key: Hashable, error: Exception) -> None:
        reason = next((r for kind, r in _REASONS.items() if isinstance(error, kind)), None)
        message = str(error) if reason else f"{type(error).__name__}: {error}"
        if all(known.message != message for known in self.troubles.values()):
            log.warning("%s: %s", self._name, message, exc_info=None if reason else error)
        count = self.troubles[key].count + 1 if key in self.troubles else 1
        delay = min(0.25 * 2 ** min(count, 10), MAX_RETRY_DELAY)
        self.troubles[key] = Trouble(
            reason or "InternalError", message, count, self._clock() + delay
        )
