"""Takes weights from another network's checkpoint, wherever the two have a layer in common."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping

import torch
from torch import Tensor

from nasop.network import Graph, graph_for
from nasop.network.genotypes import SUPERNET
from nasop.space.choices import is_module
from nasop_trial.model import (
    Checkpoint,
    Model,
    Network,
    TextClassifier,
    chosen_weights,
    cut,
    kept_weights,
)

Layer = dict[str, Tensor]  # parameters and buffers alike


@torch.no_grad()
def inherit(model: Model, parent: Checkpoint) -> tuple[int, int]:
    """How many layers with weights took the parent's, and how many there are.

    Layers are alike if they have the same kind and shapes, and the same place in a cell. Of those
    alike, the first takes from the first, and so on. A module of the user's goes by its names.
    """
    own = model.network.graph if isinstance(model.network, Network) else None
    is_built_in = own and not is_module(parent.config["model"])
    theirs = graph_for(parent.config["model"], parent.info) if is_built_in else None
    offered: dict[Hashable, list[Layer]] = defaultdict(list)
    for likeness, _, layer in _layers(_offered(model, parent), theirs):
        offered[likeness].append(layer)
    seen: Counter[Hashable] = Counter()
    taken = 0
    for likeness, is_on_edge, layer in _layers(model.state_dict(), own if theirs else None):
        sources, turn = offered[likeness], seen[likeness]
        seen[likeness] += 1
        # A cell may have the same edge twice, where a supernet has it once.
        if turn < len(sources) or (sources and is_on_edge):
            taken += 1
            for name, tensor in layer.items():
                tensor.copy_(sources[turn % len(sources)][name])
    return taken, seen.total()


def _offered(model: Model, parent: Checkpoint) -> Mapping[str, Tensor]:
    """A module's supernet offers the part that has the model's choices."""
    settings, own = parent.config["model"], model.state_dict()
    if not (model.choices and is_module(settings) and SUPERNET in settings):
        return parent.weights
    if isinstance(model.network, TextClassifier) and settings.get("pretrained"):
        weights = kept_weights(parent.weights, len(model.network.layers))
    else:
        weights = chosen_weights(parent.weights, model.choices)
    return {name: cut(weights[name], own[name].shape) for name in own if name in weights}


def _layers(
    weights: Mapping[str, Tensor], graph: Graph | None
) -> Iterator[tuple[Hashable, bool, Layer]]:
    """In the network's order, each with what makes it like another and whether it is on an edge."""
    layers: dict[str, Layer] = defaultdict(dict)
    for name, tensor in weights.items():
        if name.startswith("network."):
            parts = name.split(".")
            cut = 3 if graph else len(parts) - 1  # after network.layers.N
            layers[".".join(parts[:cut])][".".join(parts[cut:])] = tensor

    def shapes(layer: Layer) -> Hashable:
        return frozenset((name, tensor.shape) for name, tensor in layer.items())

    if graph is None:
        yield from (((name, shapes(layer)), False, layer) for name, layer in layers.items())
        return
    for index, node in enumerate(graph.nodes):
        if layer := layers.get(f"network.layers.{index}"):
            yield (node.block, node.edge, node.kind, shapes(layer)), bool(node.edge), layer
