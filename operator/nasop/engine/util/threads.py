"""Threads for work whose length a user decides: a searcher's, or a pattern's."""

import asyncio
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Executor, Future
from typing import Any, TypeVar

T = TypeVar("T")

# After each system call, the loop waits for a busy thread to let go of the interpreter. Python's
# 5 ms would let one searcher slow every run, and 0.1 ms all the time costs a fifth more CPU.
_USUAL_SWITCH, _QUICK_SWITCH = sys.getswitchinterval(), 0.0001
_BUSY_AFTER = 0.02
_busy: set[object] = set()


class DaemonThreads(Executor):
    """Slow work must hold up no other run, nor the store's threads, nor the exit."""

    def __init__(self, name: str) -> None:
        self._name = name

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()

        def call() -> None:
            try:
                future.set_result(fn(*args, **kwargs))
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=call, name=self._name, daemon=True).start()
        return future


async def compute(name: str, call: Callable[[], T]) -> T:
    """On a thread of its own, for a call that may keep the interpreter busy."""
    loop = asyncio.get_running_loop()
    future = loop.run_in_executor(DaemonThreads(name), call)

    def note_busy() -> None:
        _busy.add(future)
        sys.setswitchinterval(_QUICK_SWITCH)

    timer = loop.call_later(_BUSY_AFTER, note_busy)
    try:
        return await future
    finally:
        timer.cancel()
        if _busy == {future}:
            sys.setswitchinterval(_USUAL_SWITCH)
        _busy.discard(future)
