"""Losses, and the metrics of a model on samples."""

import math
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from nasop_trial.model.model import Model


def _cross_entropy(outputs: Tensor, targets: Tensor) -> Tensor:
    return functional.cross_entropy(*_by_token(outputs, targets))


def _by_token(outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """Each token of a text counts as a sample."""
    return (outputs.flatten(0, 1), targets.flatten()) if outputs.ndim == 3 else (outputs, targets)


# Networks give logits, and NLL after the log-softmax that it needs is cross-entropy.
_LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "crossEntropy": _cross_entropy,
    "nll": _cross_entropy,
    "mse": functional.mse_loss,
    "mae": functional.l1_loss,
}

_VALUES_AT_ONCE = 1 << 18


def training_loss(name: str, class_weights: Tensor | None) -> Callable[[Tensor, Tensor], Tensor]:
    def weighted(outputs: Tensor, targets: Tensor) -> Tensor:
        # PyTorch's own mean divides by the batch's weights, which would differ from rank to rank.
        return functional.cross_entropy(outputs, targets, class_weights, reduction="none").mean()

    return _LOSSES[name] if class_weights is None else weighted


class Sums:
    """Errors summed over samples. They stay on the device, so that no batch waits for it."""

    def __init__(self, model: Model, keeps_outputs: bool = False) -> None:
        self._scaler, self._is_text = model.targets, model.info.task == "language"
        # The samples, and then their cross-entropy and hits, or their squared and absolute error.
        self.values = model.inputs.mean.new_zeros(3, dtype=torch.float64)
        # It starts with no rows, which is all that a rank without samples has.
        self._outputs = [model.inputs.mean.new_zeros(0, model.info.outputs)] * keeps_outputs

    @property
    def outputs(self) -> Tensor:
        """Of all samples, if it keeps them."""
        return torch.cat(self._outputs)

    @torch.no_grad()
    def add(self, outputs: Tensor, targets: Tensor) -> None:
        """Both as the network has them, and so scaled."""
        outputs, targets = _by_token(outputs, targets)
        if self._outputs:
            self._outputs.append(outputs.float())
        if self._scaler:
            errors = (outputs - targets).double() * self._scaler.deviation
            first, second = errors.square().mean(1), errors.abs().mean(1)
        else:
            first = functional.cross_entropy(outputs, targets, reduction="none")
            # A hook may have mixed the labels into shares of each class.
            second = outputs.argmax(1) == (targets if targets.ndim == 1 else targets.argmax(1))
        self.values[0] += len(outputs)
        self.values[1:] += torch.stack([first, second]).sum(1, dtype=torch.float64)

    def means(self, loss: str | None) -> dict[str, float]:
        count, first, second = self.values.tolist()
        first, second = first / count, second / count
        if self._scaler:
            return {"loss": second if loss == "mae" else first, "mae": second, "rmse": first**0.5}
        perplexity = {"perplexity": math.exp(min(first, 700))} if self._is_text else {}
        return {"loss": first, "accuracy": second} | perplexity


@torch.no_grad()
def score(
    model: Model,
    inputs: Tensor,
    targets: Tensor,
    batch_size: int | None = None,
    tick: Callable[[], None] = lambda: None,
    keeps_outputs: bool = False,
) -> Sums:
    """Both as the dataset has them."""
    was_training, sums = model.training, Sums(model, keeps_outputs)
    logits = targets.shape[1:].numel() * model.info.outputs // 64  # which for text are the most
    size = batch_size or max(1, _VALUES_AT_ONCE // max(inputs.shape[1:].numel(), logits))
    model.eval()
    for start in range(0, len(targets), size):
        batch, expected = (
            values[start : start + size].to(sums.values.device) for values in (inputs, targets)
        )
        outputs = model.network(model.inputs(batch))
        sums.add(outputs, model.targets(expected) if model.targets else expected)
        tick()
    model.train(was_training)
    return sums
