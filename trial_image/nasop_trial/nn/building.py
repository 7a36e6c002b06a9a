"""What the choices in a module do while it is being built."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

Way = dict[str, list[Any]]  # the options of other labels under which a choice is part of a network

MAX_OPTIONS = 1000


@dataclass
class Building:
    """Without anything `chosen`, each choice takes its first option."""

    chosen: Mapping[str, Any] = field(default_factory=dict)
    is_supernet: bool = False  # which holds all options, and takes the largest of any values
    options: dict[str, list[Any]] = field(default_factory=dict)  # of each label that was met
    ordered: set[str] = field(default_factory=set)
    values: dict[str, list[Way]] = field(default_factory=lambda: defaultdict(list))  # their uses
    way: Way = field(default_factory=dict)

    def declare(self, label: str, options: Sequence[Any], is_ordered: bool = False) -> Any:
        """Gives the option to build. Raises ValueError."""
        if not (isinstance(label, str) and label):
            raise ValueError(f"a choice needs a label, and {label!r} is no text")
        if not 0 < len(options) == len(set(options)) <= MAX_OPTIONS:
            raise ValueError(f'the choice "{label}" needs 1 to {MAX_OPTIONS} different options')
        if set(known := self.options.setdefault(label, [*options])) != set(options):
            cause = f"share a decision, but one offers {known} and another {[*options]}"
            raise ValueError(f'the choices labelled "{label}" {cause}')
        self.ordered |= {label} if is_ordered else set()
        option = self.chosen.get(label, max(known) if self.is_supernet and is_ordered else known[0])
        if option not in known:
            raise ValueError(f'the choice "{label}" offers {known}, and not {option!r}')
        return known[known.index(option)]

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)

    @contextmanager
    def under(self, way: Way) -> Iterator[None]:
        outer, self.way = self.way, self.way | way
        try:
            yield
        finally:
            self.way = outer


_current: ContextVar[Building] = ContextVar("building")


def current() -> Building:
    return _current.get(Building())
