"""Waits for an engine that cannot be reached."""

import math
import time
from collections.abc import Callable
from typing import TypeVar

from nasop.protocol.client import NothingToDo, Unreachable
from nasop_trial.log import say
from nasop_trial.worker.background import Background
from nasop_trial.worker.process import Process

T = TypeVar("T")

PATIENCE = 300.0


def with_retries(process: Process, call: Callable[[], T], patience: float | None = None) -> T:
    """Raises Unreachable after SIGTERM, or if the engine stays away."""
    deadline, delay = time.monotonic() + (patience or PATIENCE), 0.1
    while not process.terminated():
        running = Background(call)
        if not process.wait(running.wait, math.inf, once_terminated=0.5):
            break
        try:
            return running.result()
        except NothingToDo:
            raise
        except Unreachable as error:
            if time.monotonic() >= deadline:
                say(f"Cannot reach the engine, giving up: {error}")
                raise
            say(f"Cannot reach the engine, trying again: {error}")
        process.sleep(delay)
        delay = min(2 * delay, 5.0)
    raise Unreachable("told to terminate")
