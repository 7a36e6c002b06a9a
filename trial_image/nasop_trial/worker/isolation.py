"""Isolation checks: what one trial leaves in a warm worker must not reach the next."""

import ctypes
import gc
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from nasop_trial.user_code import forget_imported

# Libraries cache kernels and buffers for each shape that they meet, which is no leak.
MAX_GROWTH = 256 << 20

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def tune_allocator() -> None:
    """By default glibc hands each large tensor back to the kernel, to fault it in again."""
    with suppress(AttributeError, OSError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)
        mallopt(_M_ARENA_MAX, 1)


class IsolationChecks:
    def __init__(self) -> None:
        self._memory: tuple[int, int] | None = None

    def clean_up(self) -> str | None:
        """Cleans up after an assignment, on the thread that trained. Says what it could not."""
        forget_imported()
        if self._memory is None:
            gc.collect()
            gc.freeze()  # all of torch, which would make each later collection slow
        gc.collect()
        if (torch := sys.modules.get("torch")) and (
            torch.get_default_dtype() != torch.float32
            or not torch.is_grad_enabled()
            or torch.is_anomaly_enabled()
            or torch.are_deterministic_algorithms_enabled()
            or torch.empty(0).device.type != "cpu"
            or not _multiplies_exactly(torch)
        ):
            return "one of torch's global settings was changed"
        if any(not thread.daemon for thread in threading.enumerate()[1:]):
            return "a thread was left running"
        if self._memory is None or _growth(self._memory) > MAX_GROWTH:
            _release()
        self._memory = self._memory or _memory()
        if (growth := _growth(self._memory)) > MAX_GROWTH:
            return f"its memory has grown by {growth >> 20} MiB"
        return None


def _multiplies_exactly(torch: Any) -> bool:
    with suppress(RuntimeError):  # which it raises once `fp32_precision` has been set
        return bool(torch.get_float32_matmul_precision() == "highest")
    return False


def _growth(before: tuple[int, int]) -> int:
    return max(now - then for now, then in zip(_memory(), before, strict=True))


def _memory() -> tuple[int, int]:
    """The bytes in use on the host, where it says so, and on the GPUs."""
    host, torch = 0, sys.modules.get("torch")
    with suppress(OSError):
        host = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    if not (torch and torch.cuda.is_initialized()):
        return host, 0
    # cuBLAS keeps a workspace for each stream, and each trial has its own stream.
    torch._C._cuda_clearCublasWorkspaces()
    return host, sum(map(torch.cuda.memory_allocated, range(torch.cuda.device_count())))


def _release() -> None:
    with suppress(AttributeError, OSError):
        ctypes.CDLL(None).malloc_trim(0)
