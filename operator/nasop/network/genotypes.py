"""Cells as they are written down: as YAML, and in the notations of aw_nas and NAS-Bench-201."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nasop.api.errors import SpecError, show
from nasop.space.cells import (
    FAMILIES,
    MAX_NODES,
    NB201_EDGES,
    CellSpace,
    Edge,
    Family,
    Path,
    check_op,
)
from nasop.space.choices import CHOICES, ChoiceSpace, is_module, read_points
from nasop.space.shared import SharedSpace
from nasop.space.syntax import fields_of, sole_key

# In the config of a supernet, this setting takes the place of a cell layer's `genotype`, or of
# a module's `choices`.
SUPERNET = "supernet"

_MAX_TEXT = 4000
_NB201_TEXT = r"\|(\w+)~0\|\+\|(\w+)~0\|(\w+)~1\|\+\|(\w+)~0\|(\w+)~1\|(\w+)~2\|"
_TYPES = {"darts": "CNNGenotype", "rnn": "RNNGenotype"}


@dataclass(frozen=True)
class Cell:
    """The first nodes are its inputs. Each of the others is the sum of its edges."""

    inputs: int
    edges: tuple[Edge, ...]
    outputs: tuple[int, ...]  # the nodes that are concatenated, or in a recurrent cell averaged

    @property
    def nodes(self) -> range:
        return range(self.inputs, self.edges[-1].node + 1)

    def into(self, node: int) -> list[Edge]:
        return [edge for edge in self.edges if edge.node == node]


Genotype = dict[str, Cell]  # by the cell's name


def read_genotype(kind: str, value: Any, field: str) -> Genotype:
    """`kind` is the layer's. Raises SpecError."""
    if kind == "nb201":
        return _read_nb201(value, field)
    family = FAMILIES[kind]
    keys = tuple(family.cells.values())
    value = _keywords(kind, value, field) if isinstance(value, str) else value
    given = fields_of(value, field, keys, tuple(f"{key}_concat" for key in keys))
    return {
        name: _read_cell(family, given[key], given.get(f"{key}_concat"), f"{field}.{key}")
        for name, key in family.cells.items()
    }


def notation(kind: str, genotype: Genotype) -> str:
    if kind == "nb201":
        cell = genotype["cell"]
        nodes = ("|".join(f"{op}~{source}" for op, source, _ in cell.into(n)) for n in cell.nodes)
        return "+".join(f"|{node}|" for node in nodes)
    cells = [(key, genotype[name]) for name, key in FAMILIES[kind].cells.items()]
    parts = [f"{key}={[tuple(edge) for edge in cell.edges]}" for key, cell in cells]
    parts += [f"{key}_concat={list(cell.outputs)}" for key, cell in cells]
    return f"{_TYPES[kind]}({', '.join(parts)})"


def cell_layers(model: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    """Those in a config's model, each as its kind and its very settings."""
    if (kind := sole_key(model)) in FAMILIES:
        yield kind, model[kind]
    elif isinstance(model, list) or (isinstance(model, dict) and not is_module(model)):
        for item in model.values() if isinstance(model, dict) else model:
            yield from cell_layers(item)


def genotypes_in(model: Any) -> list[tuple[str, Genotype]]:
    """Those of the cell layers in a config's model, each with its kind. A supernet has none."""
    return [
        (kind, read_genotype(kind, settings["genotype"], kind))
        for kind, settings in cell_layers(model)
        if "genotype" in settings
    ]


def supernet_space(model: Any) -> SharedSpace | None:
    """If a config's model is a supernet, the networks that it holds."""
    if is_module(model) and SUPERNET in model:
        return ChoiceSpace(read_points(model[SUPERNET][CHOICES]))
    for kind, settings in cell_layers(model):
        if SUPERNET in settings:
            return CellSpace.read(kind, dict(settings[SUPERNET]), kind)
    return None


def with_every_edge(space: CellSpace) -> Genotype:
    family, cells = FAMILIES[space.kind], {}
    nodes = tuple(range(family.inputs, family.inputs + space.nodes))
    for name in family.cells:
        ends = [(source, node) for cell, source, node in space.links if cell == name]
        edges = tuple(Edge(op, *pair) for pair in ends for op in space.ops)
        cells[name] = Cell(family.inputs, edges, nodes[-1:] if space.kind == "nb201" else nodes)
    return cells


def path_of(space: CellSpace, genotype: Genotype, field: str) -> Path:
    """Raises SpecError unless the space holds the genotype."""
    every = with_every_edge(space)
    path = tuple(edge for cell in genotype.values() for edge in cell.edges)
    fits = [edge.node for edge in path] == [slot.node for slot in space.slots] and all(
        cell.outputs == every[name].outputs and set(cell.edges) <= set(every[name].edges)
        for name, cell in genotype.items()
    )
    if not fits:
        raise SpecError(field, f"is not in the space, which holds {space}")
    return path


def _read_nb201(value: Any, field: str) -> Genotype:
    if isinstance(value, str):
        if not (match := re.fullmatch(_NB201_TEXT, "".join(value[:_MAX_TEXT].split()))):
            form = "|op~0|+|op~0|op~1|+|op~0|op~1|op~2|"
            raise SpecError(field, f"expected the form {form}, not {show(value)}")
        value = dict(zip(NB201_EDGES, match.groups(), strict=True))
    given = fields_of(value, field, tuple(NB201_EDGES), ())
    edges = (
        Edge(check_op(given[name], f"{field}.{name}", FAMILIES["nb201"].ops), *ends)
        for name, ends in NB201_EDGES.items()
    )
    return {"cell": Cell(1, tuple(edges), (3,))}


def _keywords(kind: str, text: str, field: str) -> dict[str, Any]:
    """It looks like Python, and is parsed, never run."""
    try:
        match ast.parse(text.strip(), mode="eval").body if len(text) <= _MAX_TEXT else None:
            case ast.Call(func=ast.Name(id=name), args=[], keywords=given) if name == _TYPES[kind]:
                return {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in given}
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        pass
    cells = ", ".join(f"{key}=[(op, from, to), …]" for key in FAMILIES[kind].cells.values())
    raise SpecError(field, f"expected the form {_TYPES[kind]}({cells}), not {show(text)}")


def _read_cell(family: Family, listed: Any, outputs: Any, field: str) -> Cell:
    if not (isinstance(listed, list | tuple) and listed):
        raise SpecError(field, "expected a list of edges, each [op, from, to]")
    edges = [_read_edge(family, edge, f"{field}[{index}]") for index, edge in enumerate(listed)]
    nodes = range(family.inputs, max(edge.node for edge in edges) + 1)
    if bare := set(nodes) - {edge.node for edge in edges}:
        raise SpecError(field, f"no edge leads to node {min(bare)}")
    if family.inputs == 1 and len(edges) > len(nodes):
        raise SpecError(field, "each node takes one edge")
    outputs = [*nodes] if outputs is None else outputs
    is_list = isinstance(outputs, list | tuple) and outputs
    if not (is_list and all(type(node) is int and node in nodes for node in outputs)):
        cause = f"expected a list of nodes from {nodes[0]} to {nodes[-1]}"
        raise SpecError(f"{field}_concat", cause)
    if idle := set(nodes) - {*outputs, *(edge.source for edge in edges)}:
        raise SpecError(f"{field}_concat", f"node {min(idle)} feeds neither the output nor a node")
    return Cell(family.inputs, tuple(sorted(edges, key=lambda edge: edge[::-1])), tuple(outputs))


def _read_edge(family: Family, edge: Any, field: str) -> Edge:
    nodes = range(family.inputs, family.inputs + MAX_NODES)
    match edge:
        case [str(op), int(source), int(node)] if 0 <= source < node and node in nodes:
            return Edge(check_op(op, field, family.ops), int(source), int(node))
    cause = (
        f"expected [op, from, to], where `to` is {nodes[0]} to {nodes[-1]} and `from` is below it"
    )
    raise SpecError(field, cause)
