"""The signals that stop a run on this machine."""

import signal
import threading
from typing import Any, Self

_NAMES = {signal.SIGINT: "Ctrl-C", signal.SIGTERM: "SIGTERM"}
if hasattr(signal, "SIGHUP"):  # not on Windows
    _NAMES[signal.SIGHUP] = "SIGHUP"


class Signals:
    """Notes them within its `with` block. Only the main thread can catch signals."""

    def __init__(self) -> None:
        self._heard: list[signal.Signals] = []
        self._handlers: dict[signal.Signals, Any] = {}

    @property
    def first(self) -> str | None:
        return _NAMES[self._heard[0]] if self._heard else None

    @property
    def is_impatient(self) -> bool:
        """Whether Ctrl-C followed a first signal. A closing terminal sends SIGHUP twice."""
        return signal.SIGINT in self._heard[1:]

    def __enter__(self) -> Self:
        for number in _NAMES if threading.current_thread() is threading.main_thread() else ():
            handler = signal.getsignal(number)
            is_nohup = number.name == "SIGHUP" and handler == signal.SIG_IGN
            if handler is not None and not is_nohup:  # one that C has set cannot be put back
                self._handlers[number] = signal.signal(number, self._hear)
        return self

    def __exit__(self, *_: object) -> None:
        while self._handlers:
            signal.signal(*self._handlers.popitem())

    def _hear(self, number: int, _frame: object) -> None:
        self._heard.append(signal.Signals(number))
