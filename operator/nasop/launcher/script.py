"""Trials that run an unchanged Python script, each in a fork that has its libraries loaded."""

from __future__ import annotations

import builtins
import io
import os
import runpy
import sys
from collections.abc import Collection
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import NoReturn

from . import commands, ending, environment, inherited, libraries, origins
from .channel import Channel, Message
from .preloader import Preloader
from .runner import CannotPreload, Request, Runner
from .scan import Import, Scan


class ScriptRunner(Runner):
    """A request that a fork would not serve as a cold start does is run by exec."""

    def __init__(self, command: list[str], avoided: Collection[str]) -> None:
        super().__init__()
        parsed = commands.parse(command)
        assert parsed
        self._script = script = parsed[0]
        self._path = f"{Path.cwd()}/{script.name}" if script.name[0] != "/" else script.name
        folder = Path.cwd() if script.is_module else Path(script.name).resolve().parent
        if name := origins.shadowed_in(folder):
            raise CannotPreload(f"nothing is preloaded, as {name} has a standard module's name")
        self._become_script(folder)

        own_folders = {folder, Path.cwd()}
        self._preloader = Preloader(own_folders, avoided)
        self._constants: dict[str, str] = {}  # variables that the script sets before an import
        self._preload(Scan(own_folders, avoided))
        # The variables that imports have read, with the values that they had.
        self._read: dict[str, str | None] = {}
        self._note_reads(self.environ)
        self._files_being_read = inherited.files_being_read()
        self._arguments: list[str] | None = None  # of the next trial, if it can be a fork

    def _become_script(self, folder: Path) -> None:
        """Libraries may keep `__main__`, so it stays the same object."""
        if not getattr(sys.flags, "safe_path", False):
            sys.path.insert(0, str(folder))
        sys.argv[:] = ["-m" if self._script.is_module else self._script.name]
        main = vars(sys.modules["__main__"])
        main.clear()
        main.update(__name__="__main__", __doc__=None, __package__=None, __spec__=None)
        main.update(__loader__=None, __annotations__={}, __builtins__=builtins)
        if not self._script.is_module:
            loader = SourceFileLoader("__main__", self._path)
            main.update(__file__=self._path, __cached__=None, __loader__=loader)

    def _preload(self, scan: Scan) -> None:
        undo: dict[str, str | None] = {}
        for step in scan.steps(self._script):
            if isinstance(step, Import):
                self._preloader.load(step)
                self.has_run_user_code |= step.is_linked
            elif not (step.is_default and step.name in os.environ):
                self._constants[step.name] = step.value
                undo = {**environment.apply({step.name: step.value}), **undo}
        environment.apply(undo)  # the script sets them again
        self._preloader.check()

    def _note_reads(self, environ: dict[str, str]) -> None:
        # Which GPUs there are is not settled until CUDA is initialised.
        for name in self._preloader.variables_read - {"CUDA_VISIBLE_DEVICES"}:
            self._read.setdefault(name, environ.get(name))

    def enter_slot(self) -> None:
        inherited.disown_finalizers()
        if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.isatty():
            sys.stdout.reconfigure(line_buffering=False)  # a trial's output is a pipe

    def prepare(self, request: Request) -> None:
        self._arguments = None
        parsed = commands.parse(request.argv)
        environ = environment.overlaid(self.environ, request.env)
        if (
            parsed
            and parsed[0] == self._script
            and not any(map(environment.acts_at_start_up, self._changes(request)))
            and all(environ.get(name) == value for name, value in self._read.items())
        ):
            self._arguments = parsed[1]

    def run(self, request: Request, slot: Channel) -> NoReturn:
        if self._arguments is None:
            super().run(request, slot)
        environment.apply(self._changes(request))
        sys.argv[1:] = self._arguments
        if hasattr(sys, "orig_argv"):
            program = ["-m"] * self._script.is_module + [self._script.name]
            sys.orig_argv = [*self._script.interpreter, *program, *self._arguments]
        for fd in self._files_being_read:
            inherited.reopen(fd)
        libraries.reseed()
        with self._preloader.telling(slot):
            status = ending.status_of(self._run_as_main)
        ending.end(status)

    def learn(self, request: Request, imported: Message) -> None:
        self._preloader.learn(imported, {**self._changes(request), **self._constants})
        self._note_reads(environment.overlaid(self.environ, request.env))

    def _changes(self, request: Request) -> environment.Changes:
        return {
            name: value for name, value in request.env.items() if value != self.environ.get(name)
        }

    def _run_as_main(self) -> None:
        if self._script.is_module:
            runpy._run_module_as_main(self._script.name)  # type: ignore[attr-defined]
        else:
            code = compile(Path(self._path).read_bytes(), self._path, "exec", dont_inherit=True)
            exec(code, vars(sys.modules["__main__"]))
