"""What a fork must know of the libraries that may be loaded. None is imported for it."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from . import environment

# The threads of Polars, TensorFlow and JAX, for which a fork would wait for ever.
_NATIVE_POOLS = "polars-", "tf_"


@contextmanager
def fork_safe_cuda_checks() -> Iterator[None]:
    """Within it, `torch.cuda.is_available()` leaves CUDA uninitialised."""
    undo = environment.apply({"PYTORCH_NVML_BASED_CUDA_CHECK": "1"})
    try:
        yield
    finally:
        environment.apply(undo)


def fork_hazard() -> str | None:
    """What would not work in a fork of this process."""
    cuda = sys.modules.get("torch.cuda")
    files = map(os.path.realpath, Path("/proc/self/fd").glob("*"))
    if (cuda and cuda.is_initialized()) or "/dev/nvidia-uvm" in files:
        return "CUDA is initialised"
    for name in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):
            if name.parent.name != str(os.getpid()) and name.read_text().startswith(_NATIVE_POOLS):
                return "Polars, TensorFlow or JAX has threads running"
    return None


def late_imports(names: Collection[str]) -> list[str]:
    """The slow imports that a library will make in mid-trial, for code that uses these names."""
    makes_optimizer = "optim" in names and "torch" in sys.modules
    return ["torch._dynamo"] if makes_optimizer else []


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
