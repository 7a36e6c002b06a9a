"""The input pipeline. What it gives depends on a `Place` alone, so trials can share it."""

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
from nasop_trial.trainer.device import reside, upload

# A stretch is prepared in one go. It must be quick to train on, since a halt waits for it.
_STRETCH_VALUES = {"cpu": 1 << 20, "cuda": 1 << 24}
_STRETCH_BATCHES = {"cpu": 8, "cuda": 32}


@dataclass(frozen=True, kw_only=True)
class Course:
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
class Place:
    course: Course
    epoch: int  # whole epochs done
    position: int  # samples done in the next one


@dataclass(frozen=True)
class Stretch:
    """Some batches in a row, scaled for the network. Nobody may write to them."""

    inputs: Tensor
    targets: Tensor
    sizes: list[int]

    def batches(self) -> Iterator[tuple[Tensor, Tensor]]:
        inputs, targets = (torch.split(v, self.sizes) for v in (self.inputs, self.targets))
        return zip(inputs, targets, strict=True)


class Feed:
    """A dataset for one device, and on it if there is room."""

    def __init__(self, dataset: Dataset, device: torch.device) -> None:
        self.dataset, self.device = dataset, device
        train, validation = dataset.train, dataset.validation
        arrays = train.inputs, train.targets, validation.inputs, validation.targets
        tensors = reside([torch.from_numpy(array) for array in arrays], device)
        self._inputs, self._targets, self.validation_inputs, self.validation_targets = tensors
        self._plan = lru_cache(16)(self._draw_plan)

    def scalers(self, normalize: Normalize) -> tuple[Scaler, Scaler | None]:
        """For the inputs, and for the targets of a regression."""
        is_fitted = normalize.inputs and self.dataset.info.task != "language"
        inputs = self._fitted_inputs if is_fitted else self._plain_inputs
        is_scaled = normalize.targets and self.dataset.info.task == "regression"
        return inputs, self._fitted_targets if is_scaled else None

    def epoch_size(self, course: Course) -> int:
        samples = course.samples or len(self._targets)
        return min(samples, (course.max_batches or samples) * course.batch_size)

    def stretch(self, place: Place) -> Stretch:
        """The next batches of an epoch that has some left."""
        course, kind = place.course, self.device.type
        size, left = course.batch_size, self.epoch_size(course) - place.position
        fitting = _STRETCH_VALUES[kind] // (size * self._inputs[0].numel())
        length = size * max(1, min(fitting, _STRETCH_BATCHES[kind]))
        length = left if left - length < course.smallest_batch else length
        sizes = [min(size, length - start) for start in range(0, length, size)]
        if len(sizes) > 1 and sizes[-1] < course.smallest_batch:
            sizes[-2:] = [sum(sizes[-2:])]

        plan = self._plan(course.order, course.shuffle, course.augment, course.samples, place.epoch)
        return Stretch(
            *self._take(course, *plan[:, place.position : place.position + length]), sizes
        )

    def batch(self, course: Course, samples: NDArray[np.int64]) -> tuple[Tensor, Tensor]:
        """These training samples, scaled but not augmented."""
        return self._take(course, upload(torch.from_numpy(samples), self._inputs.device))

    def _take(self, course: Course, indexes: Tensor, *draws: Tensor) -> tuple[Tensor, Tensor]:
        inputs, targets = (
            upload(values.index_select(0, indexes), self.device)
            for values in (self._inputs, self._targets)
        )
        placed = [upload(draw, self.device) for draw in draws]
        if placed:
            inputs = crop_and_flip(inputs, course.augment.crop, *placed[:3])
        scale_inputs, scale_targets = self.scalers(course.normalize)
        inputs = scale_inputs.in_pieces(inputs)
        if placed[3:]:
            inputs = cut_out(inputs, course.augment.cutout, *placed[3:])
        return inputs, scale_targets(targets) if scale_targets else targets

    def _draw_plan(
        self,
        order: tuple[int, ...],
        shuffle: bool,
        augment: Augment,
        samples: int | None,
        epoch: int,
    ) -> Tensor:
        """A column for each place in the epoch: its sample, and any crop, flip and cutout of it."""
        count, draws = samples or len(self._targets), stream("epoch", *order, epoch)
        plan = [draws.permutation(count) if shuffle else np.arange(count)]
        if augment != Augment():
            choices = [2 * augment.crop + 1, 2 * augment.crop + 1, 1 + augment.flip]
            choices += self._inputs.shape[2:] if augment.cutout else []
            plan += [draws.randint(size, size=count) for size in choices]
        return upload(torch.from_numpy(np.array(plan, np.int64)), self._inputs.device)

    @cached_property
    def _fitted_inputs(self) -> Scaler:
        return Scaler.fitted(self._inputs).to(self.device)

    @cached_property
    def _plain_inputs(self) -> Scaler:
        full = 255.0 if self._inputs.dtype == torch.uint8 else 1.0
        return plain_scaler(self.dataset.info, full).to(self.device)

    @cached_property
    def _fitted_targets(self) -> Scaler:
        return Scaler.fitted(self._targets).to(self.device)
