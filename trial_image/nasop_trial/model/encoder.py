"""A BERT-like classifier of texts, whose layers may each have their own heads and width.

An export holds a copy of this file, so it imports nothing but PyTorch.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

# The classifier starts from nothing. This lets it learn faster than the layers below it.
HEAD_GAIN = 30.0
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": functional.gelu,
    "gelu_new": lambda x: functional.gelu(x, approximate="tanh"),
    "relu": functional.relu,
}


class Batch:
    """Texts of one length, where `mask` is false for padding."""

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def pack(self, values: Tensor) -> Tensor:
        """From a row for each text to the layout in which layers take tokens."""
        return values

    def unpack(self, values: Tensor) -> Tensor:
        return values

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        return functional.scaled_dot_product_attention(query, key, value, self.mask[:, None, None])


class Attention(nn.Module):
    def __init__(self, hidden: int, heads: int, head_size: int) -> None:
        super().__init__()
        self.head_size, width = head_size, heads * head_size
        self.query, self.key, self.value = (nn.Linear(hidden, width) for _ in range(3))
        self.output = nn.Linear(width, hidden)

    def forward(self, x: Tensor, batch: Batch, heads: int) -> Tensor:
        width, shape = heads * self.head_size, (heads, self.head_size)
        query, key, value = (
            torch.unflatten(batch.unpack(_first_outputs(layer, x, width)), 2, shape).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        )
        read = batch.attend(query, key, value)
        return _first_inputs(self.output, batch.pack(read.transpose(1, 2).flatten(2)))


class FeedForward(nn.Module):
    def __init__(self, hidden: int, units: int, activation: str) -> None:
        super().__init__()
        self.input, self.output = nn.Linear(hidden, units), nn.Linear(units, hidden)
        self.activation = activation

    def forward(self, x: Tensor, units: int) -> Tensor:
        inner = ACTIVATIONS[self.activation](_first_outputs(self.input, x, units))
        return _first_inputs(self.output, inner)


class Layer(nn.Module):
    def __init__(self, settings: Mapping[str, Any], heads: int, units: int) -> None:
        super().__init__()
        hidden, self.heads, self.units = settings["hidden"], heads, units
        self.attention = Attention(hidden, heads, settings["headSize"])
        self.attention_norm = nn.LayerNorm(hidden, settings["epsilon"])
        self.feed_forward = FeedForward(hidden, units, settings["activation"])
        self.feed_forward_norm = nn.LayerNorm(hidden, settings["epsilon"])
        self.dropout = nn.Dropout(settings["dropout"])

    def forward(self, x: Tensor, batch: Batch, heads: int, units: int) -> Tensor:
        """With only its first so many heads and units."""
        x = self.attention_norm(x + self.dropout(self.attention(x, batch, heads)))
        outputs: Tensor = self.feed_forward_norm(x + self.dropout(self.feed_forward(x, units)))
        return outputs


class Encoder(nn.Module):
    """`sizes` has each layer's heads and feed-forward units."""

    def __init__(
        self, settings: Mapping[str, Any], sizes: Sequence[Sequence[int]], labels: int
    ) -> None:
        super().__init__()
        hidden = settings["hidden"]
        self.tokens = nn.Embedding(settings["vocabulary"], hidden)
        self.positions = nn.Embedding(settings["positions"], hidden)
        self.norm = nn.LayerNorm(hidden, settings["epsilon"])
        self.dropout = nn.Dropout(settings["dropout"])
        self.layers = nn.ModuleList(Layer(settings, *size) for size in sizes)
        self.head = nn.Linear(hidden, labels)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        return self.classify(self.encode(input_ids, Batch(attention_mask > 0)))

    def plan(self) -> list[tuple[nn.Module, int, int]]:
        """The layers to run, each with how many of its heads and units."""
        layers = (layer for layer in self.layers if isinstance(layer, Layer))
        return [(layer, layer.heads, layer.units) for layer in layers]

    def encode(self, input_ids: Tensor, batch: Batch) -> Tensor:
        """The mean over each text's tokens."""
        places = (batch.mask.cumsum(1) - 1).clamp(min=0)
        x = self.tokens(batch.pack(input_ids)) + self.positions(batch.pack(places))
        x = self.dropout(self.norm(x))
        for layer, heads, units in self.plan():
            x = layer(x, batch, heads, units)
        shares = batch.mask / batch.mask.sum(1, keepdim=True)
        return (batch.unpack(x) * shares[:, :, None].to(x.dtype)).sum(1)

    def classify(self, features: Tensor) -> Tensor:
        logits: Tensor = self.head(features * HEAD_GAIN)
        return logits


def _first_outputs(layer: nn.Linear, x: Tensor, count: int) -> Tensor:
    if count == layer.out_features:
        return functional.linear(x, layer.weight, layer.bias)
    return functional.linear(x, layer.weight[:count], layer.bias[:count])


def _first_inputs(layer: nn.Linear, x: Tensor) -> Tensor:
    is_whole = x.shape[-1] == layer.in_features
    return functional.linear(
        x, layer.weight if is_whole else layer.weight[:, : x.shape[-1]], layer.bias
    )
