"""A network with all that surrounds it: it takes a dataset's own values, and gives its units."""

import copy
import inspect
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from nasop.api.datasets import DatasetInfo
from nasop.network import graph_for
from nasop.network.categories import embedded_shape
from nasop.network.genotypes import SUPERNET
from nasop.protocol import Metrics
from nasop.space.choices import CHOICES
from nasop_trial.errors import Invalid
from nasop_trial.model.categories import CategoryEmbeddings
from nasop_trial.model.elastic import ElasticClassifier, TextClassifier, sizes_of
from nasop_trial.model.modules import Network
from nasop_trial.model.shared import ModuleSupernet
from nasop_trial.nn.building import Building
from nasop_trial.user_code import import_named

Factory = Callable[..., nn.Module]

_ROWS_AT_ONCE = 1024
_CACHED_VALUES = 1 << 17


class Scaler(nn.Module):
    """Shifts and scales each column, or each channel of an image."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, shape: tuple[int, ...], deviation: float = 1.0) -> None:
        super().__init__()
        per_channel = (shape[0], *[1] * (len(shape) - 1))
        self.register_buffer("mean", torch.zeros(per_channel))
        self.register_buffer("deviation", torch.full(per_channel, deviation))

    @classmethod
    def fitted(cls, values: Tensor, indexes: int = 0) -> "Scaler":
        """To mean 0 and deviation 1, but for the last `indexes`. A constant is only shifted."""
        scaler = cls(tuple(values.shape[1:]))
        moments = _pixel_moments if values.dtype == torch.uint8 else _moments
        mean, variance = (moment.view_as(scaler.mean) for moment in moments(values))
        scaler.mean.copy_(mean)
        scaler.deviation.copy_(torch.where(variance > 0, variance.sqrt(), 1))
        if indexes:
            scaler.mean[-indexes:], scaler.deviation[-indexes:] = 0, 1
        return scaler

    def forward(self, values: Tensor) -> Tensor:
        return values.to(self.mean.dtype, copy=True).sub_(self.mean).mul_(1 / self.deviation)

    def in_pieces(self, values: Tensor) -> Tensor:
        """The same, and twice as quick on a CPU, where each piece stays in the cache."""
        scaled, factor = self.mean.new_empty(values.shape), 1 / self.deviation
        rows = max(1, _CACHED_VALUES // values[0].numel()) if values.is_cpu else len(values)
        for piece, source in zip(torch.split(scaled, rows), torch.split(values, rows), strict=True):
            piece.copy_(source).sub_(self.mean).mul_(factor)
        return scaled

    def invert(self, values: Tensor) -> Tensor:
        return values * self.deviation + self.mean


class Tokens(Scaler):
    """Leaves them as they are."""

    def forward(self, values: Tensor) -> Tensor:
        return values

    in_pieces = forward


def plain_scaler(info: DatasetInfo, deviation: float = 1.0) -> Scaler:
    return Tokens((1,)) if info.takes_tokens else Scaler(info.shape, deviation)


def _pixel_moments(pixels: Tensor) -> tuple[Tensor, Tensor]:
    """From histograms, which are exact and need no copy of the data as floats."""
    planes = (plane.flatten().bincount(minlength=256) for plane in pixels.unbind(1))
    shares = nn.functional.normalize(torch.stack(list(planes)).cpu().double(), p=1)
    levels = torch.arange(256, dtype=torch.float64)
    mean = shares @ levels
    return mean, (shares * (levels - mean[:, None]) ** 2).sum(1)


def _moments(values: Tensor) -> tuple[Tensor, Tensor]:
    parts = torch.split(values.reshape(*values.shape[:2], -1), _ROWS_AT_ONCE)
    count = values.numel() // values.shape[1]
    mean = torch.stack([part.double().sum((0, 2)) for part in parts]).sum(0) / count
    squares = [(part.double() - mean[:, None]).square().sum((0, 2)) for part in parts]
    return mean.cpu(), torch.stack(squares).sum(0).cpu() / count


class Model(nn.Module):
    """Gives logits, or for a regression the targets."""

    def __init__(self, network: nn.Module, info: DatasetInfo) -> None:
        super().__init__()
        self.info = info
        self.names: dict[str, Any] = {}  # of the features, and of the classes or targets
        self.choices: dict[str, Any] = {}  # in a module, by label
        self.inputs = plain_scaler(info)
        self.network = network
        self.targets = Scaler((info.outputs,)) if info.task == "regression" else None

    def forward(self, inputs: Tensor) -> Tensor:
        outputs: Tensor = self.network(self.inputs(inputs))
        return self.targets.invert(outputs) if self.targets else outputs


def build_model(settings: dict[str, Any], info: DatasetInfo, factory: Factory | None) -> Model:
    """From a config's `model`, on the CPU and with torch's global random stream."""
    building = Building(chosen := settings.get(CHOICES, {}))
    with building.active():
        model = Model(_network(settings, info, factory), info)
    model.choices = chosen or {label: options[0] for label, options in building.options.items()}
    return model


def _network(settings: dict[str, Any], info: DatasetInfo, factory: Factory | None) -> nn.Module:
    if factory:
        make = partial(_checked_module, factory, settings, info)
        return ModuleSupernet(make) if SUPERNET in settings else make()
    if not settings.get("pretrained"):
        return Network(graph_for(settings, info))
    if SUPERNET in settings:
        return ElasticClassifier(settings["encoder"], info.outputs)
    return TextClassifier(settings["encoder"], sizes_of(settings[CHOICES]), info.outputs)


def factory_of(settings: dict[str, Any]) -> Factory | None:
    """Imports the one that a config's `model` names. Raises Invalid."""
    name = settings.get("factory")
    return import_named(name, "spec.model.factory") if name else None


def _checked_module(factory: Factory, settings: dict[str, Any], info: DatasetInfo) -> nn.Module:
    _check_outputs(network := call_factory(factory, settings, info), info)
    return network


def call_factory(factory: Factory, settings: dict[str, Any], info: DatasetInfo) -> nn.Module:
    offered = {"input_shape": embedded_shape(info.shape, info.embeddings), "outputs": info.outputs}
    signature = inspect.signature(factory)
    arguments = {name: value for name, value in offered.items() if name in signature.parameters}
    arguments |= copy.deepcopy(settings.get("args") or {})
    try:
        signature.bind(**arguments)
    except TypeError as error:
        raise Invalid(f"spec.model.args do not suit {settings['factory']}: {error}") from None
    network = factory(**arguments)
    if not isinstance(network, nn.Module):
        raise Invalid(f"spec.model.factory gave a {type(network).__name__}, not a torch.nn.Module")
    if info.embeddings:
        parts = OrderedDict(embeddings=CategoryEmbeddings(info.embeddings), module=network)
        return nn.Sequential(parts)
    return network


def example_inputs(model: Model, count: int) -> Tensor:
    """Random ones, always the same, on the scale of the dataset's own values."""
    shape, draws = (count, *model.info.shape), torch.Generator().manual_seed(count)
    if model.info.takes_tokens:
        return torch.randint(model.info.vocabulary or model.info.outputs, shape, generator=draws)
    inputs = model.inputs.invert(torch.randn(shape, generator=draws))
    for at, size in enumerate(model.info.embeddings, -len(model.info.embeddings)):
        inputs[:, at] = torch.randint(size, (count,), generator=draws)
    return inputs


def measure(model: Model) -> Metrics:
    """What the engine works out from the layers, for a network that has none to show."""
    with counting_flops() as counter:
        try_out(model.network, model.info)
    trainable = sum(p.numel() for p in model.parameters() if p.requires_grad)
    return {"parameters": trainable, "flops": counter.get_total_flops() // 2}


@contextmanager
def counting_flops() -> Iterator[Any]:
    """Without the fused kernels of recurrent layers and attention, which hide their products."""
    from torch.utils.flop_counter import FlopCounterMode  # slow to import

    was_fast, was_fused = torch.backends.mha.get_fastpath_enabled(), torch.backends.mkldnn.enabled
    torch.backends.mha.set_fastpath_enabled(False)
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
    try:
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            yield counter
    finally:
        torch.backends.mha.set_fastpath_enabled(was_fast)
        torch.backends.mkldnn.enabled = was_fused


def _check_outputs(network: nn.Module, info: DatasetInfo) -> None:
    outputs = try_out(network, info)  # which also gives lazy modules their sizes
    found = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
    needed = (2, *(info.shape if info.task == "language" else ()), info.outputs)
    if found != needed:
        raise Invalid(
            f"spec.model.factory: for a batch of shape {(2, *info.shape)} the module gives "
            f"{found}, and the data needs {needed}"
        )
    if not any(parameter.requires_grad for parameter in network.parameters()):
        raise Invalid("spec.model.factory: the module has no parameters to train")


@torch.no_grad()
def try_out(network: nn.Module, info: DatasetInfo) -> object:
    kind = torch.int64 if info.takes_tokens else torch.float32
    outputs = network.eval()(torch.zeros(2, *info.shape, dtype=kind))
    network.train()
    return outputs
