"""torch.optim, fused where it can be."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from nasop.api import training
from nasop_trial.errors import Invalid


class Optimizer(ABC):
    initial_lr: float
    can_be_captured = False  # in a CUDA graph

    def __init__(self, parameters: list[Tensor]) -> None:
        self._parameters = parameters

    @abstractmethod
    def set_lr(self, lr: float) -> None: ...

    @abstractmethod
    def step(self, compute_loss: Callable[[], Tensor], clip: Callable[[], None]) -> None:
        """Calls `compute_loss` at least once, and `clip` when the gradients are ready."""

    @abstractmethod
    def state(self) -> dict[str, Any]:
        """`optimizer` has an entry for each parameter, under torch.optim's names."""

    @abstractmethod
    def restore(self, state: dict[str, Any]) -> None: ...

    def _backward(self, loss: Tensor) -> None:
        for parameter in self._parameters:
            parameter.grad = None
        torch.autograd.backward(loss)


def make_optimizer(
    settings: training.Optimizer, parameters: list[Any], half: torch.dtype | None = None
) -> Optimizer:
    """`half` is the type of mixed precision."""
    kind = getattr(torch.optim, settings.name)
    arguments = {
        name: parameter.default for name, parameter in inspect.signature(kind).parameters.items()
    }
    if settings.name in _KERNELS and half != torch.float16:
        kernel = _KERNELS["AdamW" if settings.decoupled_weight_decay else settings.name]
        return _Adam(kernel, parameters, arguments | settings.arguments)
    # Adagrad is fused on the CPU alone in some versions of torch.
    fusable = "fused" in arguments and (settings.name != "Adagrad" or parameters[0].is_cpu)
    try:
        optimizer = kind(parameters, **settings.arguments, **({"fused": True} if fusable else {}))
    except (TypeError, ValueError) as error:
        raise Invalid(f"spec.training.optimizer: {error}") from error
    has_momentum = settings.name == "SGD" and settings.momentum
    if has_momentum and (half == torch.float16 or not settings.dampening):
        # Fused SGD leaves these uninitialised if its first step overflows and is skipped, and
        # fails if a parameter has its first gradient later than the others.
        for parameter in parameters:
            optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
    return _Any(optimizer, scales_loss=half == torch.float16)


class _Any(Optimizer):
    def __init__(self, optimizer: torch.optim.Optimizer, scales_loss: bool) -> None:
        super().__init__(optimizer.param_groups[0]["params"])
        self._optimizer = optimizer
        self._scaler = torch.GradScaler(self._parameters[0].device.type, enabled=scales_loss)
        self.initial_lr = optimizer.defaults["lr"]

    def set_lr(self, lr: float) -> None:
        self._optimizer.param_groups[0]["lr"] = lr

    def step(self, compute_loss: Callable[[], Tensor], clip: Callable[[], None]) -> None:
        def compute_gradients() -> Any:
            self._backward(self._scaler.scale(loss := compute_loss()))
            self._scaler.unscale_(self._optimizer)
            clip()
            return loss.detach()

        if self._scaler.is_enabled():
            compute_gradients()
            self._scaler.step(self._optimizer)
            self._scaler.update()
        else:
            self._optimizer.step(compute_gradients)

    def state(self) -> dict[str, Any]:
        entries = [self._optimizer.state.get(parameter, {}) for parameter in self._parameters]
        return {"optimizer": entries, "lossScale": self._scaler.state_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        saved = {index: entry for index, entry in enumerate(state["optimizer"]) if entry}
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": saved})
        if state.get("lossScale"):
            self._scaler.load_state_dict(state["lossScale"])


_KERNELS: dict[str, Callable[..., None]] = {
    "Adam": torch._fused_adam_,
    "AdamW": torch._fused_adamw_,
}


class _Adam(Optimizer):
    """Adam and AdamW by the kernels of torch's fused classes, and so with the same results.

    The classes import torch._dynamo, which takes a worker's start-up from 3.8 to 6.6 s of CPU on a
    2 GHz Xeon, and their Python makes a step of the benchmark's MLPs 7% slower.
    """

    can_be_captured = True

    def __init__(
        self, kernel: Callable[..., None], parameters: list[Tensor], arguments: dict[str, Any]
    ) -> None:
        super().__init__(parameters)
        self.initial_lr, self._kernel = arguments["lr"], kernel
        self._arguments = {key: arguments[key] for key in ("amsgrad", "eps", "weight_decay")}
        self._arguments["beta1"], self._arguments["beta2"] = arguments["betas"]
        first = parameters[0]
        # A graph would keep a number for ever, but reads a tensor anew.
        self._lr: Tensor | float = first.new_tensor(0.0) if first.is_cuda else self.initial_lr
        moments = ["exp_avg", "exp_avg_sq", *(["max_exp_avg_sq"] if arguments["amsgrad"] else [])]
        self._state = {name: [torch.zeros_like(p) for p in parameters] for name in moments}
        self._state["step"] = [p.new_zeros((), dtype=torch.float32) for p in parameters]

    def set_lr(self, lr: float) -> None:
        self._lr = self._lr.fill_(lr) if isinstance(self._lr, Tensor) else lr

    def step(self, compute_loss: Callable[[], Tensor], clip: Callable[[], None]) -> None:
        self._backward(compute_loss())
        clip()
        parameters, state = self._parameters, self._state
        gradients = [parameter.grad for parameter in parameters]
        if len(used := [i for i, g in enumerate(gradients) if g is not None]) < len(parameters):
            parameters, gradients = [parameters[i] for i in used], [gradients[i] for i in used]
            state = {name: [tensors[i] for i in used] for name, tensors in state.items()}
        with torch.no_grad():
            torch._foreach_add_(state["step"], 1)
            self._kernel(
                parameters,
                gradients,
                state["exp_avg"],
                state["exp_avg_sq"],
                state.get("max_exp_avg_sq", []),
                state["step"],
                maximize=False,
                lr=self._lr,
                **self._arguments,
            )

    def state(self) -> dict[str, Any]:
        rows = zip(*self._state.values(), strict=True)
        return {"optimizer": [dict(zip(self._state, row, strict=True)) for row in rows]}

    def restore(self, state: dict[str, Any]) -> None:
        for name, tensors in self._state.items():
            for tensor, saved in zip(tensors, state["optimizer"], strict=True):
                if name in saved:
                    tensor.copy_(saved[name])
