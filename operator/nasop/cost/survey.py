"""What there is to time in a space: networks drawn from it, and its primitives."""

import random
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any, NamedTuple

from nasop.api.datasets import DatasetInfo
from nasop.api.errors import SpecError
from nasop.api.spec import Spec
from nasop.cost.primitives import Primitive, primitives_of
from nasop.network import Graph, ModuleInfo, ModuleSize, network_for
from nasop.space import Candidate, Space
from nasop.space.choices import is_module
from nasop.space.values import canonical

DRAWS_A_NETWORK = 20
MAX_CORNERS = 100


class Drawn(NamedTuple):
    model: dict[str, Any]
    graph: Graph | ModuleSize


def draw_networks(
    spec: Spec, data: DatasetInfo, count: int, seed: int = 0, module: ModuleInfo | None = None
) -> list[Drawn]:
    """Distinct ones within the constraints on size, so a small space gives fewer."""
    space, rng = Space(spec), random.Random(seed)

    def draws() -> Iterator[Candidate]:
        for _ in range(count * DRAWS_A_NETWORK):
            with suppress(SpecError):
                yield space.draw(rng)

    return list(islice(_networks(spec, data, draws(), module), count))


def list_primitives(spec: Spec, data: DatasetInfo, drawn: list[Drawn]) -> list[Primitive]:
    """Those of these networks and of the space's corners, the commonest first."""
    if is_module(spec.model):
        return []
    corners = _networks(spec, data, islice(Space(spec).cover(), MAX_CORNERS), None)
    graphs = (each.graph for each in chain(drawn, corners) if isinstance(each.graph, Graph))
    found = [each for graph in graphs for each in primitives_of(graph)]
    by_key = {primitive.key: primitive for primitive in found}
    return [by_key[key] for key, _ in Counter(each.key for each in found).most_common()]


def _networks(
    spec: Spec, data: DatasetInfo, candidates: Iterator[Candidate], module: ModuleInfo | None
) -> Iterator[Drawn]:
    seen = set()
    for candidate in candidates:
        model = candidate.config["model"]
        if (key := canonical(model)) in seen:
            continue
        seen.add(key)
        with suppress(SpecError):
            graph = network_for(model, data, module)
            size = {"parameters": graph.parameters, "flops": graph.flops}
            if all(b.is_met(size[b.metric]) for b in spec.constraints if b.metric in size):
                yield Drawn(model, graph)
