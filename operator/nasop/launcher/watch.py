"""Observes imports: what one reads of the process, and which ones a trial makes."""

from __future__ import annotations

import os
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Reads:
    def __init__(self) -> None:
        self.variables: set[str] = set()
        self.all_variables = False
        self.arguments = False


@contextmanager
def reads() -> Iterator[Reads]:
    """What Python code reads of the environment and the command line within the block."""
    seen = Reads()

    class Environ(os._Environ):  # type: ignore[type-arg]
        listed = None

        def __iter__(self) -> Iterator[str]:
            seen.all_variables = True
            for Environ.listed in super().__iter__():
                yield Environ.listed
            Environ.listed = None

        def __getitem__(self, name: str) -> Any:
            if name is not Environ.listed:  # a copy, as for a subprocess, depends on none
                seen.variables.add(name)
            return super().__getitem__(name)

    def noting(method: Any) -> Any:
        def noted(self: list[str], *arguments: Any) -> Any:
            seen.arguments |= arguments != (0,)  # the script's name is the same in all trials
            return method(self, *arguments)

        return noted

    methods = "__getitem__", "__iter__", "__len__", "__contains__", "index", "count", "copy"
    watched = type("list", (list,), {name: noting(getattr(list, name)) for name in methods})
    argv, sys.argv = sys.argv, watched(sys.argv)
    references = sys.getrefcount(sys.argv)
    os.environ.__class__ = Environ
    try:
        yield seen
    finally:
        os.environ.__class__ = os._Environ
        seen.arguments |= sys.getrefcount(sys.argv) != references  # `from sys import argv`
        sys.argv = argv


class Imports:
    """A finder that finds nothing, but notes each import in the order in which they begin."""

    def __init__(self) -> None:
        self.names: dict[str, bool] = {}  # each with whether `random` had been seeded by then
        self.seedings = 0
        original = random.seed

        def seed(*arguments: Any, **options: Any) -> None:
            self.seedings += 1
            original(*arguments, **options)

        seed.__module__, seed.__qualname__ = "random", "seed"  # by which it is pickled
        random.seed = seed

    def begin(self) -> None:
        self.seedings = 0
        sys.meta_path.insert(0, self)

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        self.names.setdefault(name, self.seedings > 0)
