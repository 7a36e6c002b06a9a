"""The cell spaces: layers whose genotype, unless it is given, is made of decisions."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from nasop.api.errors import SpecError, did_you_mean, show
from nasop.space.nodes import Items, Map, Node, Resolution, Scalar
from nasop.space.shared import Gate, SharedSpace

MAX_NODES = 12
# By their names in NAS-Bench-201's tables, each with the nodes that it leads from and to.
NB201_EDGES = {
    f"edge_{source}_{node}": (source, node) for node in (1, 2, 3) for source in range(node)
}


class Family(NamedTuple):
    """What all cells of one kind of layer have in common."""

    ops: tuple[str, ...]
    cells: dict[str, str]  # our names for a genotype's cells, and aw_nas's
    inputs: int  # a cell's first nodes; each later one has as many edges
    nodes: int  # the later ones, unless the layer says otherwise


FAMILIES = {
    "darts": Family(
        (
            *("none", "max_pool_3x3", "avg_pool_3x3", "skip_connect"),
            *("sep_conv_3x3", "sep_conv_5x5", "dil_conv_3x3", "dil_conv_5x5"),
        ),
        {"normal": "normal_0", "reduce": "reduce_1"},
        inputs=2,
        nodes=4,
    ),
    "nb201": Family(
        ("none", "skip_connect", "nor_conv_1x1", "nor_conv_3x3", "avg_pool_3x3"),
        {"cell": "cell"},
        inputs=1,
        nodes=3,
    ),
    "rnn": Family(("tanh", "relu", "sigmoid", "identity"), {"cell": "cell"}, inputs=1, nodes=8),
}


class Edge(NamedTuple):
    op: str
    source: int
    node: int


class Slot(NamedTuple):
    """The place for one edge."""

    cell: str
    node: int
    sources: tuple[int, ...]
    name: str  # with which the paths of its decisions start


Path = tuple[Edge, ...]  # an edge for each slot
# Makes the decision with this path, below the layer's own, between these options.
Choose = Callable[[str, list[Any]], Node]


class _Edges(Items):
    """A node adds up its edges, so their order must not tell two configs apart."""

    def resolve(self, state: Resolution) -> list[Any]:
        return sorted(super().resolve(state), key=lambda edge: edge[::-1])


@dataclass(frozen=True)
class CellSpace(SharedSpace):
    """An option is numbered `source * len(ops) + op`."""

    kind: str
    ops: tuple[str, ...]
    nodes: int

    @classmethod
    def read(cls, kind: str, settings: dict[str, Any], field: str) -> "CellSpace":
        """Takes what describes the space out of a layer's settings. Raises SpecError."""
        family = FAMILIES[kind]
        ops = settings.pop("ops", [*family.ops])
        if not (isinstance(ops, list) and ops):
            raise SpecError(f"{field}.ops", f"expected a list of operations, not {show(ops)}")
        checked = (check_op(op, f"{field}.ops[{i}]", family.ops) for i, op in enumerate(ops))
        count = family.nodes if kind == "nb201" else settings.pop("nodes", family.nodes)
        if type(count) is not int or not 1 <= count <= MAX_NODES:
            cause = f"expected a number from 1 to {MAX_NODES}, not {show(count)}"
            raise SpecError(f"{field}.nodes", cause)
        return cls(kind, tuple(dict.fromkeys(checked)), count)

    def __str__(self) -> str:
        return f"{self.kind} cells of {self.nodes} nodes with {', '.join(self.ops)}"

    def to_json(self) -> dict[str, Any]:
        return {"ops": [*self.ops], "nodes": self.nodes}

    @cached_property
    def slots(self) -> tuple[Slot, ...]:
        if self.kind == "nb201":
            ends = NB201_EDGES.items()
            return tuple(Slot("cell", node, (source,), name) for name, (source, node) in ends)
        family = FAMILIES[self.kind]
        return tuple(
            Slot(cell, node, tuple(range(node)), f"{cell}[{node}][{index}]")
            for cell in family.cells
            for node in range(family.inputs, family.inputs + self.nodes)
            for index in range(family.inputs)
        )

    @cached_property
    def links(self) -> tuple[tuple[str, int, int], ...]:
        """The pairs of nodes that an edge can join, each as its cell, source and node."""
        pairs = ((slot.cell, source, slot.node) for slot in self.slots for source in slot.sources)
        return tuple(dict.fromkeys(pairs))

    @cached_property
    def allowed(self) -> list[list[bool]]:
        sources = range(max(slot.sources[-1] for slot in self.slots) + 1)
        return [[s in slot.sources for s in sources for _ in self.ops] for slot in self.slots]

    @cached_property
    def rivals(self) -> list[list[Gate]]:
        return [[(cell, Edge(op, *ends)) for op in self.ops] for cell, *ends in self.links]

    def filling(self, slot: int, option: int) -> Edge:
        source, op = divmod(option, len(self.ops))
        return Edge(self.ops[op], source, self.slots[slot].node)

    def option_of(self, slot: int, filling: Edge) -> int:
        return filling.source * len(self.ops) + self.ops.index(filling.op)

    def gate(self, slot: int, filling: Edge) -> Gate:
        return self.slots[slot].cell, filling

    def identity(self, path: Path) -> Hashable:
        return tuple(sorted(self.gates(path)))

    def derivable(self, path: Path) -> list[int]:
        """As in DARTS, a node's edges come from different sources, and none is `none`."""
        slot = self.slots[len(path)]
        earlier = zip(self.slots, path, strict=False)
        taken = {edge.source for other, edge in earlier if other[:2] == slot[:2]}
        shunned = "none" if self.kind == "darts" and len(self.ops) > 1 else None
        edges = ((option, self.filling(len(path), option)) for option in super().derivable(path))
        return [option for option, e in edges if e.source not in taken and e.op != shunned]

    def likeness(self, row: int) -> Hashable:
        """The edges that leave a cell's inputs are alike, as are the others."""
        cell, source, _ = self.links[row]
        return cell, source < FAMILIES[self.kind].inputs

    def genotype(self, choose: Choose) -> Node:
        """What resolves to a genotype as YAML."""
        ops = [*self.ops]
        if self.kind == "nb201":
            return Map({slot.name: choose(slot.name, ops) for slot in self.slots})

        def edge(slot: Slot) -> Node:
            op, source = (
                choose(f"{slot.name}.op", ops),
                choose(f"{slot.name}.from", [*slot.sources]),
            )
            return Items([op, source, Scalar(slot.node)])

        return Map(
            {
                key: _Edges([edge(slot) for slot in self.slots if slot.cell == cell])
                for cell, key in FAMILIES[self.kind].cells.items()
            }
        )

    def decisions(self, path: Path, layer: str) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for slot, edge in zip(self.slots, path, strict=True):
            if self.kind == "nb201":
                found[f"{layer}.{slot.name}"] = edge.op
            else:
                found[f"{layer}.{slot.name}.op"] = edge.op
                found[f"{layer}.{slot.name}.from"] = edge.source
        return found


def check_op(op: Any, field: str, known: Sequence[str]) -> str:
    if not isinstance(op, str) or op not in known:
        hint = did_you_mean(op, known) if isinstance(op, str) else ""
        raise SpecError(field, f"unknown operation {show(op)}{hint}")
    return op
