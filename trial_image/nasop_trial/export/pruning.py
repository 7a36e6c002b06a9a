"""A model less the work that cannot change its output."""

import copy

import torch

from nasop.network.pruning import pruned
from nasop_trial.model import Model, Network


def deployable(model: Model) -> Model:
    """In eval mode, and with the names that its nodes had."""
    if not isinstance(whole := model.network, Network):
        return model.eval()
    with torch.random.fork_rng(devices=[]):
        network = Network(pruned(whole.graph))
    layers = dict(zip((node.name for node in whole.graph.nodes), whole.layers, strict=True))
    for node, layer in zip(network.graph.nodes, network.layers, strict=True):
        layer.load_state_dict(layers[node.name].state_dict())
    return copy.deepcopy(model, {id(whole): network}).eval()
