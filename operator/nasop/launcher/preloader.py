"""Imports libraries ahead of the trials, and checks that no trial could tell."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from . import environment, inherited, libraries, origins, watch
from .channel import Channel, Message
from .origins import Kind
from .runner import CannotPreload
from .scan import Import


class Preloader:
    def __init__(self, own_folders: set[Path], avoided: Collection[str] = ()) -> None:
        self.variables_read: set[str] = set()
        self._own_folders = own_folders
        self._skipped = {name.partition(".")[0] for name in avoided}
        self._imports = watch.Imports()

    def load(self, step: Import) -> None:
        """Raises CannotPreload."""
        if step.module in sys.modules and not step.names:
            return
        if step.is_linked and "numpy" in sys.modules:
            __import__("numpy.random")  # so that its generator can be watched
        modules, seedings = set(sys.modules), self._imports.seedings
        before = libraries.generator_states()
        try:
            with libraries.fork_safe_cuda_checks(), watch.reads() as reads:
                __import__(step.module, fromlist=step.names)
        except BaseException as error:
            raise _refusal(step, f"raises {type(error).__name__}") from None
        self.variables_read |= reads.variables

        per_trial = environment.TRIAL_VARIABLES
        if step.is_linked:
            per_trial = per_trial | environment.PLACEMENT_VARIABLES
        if reads.arguments:
            raise _refusal(step, "reads sys.argv")
        if reads.variables & per_trial or (step.is_linked and reads.all_variables):
            raise _refusal(step, "reads a trial's variables")
        if self._imports.seedings != seedings or _has_drawn(step, before):
            raise _refusal(step, "uses a global random generator")
        added = {name for name in sys.modules.keys() - modules if "." not in name}
        if any(origins.kind_of(name, self._own_folders) is Kind.OWN for name in added):
            raise _refusal(step, "imports a module of the program's own")

    def check(self) -> None:
        """Raises CannotPreload if this process is no longer fit to be forked."""
        if libraries.has_other_threads():
            raise CannotPreload("nothing is preloaded, as an import leaves a thread running")
        if cause := libraries.fork_hazard():
            raise CannotPreload(f"nothing is preloaded, as after the imports {cause}")

    @contextmanager
    def telling(self, slot: Channel) -> Iterator[None]:
        """In a trial's process. It tells the slot what the trial has imported, for `learn`."""
        self._imports.begin()
        pid, environ = os.getpid(), dict(os.environ)
        yield
        if not self._imports.names or os.getpid() != pid:
            return
        modules = [
            [name, getattr(module.__spec__, "origin", None), is_late]
            for name, is_late in list(self._imports.names.items())
            if hasattr(module := sys.modules.get(name), "__spec__") and module
        ]
        env = environment.difference(environ, os.environ)
        with suppress(OSError):
            slot.send({"imported": {"modules": modules, "env": env}})

    def learn(self, imported: Message, env: environment.Changes) -> None:
        """Loads the installed libraries that a trial has imported. `env` is what that one had."""
        undo = environment.apply(env)
        read_before, self.variables_read = self.variables_read, set()
        count = len(sys.modules)
        for name, origin, is_late in imported["modules"]:
            if name not in sys.modules and self._is_learnable(name, origin):
                self.load(Import(name, is_late=is_late))
        if len(sys.modules) != count:
            self.check()
            self._check_variables(imported["env"])
            inherited.disown_finalizers()
            sys.stdout.flush()
        self.variables_read |= read_before
        environment.apply(undo)

    def _is_learnable(self, name: str, origin: str | None) -> bool:
        if name.partition(".")[0] in self._skipped:
            return False
        if origins.kind_of(name, self._own_folders) is not Kind.INSTALLED:
            return False
        location = origins.location_of(name)
        if not (location and origin and Path(origin).is_absolute()):
            return not location
        # With another sys.path, the trial may have found another module of that name.
        return Path(origin).is_relative_to(location)

    def _check_variables(self, changed_by_trial: Mapping[str, str | None]) -> None:
        """What the trial's own code has set may have acted on these imports."""
        for name, value in changed_by_trial.items():
            is_native = environment.acts_at_start_up(name) and not name.startswith("PYTHON")
            if (is_native or name in self.variables_read) and os.environ.get(name) != value:
                raise CannotPreload(f"the trial sets {name}")


def _has_drawn(step: Import, before: dict[str, object]) -> bool:
    after = libraries.generator_states()
    if step.is_linked:
        return after != before
    if not step.is_late:
        del before["random"]  # many libraries draw from it, which does no harm before a seed
    return any(after[name] != state for name, state in before.items())


def _refusal(step: Import, cause: str) -> CannotPreload:
    return CannotPreload(f"{step.module} is not preloaded, as its import {cause}", step.module)
