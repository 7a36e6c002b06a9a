"""A pretrained encoder in the trainer: its choices, one network of it, and all of them at once."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from nasop.space.choices import ChoicePoint
from nasop_trial.model.dropout import Dropout
from nasop_trial.model.encoder import Batch, Encoder

DEPTH = "depth"
HEAD_LEVELS, UNIT_LEVELS = 6, 8
RANKING = "network.ranking"
_TOKENS_AT_ONCE = 32

Settings = Mapping[str, Any]  # a config's `model.encoder`


def choice_points(settings: Settings) -> list[ChoicePoint]:
    """`heads0` and `units0` are those of the first layer that is kept, and so on."""

    def levels(whole: int, count: int) -> list[Any]:
        return sorted({max(1, round(whole * (k + 1) / count)) for k in range(count)})

    depths: list[Any] = [*range(1, settings["layers"] + 1)]
    widths = {"heads": HEAD_LEVELS, "units": UNIT_LEVELS}
    return [ChoicePoint(DEPTH, depths, ordered=True)] + [
        ChoicePoint(
            f"{name}{index}",
            levels(settings[name], count),
            ordered=True,
            when=[{DEPTH: depths[index:]}] if index else [],
        )
        for index in range(settings["layers"])
        for name, count in widths.items()
    ]


def sizes_of(chosen: Mapping[str, Any]) -> list[tuple[int, int]]:
    return [(chosen[f"heads{index}"], chosen[f"units{index}"]) for index in range(chosen[DEPTH])]


class _Packed(Batch):
    """Only attention sees the padding, which is most of a batch of short texts."""

    def __init__(self, mask: Tensor) -> None:
        super().__init__(mask)
        self._places = mask.flatten().nonzero()[:, 0]
        # A CPU compiles a kernel for each shape in bfloat16, so there should be few.
        spare = self._places[:1].expand(-len(self._places) % _TOKENS_AT_ONCE)
        self._rounded = torch.cat([self._places, spare])

    def pack(self, values: Tensor) -> Tensor:
        return values.flatten(0, 1).index_select(0, self._rounded)

    def unpack(self, values: Tensor) -> Tensor:
        padded = values.new_zeros(self.mask.numel(), values.shape[1])
        padded.index_copy_(0, self._places, values[: len(self._places)])
        return padded.view(*self.mask.shape, -1)

    def attend(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        if not query.is_cpu:
            return super().attend(query, key, value)
        with torch.autocast("cpu", enabled=False):  # in bfloat16 it is a third of a step
            return super().attend(query.float(), key.float(), value.float())


class TextClassifier(Encoder):
    """It takes rows of tokens that are padded with -1, as a dataset has them."""

    def __init__(self, settings: Settings, sizes: Sequence[Sequence[int]], labels: int) -> None:
        super().__init__(settings, sizes, labels)
        for module in self, *self.layers:
            module.dropout = Dropout(settings["dropout"])

    def forward(self, tokens: Tensor) -> Tensor:  # type: ignore[override]
        return self.classify(self.features(tokens))

    def features(self, tokens: Tensor) -> Tensor:
        if tokens.is_meta or torch.compiler.is_exporting():  # neither knows the tokens
            return self.encode(tokens.clamp(min=0), Batch(tokens >= 0))
        tokens = tokens[:, : int((tokens >= 0).sum(1).max())]
        return self.encode(tokens, _Packed(tokens >= 0))


class ElasticClassifier(TextClassifier):
    """A depth keeps the layers that come first in `ranking`, in their old order."""

    ranking: Tensor

    def __init__(self, settings: Settings, labels: int) -> None:
        whole = [(settings["heads"], settings["units"])] * settings["layers"]
        super().__init__(settings, whole, labels)
        self.register_buffer("ranking", torch.arange(len(whole)))
        self.whole = self.sizes = whole

    def plan(self) -> list[tuple[nn.Module, int, int]]:
        kept = _kept(self.ranking, len(self.sizes))
        return [(self.layers[index], *size) for index, size in zip(kept, self.sizes, strict=True)]


def kept_weights(weights: Mapping[str, Tensor], depth: int) -> dict[str, Tensor]:
    """An elastic classifier's, less the layers that this depth drops."""
    numbers = {str(old): new for new, old in enumerate(_kept(weights[RANKING], depth))}
    kept = {}
    for name, tensor in weights.items():
        if not (found := re.fullmatch(r"network\.layers\.(\d+)(.*)", name)):
            kept[name] = tensor
        elif found[1] in numbers:
            kept[f"network.layers.{numbers[found[1]]}{found[2]}"] = tensor
    return kept


def _kept(ranking: Tensor, depth: int) -> list[int]:
    return sorted(ranking[:depth].tolist())
