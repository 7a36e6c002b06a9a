"""ONNX Runtime as a target. `cuda` has never run on a GPU."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnxruntime
from torch import Tensor, nn

from nasop.network import INPUT
from nasop_trial.errors import Invalid
from nasop_trial.export import PROVIDERS, open_session, write_onnx
from nasop_trial.targets.base import Target, processor, time_runs


class OnnxRuntime(Target):
    def __init__(self, device: str, threads: int) -> None:
        self._device, self._threads = device, threads
        self.drifts = device == "cpu"
        self._need_provider(onnxruntime.get_available_providers())

    def compile(self, module: nn.Module, example: Tensor, folder: Path) -> Callable[[], object]:
        write_onnx(module, example, path := folder / "model.onnx")
        session = open_session(path, self._device, self._threads)
        self._need_provider(session.get_providers())  # it would fall back to the CPU
        return partial(session.run, None, {INPUT: example.numpy()})

    def measure(self, compiled: Callable[[], object]) -> list[float]:
        return time_runs(compiled)

    def device(self) -> str:
        where = processor() + " with CUDA" * (self._device == "cuda")
        return f"{where}, ONNX Runtime {onnxruntime.__version__}"

    def _need_provider(self, providers: list[str]) -> None:
        if PROVIDERS[self._device] not in providers:
            cause = "cuda needs a GPU, and onnxruntime-gpu in the place of onnxruntime"
            raise Invalid(f"spec.hardware.settings.device: {cause}")
