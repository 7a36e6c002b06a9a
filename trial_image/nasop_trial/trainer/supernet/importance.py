"""Sorts an encoder's heads, units and layers by importance, so that any first few are the best."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from nasop_trial.model import ElasticClassifier, Layer

# Small, as the gradients of a batch's texts cancel out.
_GRADIENT_BATCH = 8
_BATCH = 64

Tick = Callable[[], None]


def sort_widths(network: ElasticClassifier, texts: Tensor, labels: Tensor, tick: Tick) -> None:
    """By the loss's slope along a gate on each (Molchanov et al. 2019). It changes no output."""
    layers = [layer for layer in network.layers if isinstance(layer, Layer)]
    weights = [
        part.output.weight for each in layers for part in (each.attention, each.feed_forward)
    ]
    counts = [count for layer in layers for count in (layer.heads, layer.units)]
    scores = [weights[0].new_zeros(count) for count in counts]
    for batch, wanted in zip(
        torch.split(texts, _GRADIENT_BATCH), torch.split(labels, _GRADIENT_BATCH), strict=True
    ):
        gradients = torch.autograd.grad(functional.cross_entropy(network(batch), wanted), weights)
        for score, weight, gradient in zip(scores, weights, gradients, strict=True):
            score += (weight.detach() * gradient).sum(0).view(len(score), -1).sum(1).abs()
        tick()
    orders = [score.argsort(descending=True, stable=True) for score in scores]
    for layer, heads, units in zip(layers, orders[::2], orders[1::2], strict=True):
        attention, size = layer.attention, layer.attention.head_size
        columns = (heads[:, None] * size + torch.arange(size, device=heads.device)).flatten()
        _permute([attention.query, attention.key, attention.value], attention.output, columns)
        _permute([layer.feed_forward.input], layer.feed_forward.output, units)


@torch.no_grad()
def rank_layers(network: ElasticClassifier, texts: Tensor, labels: Tensor, tick: Tick) -> None:
    """Drops the layer that is missed least, again and again."""

    def loss_with(kept: list[int]) -> float:
        network.ranking[: len(kept)] = torch.tensor(kept)
        network.sizes = network.whole[: len(kept)]
        logits = torch.cat([network(batch) for batch in torch.split(texts, _BATCH)])
        tick()
        return float(functional.cross_entropy(logits, labels))

    kept, dropped = [*range(len(network.layers))], list[int]()
    while len(kept) > 1:
        dropped.append(min(kept, key=lambda layer: loss_with([k for k in kept if k != layer])))
        kept.remove(dropped[-1])
    network.ranking.copy_(torch.tensor(kept + dropped[::-1]))
    network.sizes = network.whole


@torch.no_grad()
def _permute(makers: list[nn.Linear], reader: nn.Linear, order: Tensor) -> None:
    for values in (values for maker in makers for values in maker.parameters()):
        values.copy_(values[order])
    reader.weight.copy_(reader.weight[:, order])
