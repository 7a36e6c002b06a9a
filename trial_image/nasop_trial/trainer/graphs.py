"""A training step as a CUDA graph, which launches all of its kernels in one call."""

import gc
from collections.abc import Callable

import torch
from torch import Tensor

from nasop_trial.log import say

Step = Callable[[Tensor, Tensor], Tensor]

# Libraries choose their kernels and allocate in the first steps, which a graph must not record.
WARM_UP_STEPS = 3

# After a capture that CUDA broke off, torch's allocator still points at its graph.
_failed: list[torch.cuda.CUDAGraph] = []


class GraphedStep:
    """Does what `step` does. Call it on `stream`. Batches of another size take the plain way."""

    def __init__(self, step: Step, stream: torch.cuda.Stream, batch_size: int) -> None:
        self._step, self._stream, self._batch_size = step, stream, batch_size
        self._calls = 0
        self._graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, inputs: Tensor, targets: Tensor) -> Tensor:
        if len(inputs) == self._batch_size:
            if self._calls == WARM_UP_STEPS:
                self._capture(inputs, targets)
            self._calls += 1
        if self._graph is None or len(inputs) != self._batch_size:
            return self._step(inputs, targets)
        self._inputs.copy_(inputs)
        self._targets.copy_(targets)
        self._graph.replay()
        return self._outputs.clone()

    def _capture(self, inputs: Tensor, targets: Tensor) -> None:
        """Records a step without taking it. It waits for the whole GPU."""
        self._inputs, self._targets = inputs.clone(), targets.clone()
        graph = torch.cuda.CUDAGraph()
        generator = torch.cuda.default_generators[self._stream.device.index]
        untouched = generator.clone_state()
        gc.disable()  # destroying the graph of a trial that has ended would break the capture
        try:
            with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
                self._outputs = self._step(self._inputs, self._targets)
        except RuntimeError as error:
            say(f"Training without a CUDA graph, as none could be captured: {error}")
            _failed.append(graph)
            # Before torch 2.13, the state in use would refuse every draw outside a capture.
            generator.graphsafe_set_state(untouched)
        else:
            self._graph = graph
        finally:
            gc.enable()
