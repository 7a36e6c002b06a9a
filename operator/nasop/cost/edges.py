"""What each option in a supernet adds to a network's latency, for a differentiable search."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np

from nasop.search.policy import Uniform, rival_mask
from nasop.space.shared import Path, SharedSpace

DRAWS = 150


def edge_costs(space: SharedSpace, latency_of: Callable[[Path], float]) -> dict[str, Any]:
    """`mean` is a random network's latency. `edges` has what each gate adds, by a linear fit."""
    policy, rng, mask = Uniform(space, {}), random.Random(0), rival_mask(space)
    kinds = [space.likeness(row) for row in range(len(mask))]
    groups = [kinds.index(kind) for kind in kinds]
    counts, latencies = np.zeros((DRAWS, *mask.shape)), np.zeros(DRAWS)
    for draw in range(DRAWS):
        path = policy.draw(rng.random).path
        for row, column in map(space.places.__getitem__, space.gates(path)):
            counts[draw, groups[row], column] += 1
        latencies[draw] = latency_of(path)
    rows = (counts - counts.mean(0)).reshape(DRAWS, -1)
    costs = np.linalg.lstsq(rows, latencies - latencies.mean())[0].reshape(mask.shape)[groups]
    costs = (costs - costs.mean(1, keepdims=True, where=mask)) * mask
    taken = len(space.allowed) / len(mask)  # a genotype uses only so many of a cell's links
    return {"mean": float(latencies.mean()), "edges": np.round(costs * taken, 6).tolist()}
