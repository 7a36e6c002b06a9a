"""A call that its caller can walk away from."""

import queue
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class SerialExecutor:
    """One thread for call after call. Maths libraries keep a pool and buffers for each thread."""

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.submit = self._calls.put
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        while True:
            self._calls.get()()


class Background(Generic[T]):
    """Runs `call` in a thread, so that a slow import or a silent server cannot delay an exit."""

    def __init__(self, call: Callable[[], T], executor: SerialExecutor | None = None) -> None:
        self._done = threading.Event()
        self._error: BaseException | None = None
        if executor:
            executor.submit(lambda: self._run(call))
        else:
            threading.Thread(target=self._run, args=(call,), daemon=True).start()

    def _run(self, call: Callable[[], T]) -> None:
        try:
            self._value = call()
        except BaseException as error:
            self._error = error
        self._done.set()

    def wait(self, seconds: float) -> bool:
        return self._done.wait(seconds)

    def result(self) -> T:
        """What the call returned or raised."""
        self._done.wait()
        if self._error is not None:
            raise self._error
        return self._value
