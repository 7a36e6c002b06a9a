"""What is timed: networks as they would be exported, with or without trained weights."""

from typing import Any

import torch
from torch import Tensor, nn

from nasop.api.datasets import DatasetInfo
from nasop.network import Graph
from nasop_trial.export import deployable
from nasop_trial.model import Model, Network, build_model, example_inputs, factory_of
from nasop_trial.targets.timing import Subject


def trained(title: str, model: Model, batch_size: int) -> Subject:
    return Subject(title, deployable(model), example_inputs(model, batch_size))


def untrained(title: str, settings: dict[str, Any], data: DatasetInfo, batch_size: int) -> Subject:
    """`settings` is a config's `model`."""
    subject = trained(title, build_model(settings, data, factory_of(settings)), batch_size)
    assert isinstance(subject.module, Model)
    _settle(subject.module, example_inputs(subject.module, 2))
    return subject


def bare(title: str, graph: Graph, batch_size: int) -> Subject:
    """A profiling network, which has no preprocessing."""
    shape, tokens = (batch_size, *graph.input_shape), graph.nodes[0].settings.get("tokens")
    example = torch.randint(tokens, shape) if tokens else torch.randn(shape)
    if graph.nodes[0].kind == "categoryEmbeddings":
        example = torch.zeros(shape)  # an index that each has
    return Subject(title, Network(graph).eval(), example)


@torch.no_grad()
def _settle(module: nn.Module, inputs: Tensor) -> None:
    """Fits the batch norms. Without that, values shrink into denormals, on which a CPU crawls."""
    for norm in module.modules():
        if isinstance(norm, nn.modules.batchnorm._BatchNorm):
            norm.train().momentum = 1.0
    module(inputs)
    module.eval()
