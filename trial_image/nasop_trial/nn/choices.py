"""Each gives the plain layer or value that was chosen, so no instance of these classes exists."""

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations
from typing import Any

from torch import nn

from nasop_trial.nn.building import current
from nasop_trial.nn.gated import REDUCTIONS, Blocks, Inputs, Options


class LayerChoice:
    """One of the `candidates`, by its key, or in a list by its index."""

    def __new__(
        cls, candidates: Mapping[str, nn.Module] | Sequence[nn.Module], *, label: str
    ) -> Any:
        is_named = isinstance(candidates, Mapping | nn.ModuleDict)
        modules: dict[Any, Any] = dict(candidates.items() if is_named else enumerate(candidates))  # type: ignore[union-attr]
        _check_plain(label, [*modules])
        for key, module in modules.items():
            if not isinstance(module, nn.Module):
                raise TypeError(f'the candidate {key!r} of "{label}" is no torch.nn.Module')
        option = (building := current()).declare(label, [*modules])
        return Options(label, modules) if building.is_supernet else modules[option]


class InputChoice:
    """A layer that is called with a list of `n_candidates` tensors, and joins `n_chosen` of them.

    With `n_chosen=None` it takes any number from one up. An option is an index, or as in "0+2".
    """

    def __new__(
        cls, n_candidates: int, n_chosen: int | None = 1, reduction: str = "sum", *, label: str
    ) -> Any:
        if reduction not in REDUCTIONS:
            raise ValueError(f'the reduction of "{label}" must be one of {", ".join(REDUCTIONS)}')
        counts = range(1, n_candidates + 1) if n_chosen is None else [n_chosen]
        subsets = {
            picked[0] if n_chosen == 1 else "+".join(map(str, picked)): picked
            for count in counts
            for picked in combinations(range(n_candidates), count)
        }
        option = (building := current()).declare(label, [*subsets])
        layers = {key: Inputs(picked, n_candidates, reduction) for key, picked in subsets.items()}
        return Options(label, layers) if building.is_supernet else layers[option]


class Repeat:
    """The first so many `blocks`, in a row. `depth` is a pair (least, most), or a list of depths.

    `blocks` is a list, a function that makes the block for an index, or one block to copy.
    """

    def __new__(
        cls,
        blocks: nn.Module | Sequence[nn.Module] | Callable[[int], nn.Module],
        depth: tuple[int, int] | list[int],
        *,
        label: str,
    ) -> Any:
        is_range = isinstance(depth, tuple) and len(depth) == 2
        depths = [*range(depth[0], depth[1] + 1)] if is_range else [*depth]
        if not all(type(each) is int and each >= 0 for each in depths):
            raise ValueError(f'the depths of "{label}" must be whole numbers from 0 up')
        chosen = (building := current()).declare(label, depths, is_ordered=True)
        if isinstance(blocks, Sequence | nn.ModuleList) and len(blocks) < max(depths):
            raise ValueError(f'"{label}" has {len(blocks)} blocks for a depth of {max(depths)}')
        made = []
        for index in range(max(depths) if building.is_supernet else chosen):
            with building.under({label: [each for each in depths if each > index]}):
                made.append(_block(blocks, index))
        return Blocks(label, depths, made) if building.is_supernet else nn.Sequential(*made)


class ValueChoice:
    """One of the `values` itself, such as a width to compute with and to pass to any layer."""

    def __new__(cls, values: Sequence[bool | int | float | str], *, label: str) -> Any:
        _check_plain(label, values := [*values])
        building, is_ordered = current(), all(type(value) in (int, float) for value in values)
        value = building.declare(label, values, is_ordered)
        building.values[label].append(building.way)
        return value


def _block(blocks: Any, index: int) -> nn.Module:
    if isinstance(blocks, Sequence | nn.ModuleList):
        block: nn.Module = blocks[index]
    else:
        block = copy.deepcopy(blocks) if isinstance(blocks, nn.Module) else blocks(index)
    return block


def _check_plain(label: str, options: Sequence[Any]) -> None:
    for option in options:
        if not (
            isinstance(option, str) or (isinstance(option, int | float) and math.isfinite(option))
        ):
            raise TypeError(f'the option {option!r} of "{label}" is no number, text or boolean')
