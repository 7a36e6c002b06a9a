"""Runs an experiment here while someone watches, for `nasop run` and `nasop.run` alike."""

import asyncio
import contextvars
import logging
import sys
import time
from collections.abc import Coroutine, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from nasop.api.experiment import Experiment
from nasop.api.spec import Spec
from nasop.backends.local import LocalBackend
from nasop.backends.local.machine import Machine
from nasop.client import DEFAULT_STORE
from nasop.client.display.choice import open_progress
from nasop.client.local import MakeBackend, Result, differences, is_bad_input, run_locally
from nasop.client.signals import Signals
from nasop.store import Store, open_store


def local_store(spec: Spec, store: str | Path | None) -> tuple[Store, str | None]:
    """The root and the endpoint for a run on this machine."""
    endpoint = None
    if store is None:
        store, endpoint = spec.storage.url or DEFAULT_STORE, spec.storage.endpoint
    return open_store(store, endpoint=endpoint), endpoint


def run_in_foreground(
    experiment: Experiment, store: str | Path | None, make_backend: MakeBackend = LocalBackend
) -> Result:
    """Blocks until it is over or stopped. Telling of bad input is left to the caller."""
    machine = Machine.detect()
    root, endpoint = local_store(experiment.spec, store)
    for note in differences(experiment.spec, machine):
        print(note, file=sys.stderr)
    progress = open_progress(experiment.metadata.name, since=time.time())
    with showing_bugs(), closing(progress), Signals() as signals:
        run = partial(run_locally, signals=signals, make_backend=make_backend)
        result = _complete(run(experiment, root, machine, progress.show, endpoint))
        if is_bad_input(result.status):
            return result
        how = "Run" if result.interrupted else "Clear the flag and run"
        progress.finish(result.status, result.run, f"{how} it again to go on.")
    if not result.is_stored:
        warning = "Warning: the latest progress is not in the store, and will be made again."
        print(warning, file=sys.stderr)
    return result


@contextmanager
def showing_bugs() -> Iterator[None]:
    """Troubles are shown from the status. Only a bug has more to say: its traceback."""
    log, bugs = logging.getLogger("nasop"), logging.StreamHandler()
    bugs.addFilter(lambda record: bool(record.exc_info))
    log.addHandler(bugs)
    try:
        yield
    finally:
        log.removeHandler(bugs)


def _complete(run: Coroutine[Any, Any, Result]) -> Result:
    """In this thread, unless that already runs a loop, as a notebook's does."""
    if not _has_loop():
        # With a factory, the runner leaves the thread's current loop as it is.
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            return runner.run(run)
    with ThreadPoolExecutor(1) as thread:
        # The context tells a kernel to which cell the output belongs.
        future = thread.submit(contextvars.copy_context().run, asyncio.run, run)
        while not future.done():
            wait([future], timeout=0.1)  # a signal's handler runs only when this thread does
        return future.result()


def _has_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
