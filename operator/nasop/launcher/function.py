"""Trials that call a Python function, each in a fork."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import reduce
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from . import bytecode, ending, environment, inherited, libraries, origins
from .channel import Channel, Message
from .origins import Kind
from .preloader import Preloader
from .runner import CannotPreload, Request, Runner
from .scan import Import

Objective = Callable[[Any], object]


def add_import_folders() -> None:
    sys.path[:0] = filter(None, [os.environ.get("NASOP_FILES"), str(Path.cwd())])


def imported(name: str) -> Any:
    """`name` is MODULE:NAME."""
    module, _, attributes = name.partition(":")
    sys.argv[:] = [module]
    os.environ["NASOP_FUNCTION"] = name  # which tells a call of nasop.run there to refuse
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
        self._preloader = Preloader({Path.cwd()})
        self._function = self._preload() if is_shared else None
        self._files = ending.buffered_files() if files is None else files
        ending.flush(self._files)
        self._files_being_read = inherited.files_being_read()
        self._threads: str | None = None
        self.has_run_user_code = is_shared

    def _preload(self) -> Objective:
        try:
            import_module("nasop_sdk._function")
            import_module("nasop_sdk._forking")
            with libraries.fork_safe_cuda_checks():
                function = self._load()
        except BaseException as error:
            cause = f"that raises {type(error).__name__}"
            raise CannotPreload(f"each trial loads the function itself, as {cause}") from None
        for module, names in bytecode.leading_imports(function):
            if origins.kind_of(module, {Path.cwd()}) is not Kind.INSTALLED:
                break
            self._preloader.load(Import(module, names))
        for module in libraries.late_imports(bytecode.names_used(function)):
            self._preloader.load(Import(module, is_late=True))
        if hazard := libraries.fork_hazard():
            raise CannotPreload(f"each trial loads the function itself, as afterwards {hazard}")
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
        os.set_inheritable(slot.fileno(), False)
        with self._preloader.telling(slot):
            status = ending.status_of(self._call)
        ending.end(status, self._files)

    def learn(self, request: Request, imported: Message) -> None:
        self._preloader.learn(imported, request.env)

    def _call(self) -> None:
        sdk = import_module("nasop_sdk._function")
        sdk.call(self._function or (lambda trial: self._load()(trial)))
