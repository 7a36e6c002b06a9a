"""Trials that call a Python function, each in a fork."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from . import ending, environment, inherited, libraries
from .channel import Channel
from .runner import CannotPreload, Request, Runner

Objective = Callable[[Any], object]


def add_import_folders() -> None:
    sys.path[:0] = filter(None, [os.environ.get("NASOP_FILES"), str(Path.cwd())])


def imported(name: str) -> Any:
    """`name` is MODULE:NAME."""
    module, _, attributes = name.partition(":")
    sys.argv[:] = [module]
    return reduce(getattr, attributes.split("."), import_module(module))


def unpickled(payload: bytes) -> Any:
    """It comes from the process that started this one."""
    import pickle

    return pickle.loads(payload)


class FunctionRunner(Runner):
    def __init__(
        self, load: Callable[[], Objective], is_shared: bool, files: list[Any] | None = None
    ) -> None:
        """Unless `is_shared`, each trial calls `load` itself. `files` are those open to write."""
        super().__init__()
        self._load = load
        self._function = self._preload() if is_shared else None
        self._files = ending.buffered_files() if files is None else files
        ending.flush(self._files)
        self._files_being_read = inherited.files_being_read()
        self._threads: str | None = None
        self.has_run_user_code = is_shared

    def _preload(self) -> Objective:
        undo = environment.apply(libraries.FORK_SAFE_CUDA_CHECK)
        try:
            import_module("nasop_sdk._function")
            function = self._load()
        except BaseException as error:
            raise CannotPreload(f"loading the function raised {type(error).__name__}") from None
        environment.apply(undo)
        if libraries.has_initialised_cuda():
            raise CannotPreload("loading the function initialises CUDA, so each trial loads it")
        return function

    def enter_slot(self) -> None:
        inherited.drop_exit_handlers()
        inherited.drop_worker_processes()
        self._old_streams = inherited.replace_streams()

    def prepare(self, request: Request) -> None:
        threads = request.env.get("OMP_NUM_THREADS")
        if threads != self._threads and threads and threads.isdigit():
            self._threads = threads
            libraries.limit_threads(int(threads))

    def run(self, request: Request, slot: Channel) -> NoReturn:
        environment.apply(request.env)
        for fd in self._files_being_read:
            inherited.reopen(fd)
        libraries.reseed()
        slot.release()
        ending.end(ending.status_of(self._call), self._files)

    def _call(self) -> None:
        sdk = import_module("nasop_sdk._function")
        sdk.call(self._function or (lambda trial: self._load()(trial)))
