"""A space whose networks can share the weights of one supernet."""

from abc import ABC, abstractmethod
from collections.abc import Hashable
from functools import cached_property
from typing import Any

Gate = tuple[str, Any]  # opens one option in a supernet: an edge of a cell, or a label's option
Path = tuple[Any, ...]  # what each slot holds, which settles a network


class SharedSpace(ABC):
    """A controller fills its slots in turn, each with an option that it knows by number."""

    kind: str

    @property
    @abstractmethod
    def allowed(self) -> list[list[bool]]:
        """For each slot, which options it can hold. The rows are equally long."""

    @property
    @abstractmethod
    def rivals(self) -> list[list[Gate]]:
        """All gates, in rows whose members a mixture weighs against each other."""

    @abstractmethod
    def filling(self, slot: int, option: int) -> Any:
        """What a path holds for this option."""

    @abstractmethod
    def option_of(self, slot: int, filling: Any) -> int: ...

    @abstractmethod
    def gate(self, slot: int, filling: Any) -> Gate: ...

    @abstractmethod
    def identity(self, path: Path) -> Hashable:
        """Equal for paths, or beginnings of paths, that make the same network."""

    @abstractmethod
    def decisions(self, path: Path, layer: str) -> dict[str, Any]:
        """Those that give this network. `layer` is the path of the layer that holds the space."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]: ...

    def derivable(self, path: Path) -> list[int]:
        """The options for the next slot that a mixture's strongest network may take."""
        return [option for option, is_allowed in enumerate(self.allowed[len(path)]) if is_allowed]

    def likeness(self, row: int) -> Hashable:
        """Equal for rows of rivals in which each option can be expected to cost the same."""
        return row

    def gates(self, path: Path) -> list[Gate]:
        return [self.gate(slot, filling) for slot, filling in enumerate(path)]

    @cached_property
    def places(self) -> dict[Gate, tuple[int, int]]:
        """Each gate's row and column among the rivals."""
        rows = enumerate(self.rivals)
        return {gate: (row, column) for row, gates in rows for column, gate in enumerate(gates)}
