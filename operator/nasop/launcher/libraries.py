"""What a fork must know of the libraries that may be loaded. None is imported for it."""

from __future__ import annotations

import os
import sys
import threading
from contextlib import suppress
from pathlib import Path

# With this, `torch.cuda.is_available()` leaves CUDA uninitialised.
FORK_SAFE_CUDA_CHECK = {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}


def has_initialised_cuda() -> bool:
    """No fork of such a process can use the GPU."""
    cuda = sys.modules.get("torch.cuda")
    if cuda and cuda.is_initialized():
        return True
    for descriptor in Path("/proc/self/fd").glob("*"):
        with suppress(OSError):
            if str(descriptor.readlink()) == "/dev/nvidia-uvm":
                return True
    return False


def has_other_threads() -> bool:
    """A fork would lack them. It does not miss the one that watches tqdm's bars."""
    others = set(threading.enumerate()) - {threading.current_thread()}
    return any(type(thread).__module__ != "tqdm._monitor" for thread in others)


def reseed() -> None:
    """As in a new process. `random` does so by itself in every fork."""
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed(int.from_bytes(os.urandom(4), "little"))
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()


def generator_states() -> dict[str, object]:
    states = {}
    if random := sys.modules.get("random"):
        states["random"] = random.getstate()
    if numpy_random := sys.modules.get("numpy.random"):
        _, key, *position = numpy_random.get_state()
        states["numpy"] = key.tobytes(), position
    if torch := sys.modules.get("torch"):
        states["torch"] = torch.default_generator.get_state().tolist()
    return states


def limit_threads(count: int) -> None:
    """What OMP_NUM_THREADS would have done, had it been set before the libraries were loaded."""
    with suppress(ImportError):
        import threadpoolctl

        threadpoolctl.threadpool_limits(count)
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(count)
