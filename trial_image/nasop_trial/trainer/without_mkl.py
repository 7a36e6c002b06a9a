"""Layers that do without MKL, torch's library for a CPU, where that is slow.

On AMD's processors MKL leaves AVX-512 unused. Its matrix products then take twice as long as
oneDNN's, and its tanh ten times as long as NumPy's. Even with oneDNN, products are 36% of a
worker's time in the grid benchmark there. On a Xeon these layers would make a step 19% slower.
"""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from nasop_trial.model import Network

# Below this, the call costs more than it saves.
_LEAST_WEIGHTS = 1 << 15


@cache
def is_mkl_slow() -> bool:
    """This goes by the make and not by a timing, so that a machine always rounds alike."""
    has_kernel = hasattr(torch.ops.mkldnn, "_linear_pointwise")
    with suppress(OSError), Path("/proc/cpuinfo").open() as description:
        is_amd = "AuthenticAMD" in description.read(200)
        return has_kernel and is_amd and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return False


def avoid_mkl(network: Network) -> None:
    """For float32 on a CPU. The weights keep their names, so they load into a plain network."""
    for index, (node, layer) in enumerate(zip(network.graph.nodes, network.layers, strict=True)):
        is_flat = len(node.shape) == 1
        if isinstance(layer, nn.Linear) and is_flat and layer.weight.numel() >= _LEAST_WEIGHTS:
            network.layers[index] = _Dense(layer)
        elif isinstance(layer, nn.Tanh):
            network.layers[index] = _Tanh()


class _Dense(nn.Module):
    def __init__(self, plain: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = plain.weight, plain.bias

    def forward(self, inputs: Tensor) -> Any:
        return _Product.apply(inputs, self.weight, self.bias)  # type: ignore[no-untyped-call]


class _Tanh(nn.Module):
    def forward(self, inputs: Tensor) -> Any:
        return _NumpyTanh.apply(inputs)  # type: ignore[no-untyped-call]


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    if torch.is_grad_enabled():  # a hook wants gradients of gradients
        return nn.functional.linear(inputs, weight, bias)
    return torch.ops.mkldnn._linear_pointwise.default(inputs, weight, bias, "none", [], "")


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Any:
        context.save_for_backward(inputs, weight)
        return _linear(inputs, weight, bias)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        (inputs, weight), (gradient,) = context.saved_tensors, gradients
        of_inputs, of_weight, of_bias = context.needs_input_grad
        return (
            _linear(gradient, weight.t()) if of_inputs else None,
            _linear(gradient.t(), inputs.t()) if of_weight else None,
            gradient.sum(0) if of_bias else None,
        )


class _NumpyTanh(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor) -> Tensor:
        outputs = torch.from_numpy(np.tanh(inputs.detach().numpy()))
        context.save_for_backward(outputs)
        return outputs

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> Any:
        return torch.ops.aten.tanh_backward.default(*gradients, *context.saved_tensors)
