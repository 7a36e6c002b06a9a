"""From a batch to new weights."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from nasop.api.training import Training
from nasop_trial.errors import Invalid
from nasop_trial.log import say
from nasop_trial.model import Model, Network
from nasop_trial.trainer.auxiliary_head import WithAuxiliaryHead
from nasop_trial.trainer.graphs import GraphedStep, Step
from nasop_trial.trainer.optimizers import make_optimizer
from nasop_trial.trainer.process_group import ProcessGroup

Loss = Callable[[Tensor, Tensor], Tensor]


class TrainStep:
    """`stream` is the CUDA stream that it is called on, if any.

    The `student` is the network or what is run in its place, and the loss of what that gives.
    """

    def __init__(
        self,
        model: Model,
        training: Training,
        hooks: Any,
        group: ProcessGroup,
        stream: torch.cuda.Stream | None,
        is_supernet: bool,
        student: tuple[nn.Module, Loss],
    ) -> None:
        network, self._loss = student
        self._auxiliary_weight, self._settings = training.auxiliary_weight, training.optimizer
        self._head: nn.Module | None = None
        has_choices = is_supernet or bool(model.choices)
        may_idle = network.graph.has_cells if isinstance(network, Network) else has_choices
        if self._auxiliary_weight and isinstance(network, Network):
            network = WithAuxiliaryHead(network)
            self._head = network.head
        self._network = group.wrap(network, may_idle)
        self._group, self._is_supernet = group, is_supernet
        self._parameters = [p for p in network.parameters() if p.requires_grad]
        self._clip_norm = training.clip_norm
        self._before = getattr(hooks, "before_model", None)
        self._after = getattr(hooks, "after_model", None)
        if hooks is not None and not (self._before or self._after):
            raise Invalid("spec.model.hooks: the class has neither before_model nor after_model")
        self._runs_user_code = hooks is not None or not isinstance(model.network, Network)
        self._device = self._parameters[0].device.type
        self._half = _half_type(training.precision, self._device)
        self._optimizer = make_optimizer(training.optimizer, self._parameters, self._half)
        self.initial_lr = self._optimizer.initial_lr
        self._weight = 1.0
        self._learn: Step = self._learn_plainly
        if stream and (obstacle := self._obstacle_to_graph()):
            say(f"Training without a CUDA graph, because of {obstacle}.")
        elif stream:
            self._learn = GraphedStep(self._learn_plainly, stream, training.batch_size)

    def set_lr(self, lr: float) -> None:
        self._optimizer.set_lr(lr)

    def reset_optimizer(self) -> None:
        self._optimizer = make_optimizer(self._settings, self._parameters, self._half)

    def state(self) -> dict[str, Any]:
        head = {"auxiliaryHead": self._head.state_dict()} if self._head else {}
        return self._optimizer.state() | head

    def fits(self, state: dict[str, Any]) -> bool:
        """Whether an optimizer with this state trained weights of the same shapes."""
        entries = state["optimizer"]
        return len(entries) == len(self._parameters) and all(
            any(isinstance(v, Tensor) and v.shape == parameter.shape for v in entry.values())
            or not any(isinstance(v, Tensor) and v.ndim for v in entry.values())
            for parameter, entry in zip(self._parameters, entries, strict=True)
        )

    def restore(self, state: dict[str, Any]) -> None:
        self._optimizer.restore(state)
        if self._head:
            self._head.load_state_dict(state["auxiliaryHead"])

    def step(self, inputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs that this rank trained on, and their targets."""
        group, whole = self._group, len(targets)
        inputs, targets = group.shard(inputs), group.shard(targets)
        self._weight = len(targets) * group.size / whole
        if self._runs_user_code:  # which might write to what other trials read
            inputs, targets = inputs.clone(), targets.clone()
        if self._before:
            inputs, targets = self._before(inputs, targets) or (inputs, targets)
        return self._learn(inputs, targets), targets

    def _learn_plainly(self, inputs: Tensor, targets: Tensor) -> Tensor:
        seen: list[Tensor] = []  # LBFGS comes back many times for one batch

        def compute_loss() -> Tensor:
            with self._autocast():
                outputs = self._network(inputs)
                outputs, early = outputs if self._head else (outputs, None)
                loss: Tensor | None = self._after and self._after(inputs, targets, outputs)
                loss = self._loss(outputs.float(), targets) if loss is None else loss
                if early is not None:
                    loss = loss + self._auxiliary_weight * self._loss(early.float(), targets)
            seen.append(outputs.detach())
            return loss if self._weight == 1 else loss * self._weight

        self._optimizer.step(compute_loss, self._clip)
        return seen[0]

    def _clip(self) -> None:
        if self._clip_norm:
            nn.utils.clip_grad_norm_(self._parameters, self._clip_norm)

    def _autocast(self) -> AbstractContextManager[Any]:
        if self._half is None:
            return nullcontext()
        return torch.autocast(self._device, self._half, cache_enabled=False)

    def _obstacle_to_graph(self) -> str | None:
        if self._runs_user_code:
            return "code that nasop cannot vouch for: a graph would skip its Python"
        if self._is_supernet:
            return "a supernet's changing paths"
        if self._group.size > 1:
            return "trial.workers"
        return None if self._optimizer.can_be_captured else "this optimizer or precision"


def _half_type(precision: str, device: str) -> torch.dtype | None:
    if precision == "bfloat16" and device == "cuda" and not torch.cuda.is_bf16_supported(False):
        say("Training in float32, as this GPU has no bfloat16.")
        return None
    return {"bfloat16": torch.bfloat16, "float16": torch.float16}.get(precision)
