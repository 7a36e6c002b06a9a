import random

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from nasop.network import INPUT, Graph, build_graph
from nasop.network.graph import Tensor
from nasop.network.primitives import halve
from nasop.space import Space
from nasop_trial.model.modules import Network
from tests.simulation.specs import builtin


@pytest.mark.parametrize("kind", ["darts", "nb201"])
@pytest.mark.parametrize("seed", range(4))
def test_torch_agrees_on_shapes_and_sizes(kind, seed):
    layers = [
        {kind: {"cells": 1 + seed, "channels": 3}},
        {"globalAvgPool": {}},
        {"dense": {"units": 10}},
    ]
    drawn = Space(builtin(model={"layers": layers})).draw(random.Random(seed))
    shape = (1, 7, 10)  # an odd side is where halving goes wrong
    graph = build_graph(drawn.config["model"], shape, 10)
    network = Network(graph)
    with FlopCounterMode(display=False) as counter:
        outputs = network(torch.randn(2, *shape))
    assert outputs.shape == (2, 10)
    assert sum(p.numel() for p in network.parameters()) == graph.parameters
    assert counter.get_total_flops() == 2 * graph.flops


def test_halving_sees_the_even_pixels_and_the_odd_ones():
    x = halve(Tensor([], INPUT, (1, 4, 4)), 2)
    network = Network(Graph(tuple(x.nodes[:-1]), (1, 4, 4)))  # less the batch norm
    for weight in network.parameters():
        torch.nn.init.ones_(weight)
    image = torch.arange(16.0).view(1, 1, 4, 4)
    assert network(image).flatten(2).tolist() == [[[0, 2, 8, 10], [5, 7, 13, 15]]]
