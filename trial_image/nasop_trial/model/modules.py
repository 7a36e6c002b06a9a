"""A network's graph as torch modules."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from nasop.network import INPUT, Graph, Node
from nasop_trial.model.categories import CategoryEmbeddings
from nasop_trial.model.cells import Gated, Gates, Recurrent, Sum
from nasop_trial.model.dropout import Dropout

# None works in place: its input may be a shortcut, or a batch that other networks share.
ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "linear": nn.Identity,
    "relu": nn.ReLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "elu": nn.ELU,
    "gelu": nn.GELU,
    "silu": nn.SiLU,
    "leakyRelu": nn.LeakyReLU,
}
_BATCH_NORMS = {1: nn.BatchNorm1d, 2: nn.BatchNorm1d, 3: nn.BatchNorm2d, 4: nn.BatchNorm3d}


class Add(nn.Module):
    def forward(self, x: Tensor, shortcut: Tensor) -> Tensor:
        return x + shortcut


class Concat(nn.Module):
    def forward(self, *branches: Tensor) -> Tensor:
        return torch.cat(branches, 1)


class Zero(nn.Module):
    def __init__(self, stride: int) -> None:
        super().__init__()
        self.stride = stride

    def forward(self, x: Tensor) -> Tensor:
        return x[:, :, :: self.stride, :: self.stride] * 0


class GlobalAvgPool(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.mean((2, 3))


class UnevenAvgPool(nn.Module):
    """Leaves the padding out of each mean, which torch can do only for equal margins."""

    coverage: Tensor

    def __init__(self, node: Node) -> None:
        super().__init__()
        self.pool = _padded(node, 0, lambda _: nn.AvgPool2d(*_window(node)))
        coverage = self.pool(torch.ones(1, *node.input_shape[1:]))
        self.register_buffer("coverage", coverage, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        pooled: Tensor = self.pool(x)
        return pooled / self.coverage.to(pooled.dtype)


def _dense(node: Node) -> nn.Module:
    layer = nn.Linear(node.input_shape[-1], node.shape[-1], bias=node.settings["bias"])
    return _initialised(layer, node.settings)


def _conv(node: Node) -> nn.Module:
    def make(padding: tuple[int, int]) -> nn.Module:
        more = {key: node.settings[key] for key in ("dilation", "groups", "bias")}
        layer = nn.Conv2d(node.input_shape[0], node.shape[0], *_window(node), padding, **more)
        return _initialised(layer, node.settings)

    return _padded(node, 0, make)


def _max_pool(node: Node) -> nn.Module:
    return _padded(node, -math.inf, lambda padding: nn.MaxPool2d(*_window(node), padding))


def _avg_pool(node: Node) -> nn.Module:
    if (padding := _even_padding(node)) is None:
        return UnevenAvgPool(node)
    return nn.AvgPool2d(*_window(node), padding, count_include_pad=False)


def _window(node: Node) -> tuple[tuple[int, int], tuple[int, int]]:
    return node.settings["kernel"], node.settings["stride"]


def _even_padding(node: Node) -> tuple[int, int] | None:
    (top, bottom), (left, right) = node.settings["padding"]
    return (top, left) if (top, left) == (bottom, right) else None


def _padded(node: Node, fill: float, make: Callable[[tuple[int, int]], nn.Module]) -> nn.Module:
    """Torch's layers pad both sides alike. Other margins cost a copy beforehand."""
    if (padding := _even_padding(node)) is not None:
        return make(padding)
    (top, bottom), (left, right) = node.settings["padding"]
    return nn.Sequential(nn.ConstantPad2d((left, right, top, bottom), fill), make((0, 0)))


def _initialised(layer: nn.Linear | nn.Conv2d, settings: dict[str, Any]) -> nn.Module:
    scheme, value = settings.get("initWeights", (None, 0.0))
    with torch.no_grad():
        if scheme == "normc":
            # In double precision, as a row of one 32-bit draw is now and then exactly 0.
            rows = torch.randn_like(layer.weight, dtype=torch.float64).flatten(1)
            layer.weight.copy_(
                (value * rows / rows.norm(dim=1, keepdim=True)).view_as(layer.weight)
            )
        elif scheme == "constant":
            layer.weight.fill_(value)
        if layer.bias is not None and "initBias" in settings:
            layer.bias.fill_(settings["initBias"])
    return layer


# By the kind of node. A layer of the manifest may make several nodes.
LAYERS: dict[str, Callable[[Node], nn.Module]] = {
    "flatten": lambda node: nn.Flatten(),
    "dense": _dense,
    "activation": lambda node: ACTIVATIONS[node.settings["name"]](),
    "dropout": lambda node: Dropout(node.settings["rate"]),
    "batchNorm": lambda node: _BATCH_NORMS[len(node.shape)](node.shape[0]),
    "conv": _conv,
    "maxPool": _max_pool,
    "avgPool": _avg_pool,
    "globalAvgPool": lambda node: GlobalAvgPool(),
    "zero": lambda node: Zero(node.settings["stride"]),
    "add": lambda node: Add(),
    "sum": Sum,
    "embedding": lambda node: nn.Embedding(node.settings["tokens"], node.settings["units"]),
    "categoryEmbeddings": lambda node: CategoryEmbeddings(node.settings["sizes"]),
    "rnn": Recurrent,
    "concat": lambda node: Concat(),
}


class _Wire(NamedTuple):
    name: str
    inputs: tuple[str, ...]
    # The inputs that no later node reads. Letting them go keeps evaluation's memory small.
    spent: tuple[str, ...]


def _wiring(graph: Graph) -> tuple[_Wire, ...]:
    """Empty for a plain chain."""
    names = [INPUT, *(node.name for node in graph.nodes)]
    if all(node.inputs == (name,) for node, name in zip(graph.nodes, names, strict=False)):
        return ()
    last_reader = {name: node for node in graph.nodes for name in node.inputs}
    return tuple(
        _Wire(
            node.name,
            node.inputs,
            tuple(name for name in dict.fromkeys(node.inputs) if last_reader[name] is node),
        )
        for node in graph.nodes
    )


class Network(nn.Module):
    """Takes a normalised batch of floats, which it leaves as it is, and gives the raw outputs.

    `layers[i]` is the module of `graph.nodes[i]`. Weights are drawn from torch's global generator.
    """

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph = graph
        self.layers = nn.ModuleList(LAYERS[node.kind](node) for node in graph.nodes)
        self._wiring = _wiring(graph)
        self._gated = [layer for layer in self.layers if isinstance(layer, Gated)]
        self._closed: set[str] = set()

    def choose(self, gates: Gates) -> None:
        """In a supernet: which edges are computed from now on, and how much each counts."""
        self._closed = {n.name for n in self.graph.nodes if n.edge and n.edge not in gates}
        for layer in self._gated:
            layer.gates = gates

    def drop_paths(self, rate: float) -> None:
        for layer in self._gated:
            if isinstance(layer, Sum):
                layer.drops_paths = True
                layer.keep.fill_(1 - rate)

    def forward(self, x: Tensor) -> Tensor:
        if not self._wiring:
            for layer in self.layers:
                x = layer(x)
            return x
        outputs: dict[str, Tensor | None] = {INPUT: x}
        for layer, (name, inputs, spent) in zip(self.layers, self._wiring, strict=True):
            if name in self._closed:
                outputs[name] = None
            else:
                outputs[name] = x = layer(*[outputs[source] for source in inputs])
            for source in spent:
                del outputs[source]
        return x
