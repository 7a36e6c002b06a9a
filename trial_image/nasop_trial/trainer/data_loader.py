"""The input pipeline. What it gives depends on a `Cursor` alone, so trials can share it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nasop.api.training import Augment, Normalize
from nasop_trial.data import Dataset
from nasop_trial.model import Scaler, plain_scaler
from nasop_trial.shuffle import stream
from nasop_trial.trainer.augment import crop_and_flip, cut_out
from nasop_trial.trainer.device import keep_on_device, upload

# A chunk is prepared in one go. It must be quick to train on, since a halt waits for it.
_CHUNK_VALUES = {"cpu": 1 << 20, "cuda": 1 << 24}
_CHUNK_BATCHES = {"cpu": 8, "cuda": 32}


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """How a trial goes through the data."""

    order: tuple[int, ...]  # seeds it
    shuffle: bool
    batch_size: int
    smallest_batch: int  # fewer samples that are left over join the batch before them
    max_batches: int | None
    augment: Augment
    normalize: Normalize
    samples: int | None = None  # only the first so many are trained on


@dataclass(frozen=True)
class Cursor:
    sampling: Sampling
    epoch: int  # whole epochs done
    position: int  # samples done in the next one


@dataclass(frozen=True)
class Chunk:
    """Some batches in a row, scaled for the network. Nobody may write to them."""

    inputs: Tensor
    targets: Tensor
    sizes: list[int]

    def batches(self) -> Iterator[tuple[Tensor, Tensor]]:
        inputs, targets = (torch.split(v, self.sizes) for v in (self.inputs, self.targets))
        return zip(inputs, targets, strict=True)


class DataLoader:
    """A dataset for one device, and on it if there is room."""

    def __init__(self, dataset: Dataset, device: torch.device) -> None:
        self.dataset, self.device = dataset, device
        train, validation = dataset.train, dataset.validation
        arrays = train.inputs, train.targets, validation.inputs, validation.targets
        tensors = keep_on_device([torch.from_numpy(array) for array in arrays], device)
        self._inputs, self._targets, self.validation_inputs, self.validation_targets = tensors
        self._plan = lru_cache(16)(self._draw_plan)

    def scalers(self, normalize: Normalize) -> tuple[Scaler, Scaler | None]:
        """For the inputs, and for the targets of a regression."""
        is_fitted = normalize.inputs and not self.dataset.info.takes_tokens
        inputs = self._fitted_inputs if is_fitted else self._plain_inputs
        is_scaled = normalize.targets and self.dataset.info.task == "regression"
        return inputs, self._fitted_targets if is_scaled else None

    def epoch_size(self, sampling: Sampling) -> int:
        samples = sampling.samples or len(self._targets)
        return min(samples, (sampling.max_batches or samples) * sampling.batch_size)

    def chunk(self, cursor: Cursor) -> Chunk:
        """The next batches of an epoch that has some left."""
        sampling, kind = cursor.sampling, self.device.type
        size, left = sampling.batch_size, self.epoch_size(sampling) - cursor.position
        fitting = _CHUNK_VALUES[kind] // (size * self._inputs[0].numel())
        length = size * max(1, min(fitting, _CHUNK_BATCHES[kind]))
        length = left if left - length < sampling.smallest_batch else length
        sizes = [min(size, length - start) for start in range(0, length, size)]
        if len(sizes) > 1 and sizes[-1] < sampling.smallest_batch:
            sizes[-2:] = [sum(sizes[-2:])]

        plan = self._plan(
            sampling.order, sampling.shuffle, sampling.augment, sampling.samples, cursor.epoch
        )
        return Chunk(
            *self._take(sampling, *plan[:, cursor.position : cursor.position + length]), sizes
        )

    def batch(self, sampling: Sampling, samples: NDArray[np.int64]) -> tuple[Tensor, Tensor]:
        """These training samples, scaled but not augmented."""
        return self._take(sampling, upload(torch.from_numpy(samples), self._inputs.device))

    def _take(self, sampling: Sampling, indexes: Tensor, *draws: Tensor) -> tuple[Tensor, Tensor]:
        inputs, targets = (
            upload(values.index_select(0, indexes), self.device)
            for values in (self._inputs, self._targets)
        )
        placed = [upload(draw, self.device) for draw in draws]
        if placed:
            inputs = crop_and_flip(inputs, sampling.augment.crop, *placed[:3])
        scale_inputs, scale_targets = self.scalers(sampling.normalize)
        inputs = scale_inputs.in_pieces(inputs)
        if placed[3:]:
            inputs = cut_out(inputs, sampling.augment.cutout, *placed[3:])
        return inputs, scale_targets(targets) if scale_targets else targets

    def _draw_plan(
        self,
        order: tuple[int, ...],
        shuffle: bool,
        augment: Augment,
        samples: int | None,
        epoch: int,
    ) -> Tensor:
        """A column for each of the epoch's samples: its index, and any crop, flip and cutout."""
        count, draws = samples or len(self._targets), stream("epoch", *order, epoch)
        plan = [draws.permutation(count) if shuffle else np.arange(count)]
        if augment != Augment():
            choices = [2 * augment.crop + 1, 2 * augment.crop + 1, 1 + augment.flip]
            choices += self._inputs.shape[2:] if augment.cutout else []
            plan += [draws.randint(size, size=count) for size in choices]
        return upload(torch.from_numpy(np.array(plan, np.int64)), self._inputs.device)

    @cached_property
    def _fitted_inputs(self) -> Scaler:
        return Scaler.fitted(self._inputs, len(self.dataset.info.embeddings)).to(self.device)

    @cached_property
    def _plain_inputs(self) -> Scaler:
        full = 255.0 if self._inputs.dtype == torch.uint8 else 1.0
        return plain_scaler(self.dataset.info, full).to(self.device)

    @cached_property
    def _fitted_targets(self) -> Scaler:
        return Scaler.fitted(self._targets).to(self.device)
