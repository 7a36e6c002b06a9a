"""Whether an exported file gives what the model does."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from nasop_trial.errors import TrialError
from nasop_trial.model import Model, example_inputs

CHECKED_BATCHES = 1, 2, 7
TOLERANCE = 1e-3  # of the largest output


class ExportFailed(TrialError):
    pass


@contextmanager
def failing_as(problem: str) -> Iterator[None]:
    try:
        yield
    except OSError:
        raise
    except Exception as error:  # a module of the user's may do anything
        raise ExportFailed(f"{problem}: {str(error.__cause__ or error)[:1000]}") from error


@torch.no_grad()
def difference(
    model: Model,
    name: str,
    exported: Callable[[Tensor], Tensor],
    examples: Callable[[Model, int], Tensor] = example_inputs,
) -> float:
    """The largest, as a share of the largest output. Raises ExportFailed."""
    worst = 0.0
    for size in CHECKED_BATCHES:
        inputs = examples(model, size)
        with failing_as(f"{name} cannot be checked on a batch of {size}"):
            expected, found = model(inputs), exported(inputs)
        if found.shape != expected.shape:
            raise ExportFailed(f"{name} gives {found.shape}, and PyTorch {expected.shape}")
        share = float((found - expected).abs().max() / expected.abs().max().clamp(min=1e-6))
        if not share <= TOLERANCE:
            raise ExportFailed(f"{name} differs from PyTorch by {share:.2g} of the largest output")
        worst = max(worst, share)
    return worst
