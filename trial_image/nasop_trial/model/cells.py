"""The modules in which a cell's edges meet. In a supernet, gates say which edges count."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor, nn

from nasop.network import Node
from nasop.network.genotypes import Cell
from nasop.network.graph import CellEdge
from nasop.space.shared import Gate

Gates = Mapping[Gate, Tensor | float]  # an option that is left out is not computed

_RECURRENT_OPS: dict[str, Callable[[Tensor], Tensor]] = {
    "tanh": torch.tanh,
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "identity": lambda x: x,
}


class Gated(nn.Module):
    gates: Gates | None = None  # without any, every edge counts once

    def add_up(self, terms: list[tuple[CellEdge, Tensor]]) -> Tensor:
        gates = self.gates or {}
        total, *others = (
            x if isinstance(gate := gates.get(edge, 1), int) and gate == 1 else x * gate
            for edge, x in terms
        )
        return sum(others, total)


class Sum(Gated):
    """A node of a cell for images."""

    keep: (
        Tensor  # the chance that an edge is not dropped; a CUDA graph would not see a number change
    )

    def __init__(self, node: Node) -> None:
        super().__init__()
        self._edges = list(zip(node.settings["edges"], node.settings["identities"], strict=True))
        self.drops_paths = False
        self.register_buffer("keep", torch.ones(()), persistent=False)

    def forward(self, *terms: Tensor | None) -> Tensor:
        return self.add_up(
            [
                (
                    edge,
                    self._drop(x) if self.drops_paths and self.training and not is_identity else x,
                )
                for (edge, is_identity), x in zip(self._edges, terms, strict=True)
                if x is not None and (self.gates is None or edge in self.gates)
            ]
        )

    def _drop(self, x: Tensor) -> Tensor:
        kept = torch.rand(len(x), 1, 1, 1, device=x.device) < self.keep
        return x * (kept / self.keep).to(x.dtype)


class Recurrent(Gated):
    """The cell of Pham et al. 2018, run along each sample from a state of zeros.

    A node's weights serve whichever edge leads to it, so all genotypes have the same weights.
    """

    def __init__(self, node: Node) -> None:
        super().__init__()
        self._cell: Cell = node.settings["cell"]
        units = self._units = node.settings["units"]
        self.input = nn.Linear(node.input_shape[1], 2 * units, bias=False)
        self.nodes = nn.ModuleList(
            nn.Linear(units, 2 * units, bias=False) for _ in range(1 + len(self._cell.nodes))
        )

    def forward(self, x: Tensor) -> Tensor:
        edges = [e for e in self._cell.edges if self.gates is None or ("cell", e) in self.gates]
        wiring = [
            {s: [e for e in edges if e[1:] == (s, node)] for s in range(node)}
            for node in self._cell.nodes
        ]
        first, *later = self.nodes
        state, outputs = x.new_zeros(x.shape[0], self._units), []
        for read in self.input(x).unbind(1):
            gate, candidate = (read + first(state)).chunk(2, 1)
            states = [state + gate.sigmoid() * (candidate.tanh() - state)]
            for weights, sources in zip(later, wiring, strict=True):
                terms: list[tuple[CellEdge, Tensor]] = []
                for old, own in ((states[s], own) for s, own in sources.items() if own):
                    gate, candidate = weights(old).chunk(2, 1)
                    gate = gate.sigmoid()
                    news = ((edge, _RECURRENT_OPS[edge.op](candidate)) for edge in own)
                    terms += [(("cell", edge), old + gate * (new - old)) for edge, new in news]
                states.append(self.add_up(terms))
            state = torch.stack([states[node] for node in self._cell.outputs]).mean(0)
            outputs.append(state)
        return torch.stack(outputs, 1)
