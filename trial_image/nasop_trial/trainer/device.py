"""Where training runs. None of what CUDA needs has been measured on a GPU."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from nasop.protocol import THREADS_VARIABLE
from nasop_trial.errors import Invalid
from nasop_trial.log import say

# The share of a GPU's free memory that a dataset may take.
_DATASET_SHARE = 0.4


def prepare_devices() -> list[torch.device]:
    """Call it from the thread that trains."""
    if threads := os.environ.get(THREADS_VARIABLE):
        if not threads.isdecimal() or int(threads) < 1:
            raise Invalid(f"{THREADS_VARIABLE} must be a whole number above 0, not {threads!r}")
        torch.set_num_threads(int(threads))
    # An optimizer's averages for a dead unit decay into denormals, on which a CPU crawls.
    torch.set_flush_denormal(True)
    if not torch.cuda.is_available():
        return [torch.device("cpu")]
    torch.backends.cudnn.benchmark = True
    return [torch.device("cuda", index) for index in range(torch.cuda.device_count())]


def why_no_gpu() -> str:
    """In torch's words, which tell a wrong build from an old or a missing driver."""
    try:
        torch.cuda.init()  # type: ignore[no-untyped-call]
        reason = "it finds no device"
    except (AssertionError, RuntimeError) as error:
        reason = " ".join(str(error).split()).rstrip(".")
    return f"PyTorch {torch.__version__} cannot use CUDA: {reason}."


def keep_on_device(tensors: list[Tensor], device: torch.device) -> list[Tensor]:
    """On the device if they fit, and otherwise as they are."""
    size = sum(tensor.nbytes for tensor in tensors)
    if device.type == "cuda" and size > torch.cuda.mem_get_info(device)[0] * _DATASET_SHARE:
        say(f"The data, {size / 1e9:.1f} GB, is too large to keep on the GPU: batches are copied.")
        return tensors
    return [tensor.to(device) for tensor in tensors]


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """Without waiting for the device, which takes pinned memory."""
    if tensor.device == device:
        return tensor
    return tensor.pin_memory().to(device, non_blocking=True)


class DeviceContext:
    """A trial's own part of a device: its random streams, and on a GPU its CUDA stream."""

    def __init__(self, device: torch.device, seed: int) -> None:
        self.device = device
        self._cpu_state = torch.Generator().manual_seed(seed).get_state()
        self.stream: torch.cuda.Stream | None = None
        if device.type == "cuda":
            self.stream = torch.cuda.Stream(device)  # type: ignore[no-untyped-call]
            self._generator = torch.Generator(device).manual_seed(seed)

    @contextmanager
    def active(self, *shared: Tensor) -> Iterator[None]:
        """Puts them in the place of torch's global ones. `shared` were made outside it."""
        torch.set_rng_state(self._cpu_state)
        try:
            if self.stream is None:
                yield
                return
            self.stream.wait_stream(torch.cuda.default_stream(self.device))
            for tensor in shared:
                tensor.record_stream(self.stream)
            # By reference, so that a graph that is captured here draws from it ever after.
            default = torch.cuda.default_generators[self.device.index]
            default.graphsafe_set_state(self._generator)
            with torch.cuda.device(self.device), torch.cuda.stream(self.stream):
                yield
            self._generator = default.graphsafe_get_state()  # a failed capture replaces it
        finally:
            self._cpu_state = torch.get_rng_state()

    def random_state(self) -> dict[str, Tensor]:
        """Not while it is active."""
        state = {"cpu": self._cpu_state}
        return state | {"cuda": self._generator.get_state()} if self.stream else state

    def restore(self, state: dict[str, Tensor]) -> None:
        self._cpu_state = state["cpu"]
        if self.stream and "cuda" in state:  # a trial may move between kinds of device
            self._generator.set_state(state["cuda"])
