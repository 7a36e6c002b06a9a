"""A network as named amounts, for the cost models."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from nasop.cost.primitives import Primitive, primitives_of
from nasop.network import Graph
from nasop.search.axis import Floats

Features = Mapping[str, float]
_SIZES = ("flops", "values", "parameters")


class Description:
    def __init__(self, network: Graph | Features) -> None:
        """A module has no graph, and comes as its amounts."""
        self._network = network
        self.primitives: list[Primitive] = (
            primitives_of(network) if isinstance(network, Graph) else []
        )

    @cached_property
    def amounts(self) -> Features:
        """How much it does of each kind of work. A latency should grow with each."""
        if not isinstance(self._network, Graph):
            return {"networks": 1, **self._network}
        amounts: Counter[str] = Counter(networks=1)
        for primitive in self.primitives:
            amounts[primitive.key] += 1
            for node in primitive.nodes:
                amounts[f"nodes of {node.kind}"] += 1
                amounts[f"values of {node.kind}"] += math.prod(node.shape)
            for name, size in zip(_SIZES, primitive.sizes, strict=True):
                amounts[name] += size
                amounts[f"{name} of {primitive.family}"] += size
        for node in self._network.nodes:  # not every tool chain drops what nothing reads
            amounts[f"declared {node.kind}"] += 1
            amounts["declared flops"] += node.flops
        return amounts

    @cached_property
    def traits(self) -> Features:
        """Its make-up. What a runtime can fuse or skip depends on what is next to what."""
        if not isinstance(self._network, Graph):
            return {name.replace(" of ", ":"): n for name, n in self._network.items()}
        traits: Counter[str] = Counter()
        for primitive in self.primitives:
            traits[f"family:{primitive.family}"] += 1
            if edge := primitive.nodes[0].edge:
                cell, (op, source, _) = edge
                traits[f"source:{op} from {cell} node {source}"] += 1
        for node in self._network.nodes:
            for _, (op, _, _) in node.settings.get("edges", ()):
                traits[f"declared:{op}"] += 1
        return traits


def matrix(rows: Sequence[Features], names: Sequence[str]) -> Floats:
    return np.array([[row.get(name, 0) for name in names] for row in rows], float)


def common_names(rows: Sequence[Features]) -> list[str]:
    """What only a few networks have says more about their noise than about itself."""
    counts = Counter(name for row in rows for name, amount in row.items() if amount)
    return sorted(name for name, count in counts.items() if count >= min(3, len(rows)))
