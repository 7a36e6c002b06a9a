"""What choices are in a supernet, where gates say which options count."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote

import torch
from torch import Tensor, nn

from nasop_trial.nn.building import Way

Shares = Mapping[Any, Tensor | float]  # by option; one that is left out is not computed

REDUCTIONS: dict[str, Callable[[list[Tensor]], Tensor]] = {
    "sum": lambda tensors: sum(tensors[1:], tensors[0]),
    "mean": lambda tensors: sum(tensors[1:], tensors[0]) / len(tensors),
    "concat": lambda tensors: torch.cat(tensors, 1),
}


def option_name(label: str, option: Any) -> str:
    """In the names of a supernet's weights. Without it, they are those of the plain module."""
    return f"[{quote(label)}={quote(str(option))}]".replace(".", "%2E")


def mix(shares: Shares, compute: Callable[[Any], Any]) -> Any:
    if len(shares) == 1:
        return compute(*shares)
    return sum(share * compute(option) for option, share in shares.items())


class Gated(nn.Module):
    def __init__(self, label: str, options: Sequence[Any]) -> None:
        super().__init__()
        self.label, self.options = label, [*options]
        self.shares: Shares = {options[0]: 1}

    def branches(self) -> Iterator[tuple[list[Any], nn.Module]]:
        """Its parts, each with the options that use it."""
        raise NotImplementedError


class Options(Gated):
    def __init__(self, label: str, modules: Mapping[Any, nn.Module]) -> None:
        super().__init__(label, [*modules])
        for option, module in modules.items():
            self.add_module(option_name(label, option), module)

    def forward(self, *inputs: Any, **named: Any) -> Any:
        # A layer that works in place would spoil the input for its rivals.
        def own(value: Any) -> Any:
            return value.clone() if isinstance(value, Tensor) and len(self.shares) > 1 else value

        return mix(self.shares, lambda option: self._module(option)(*map(own, inputs), **named))

    def branches(self) -> Iterator[tuple[list[Any], nn.Module]]:
        return (([option], self._module(option)) for option in self.options)

    def _module(self, option: Any) -> nn.Module:
        return self.get_submodule(option_name(self.label, option))


class Blocks(Gated):
    def __init__(self, label: str, depths: Sequence[int], blocks: Sequence[nn.Module]) -> None:
        super().__init__(label, depths)
        for index, block in enumerate(blocks):
            self.add_module(str(index), block)

    def forward(self, x: Any) -> Any:
        outputs = [x]
        for index in range(max(self.shares)):
            is_needed = index in self.shares
            outputs.append(self.get_submodule(str(index))(x.clone() if is_needed else x))
            x = outputs[-1]
        return mix(self.shares, outputs.__getitem__)

    def branches(self) -> Iterator[tuple[list[Any], nn.Module]]:
        for index in range(max(self.options)):
            yield [depth for depth in self.options if depth > index], self.get_submodule(str(index))


class Inputs(nn.Module):
    """Joins some of a list of tensors."""

    def __init__(self, picked: Sequence[int], offered: int, reduction: str) -> None:
        super().__init__()
        self.picked, self._offered, self._reduction = picked, offered, reduction

    def forward(self, tensors: Sequence[Tensor]) -> Tensor:
        if isinstance(tensors, Tensor) or len(tensors) != self._offered:
            raise ValueError(f"an InputChoice takes a list of its {self._offered} candidates")
        return REDUCTIONS[self._reduction]([tensors[index] for index in self.picked])

    def extra_repr(self) -> str:
        return f"{self._reduction} of {[*self.picked]}"


def uses_in(module: nn.Module, way: Way) -> Iterator[tuple[str, Way]]:
    """The label of each gated layer, the outer ones first."""
    if isinstance(module, Gated):
        yield module.label, way
        for options, branch in module.branches():
            yield from uses_in(branch, way | {module.label: options})
    else:
        for child in module.children():
            yield from uses_in(child, way)
