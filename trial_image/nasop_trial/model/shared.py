"""A user's module as a supernet, and the weights that one of its networks takes from that."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from nasop_trial.errors import Invalid
from nasop_trial.model.cells import Gates
from nasop_trial.nn.building import Building
from nasop_trial.nn.gated import Gated, Shares, mix, option_name

_SHELLS = 512

Values = tuple[tuple[str, Any], ...]  # by label


class ModuleSupernet(nn.Module):
    """`whole` has all layers, at the largest of all values.

    A value can be used in any way, so for other values the factory is called again, and what it
    makes runs on slices of those weights.
    """

    def __init__(self, make: Callable[[], nn.Module]) -> None:
        super().__init__()
        self._make, self.building = make, Building(is_supernet=True)
        with self.building.active():
            self.whole = make()
        self._shares: dict[str, Shares] = {}
        self._shell = lru_cache(_SHELLS)(self._build_shell)

    def choose(self, gates: Gates) -> None:
        shares: dict[str, dict[Any, Tensor | float]] = defaultdict(dict)
        for (label, option), share in gates.items():
            shares[label][option] = share
        self._shares = dict(shares)

    def forward(self, x: Tensor) -> Any:
        """Of mixed values one is drawn. Only one label's are all run, which gives its gradient."""
        mixed = {k: self._shares[k] for k in self.building.values if k in self._shares}
        drawn = {label: self._draw(shares) for label, shares in mixed.items()}
        learning = [k for k, shares in mixed.items() if _needs_gradient(shares)]
        if not learning:
            return self._run(drawn, x)
        label = learning[int(torch.randint(len(learning), ()))]
        return mix(mixed[label], lambda value: self._run(drawn | {label: value}, x.clone()))

    def _draw(self, shares: Shares) -> Any:
        if len(shares) == 1:
            return next(iter(shares))
        chances = torch.stack([torch.as_tensor(share).detach() for share in shares.values()]).cpu()
        return [*shares][int(chances.multinomial(1) if self.training else chances.argmax())]

    def _run(self, values: dict[str, Any], x: Tensor) -> Any:
        shell = self._shell(tuple(values.items())) if values else self.whole
        own = dict(self.whole.named_modules(remove_duplicate=False))
        for name, module in shell.named_modules():
            if isinstance(module, Gated) and module.label in self._shares:
                module.shares = self._shares[module.label]
            module.training = own.get(name, self).training
            if isinstance(module, nn.modules.batchnorm._BatchNorm):
                module.momentum = own[name].momentum
        if shell is self.whole:
            return shell(x)
        weights = _tensors(self.whole)
        slices = {name: cut(weights[name], like.shape) for name, like in _tensors(shell).items()}
        return torch.func.functional_call(shell, slices, x, tie_weights=False)

    def _build_shell(self, values: Values) -> nn.Module:
        building = Building(dict(values), is_supernet=True)
        with torch.random.fork_rng(devices=[]), building.active():
            shell = self._make()
        weights = _tensors(self.whole)
        for name, like in _tensors(shell).items():
            if name not in weights or cut(weights[name], like.shape).shape != like.shape:
                raise Invalid(
                    f"spec.model.factory: with {dict(values)}, {name} is no part of the module "
                    "with the largest values, so the two cannot share weights. Use LayerChoice or "
                    "Repeat to choose between layers"
                )
        return shell.to("meta")


def cut(tensor: Tensor, shape: torch.Size) -> Tensor:
    """The first rows and columns, and the middle of a kernel."""
    for axis, (whole, size) in enumerate(zip(tensor.shape, shape, strict=False)):
        if size < whole:
            tensor = tensor.narrow(axis, (whole - size) // 2 if axis > 1 else 0, size)
    return tensor


def chosen_weights(weights: Mapping[str, Tensor], chosen: Mapping[str, Any]) -> dict[str, Tensor]:
    """A supernet's, with the plain module's names for those of the chosen options."""
    dropped = {option_name(label, option) for label, option in chosen.items()}
    names = (name.replace("network.whole.", "network.", 1).split(".") for name in weights)
    plain = (".".join(part for part in parts if part not in dropped) for parts in names)
    return dict(zip(plain, weights.values(), strict=True))


def _tensors(module: nn.Module) -> dict[str, Tensor]:
    named = module.named_parameters, module.named_buffers
    return dict(chain.from_iterable(each(remove_duplicate=False) for each in named))


def _needs_gradient(shares: Shares) -> bool:
    return any(isinstance(share, Tensor) and share.requires_grad for share in shares.values())
