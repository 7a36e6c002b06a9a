"""The names and the statements of a module that is being written."""

import builtins
import itertools
import keyword
from dataclasses import dataclass

from nasop.client.function_source.syntax import globals_in


class Cycle(Exception):
    """Its argument names values that each need another of them first."""


@dataclass(frozen=True)
class _Statement:
    name: str
    text: str


class Statements:
    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._imports: set[str] = set()
        self._statements: list[_Statement] = []

    def new_name(self, wanted: str) -> str:
        if not wanted.isidentifier() or keyword.iskeyword(wanted):
            wanted = "value"
        if wanted.startswith("__"):  # which is the module's own, or mangled in a class
            wanted = wanted.strip("_") + "_"
        names = itertools.chain([wanted], (f"{wanted}_{count}" for count in itertools.count(2)))
        self._taken.add(name := next(name for name in names if name not in self._taken))
        return name

    def private_name(self, wanted: str) -> str:
        """One for the writer's own use, which no local variable of the user's should hide."""
        return self.new_name(wanted if wanted in vars(builtins) else f"_{wanted}")

    def add_import(self, text: str) -> None:
        self._imports.add(text)

    def add(self, name: str, text: str) -> None:
        """Add what it refers to first, as far as cycles allow."""
        self._statements.append(_Statement(name, text))

    def text(self) -> str:
        imports = sorted(self._imports, key=lambda line: (line.startswith("from "), line))
        return "\n\n".join(filter(None, ["\n".join(imports), *self._in_order()])) + "\n"

    def _in_order(self) -> list[str]:
        """As they were added, except that each waits for the names that it uses as it runs."""
        waiting = {each: set(globals_in(each.text)[0]) for each in self._statements}
        undefined, ordered = {each.name for each in waiting}, []
        while waiting:
            ready = next((each for each, needs in waiting.items() if not needs & undefined), None)
            if ready is None:
                raise Cycle(", ".join(f"`{name}`" for name in sorted(undefined)))
            del waiting[ready]
            undefined.discard(ready.name)
            ordered.append(ready.text)
        return ordered
