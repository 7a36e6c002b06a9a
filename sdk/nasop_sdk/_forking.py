"""Forks a script in mid-run, when it has loaded its data and used its libraries."""

from __future__ import annotations

import atexit
import ctypes
import fcntl
import gc
import io
import multiprocessing
import os
import random
import sys
import threading
import weakref
from contextlib import suppress
from pathlib import Path

_OMP_PAUSE_SOFT = 1
# The threads of Polars, TensorFlow and JAX, for which a fork would wait for ever.
_NATIVE_POOLS = "polars-", "tf_"
_LIBC = ctypes.CDLL(None)


def prepare() -> bool:
    """Whether a fork would work as this process does."""
    if sys.platform != "linux" or _uses_cuda() or _has_workers() or not end_openmp_threads():
        return False
    kinds = {io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom}
    for file in [each for each in gc.get_objects() if type(each) in kinds]:
        with suppress(OSError, ValueError):  # or else each fork would write that once more
            file.flush()
    return True


def fork(keeps_generators: bool) -> int:
    """Without `keeps_generators`, the fork draws other numbers than the last one did."""
    sys.stdout.flush()
    sys.stderr.flush()
    flush_c_streams()
    state = random.getstate()
    if child := os.fork():
        return child
    gc.freeze()  # or else a collection would copy every page
    _drop_exit_handlers()
    _reopen_files()
    if keeps_generators:
        random.setstate(state)
        return 0
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()
    return 0


def flush_c_streams() -> None:
    _LIBC.fflush(None)


def _uses_cuda() -> bool:
    cuda = sys.modules.get("torch.cuda")
    if cuda and cuda.is_initialized():
        return True
    return any(os.path.realpath(fd) == "/dev/nvidia-uvm" for fd in Path("/proc/self/fd").glob("*"))


def _has_workers() -> bool:
    """Threads and processes that a fork would lack. It does not miss the one that watches tqdm."""
    threads = set(threading.enumerate()) - {threading.current_thread()}
    if any(type(thread).__module__ != "tqdm._monitor" for thread in threads):
        return True
    for name in Path("/proc/self/task").glob("*/comm"):
        with suppress(OSError):
            if name.parent.name != str(os.getpid()) and name.read_text().startswith(_NATIVE_POOLS):
                return True
    distributed = sys.modules.get("torch.distributed")
    has_ranks = distributed and distributed.is_available() and distributed.is_initialized()
    return bool(has_ranks or multiprocessing.active_children())


def end_openmp_threads() -> bool:
    """A fork would wait for GNU OpenMP's. They start again when they are needed."""
    try:
        lines = Path("/proc/self/maps").read_text(errors="replace").splitlines()
        for path in {line[line.index("/") :] for line in lines if "/libgomp" in line}:
            library = ctypes.CDLL(path)
            count = library.omp_get_max_threads()  # which the pause forgets
            if library.omp_pause_resource_all(_OMP_PAUSE_SOFT):
                return False
            library.omp_set_num_threads(count)
    except (OSError, AttributeError):
        return False
    return True


def _reopen_files() -> None:
    """Or a fork's reading would move the position for all later ones."""
    for link in list(Path("/proc/self/fd").iterdir()):
        with suppress(OSError):
            fd = int(link.name)
            if link.is_file() and fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
                with link.open("rb", buffering=0) as copy:
                    copy.seek(os.lseek(fd, 0, os.SEEK_CUR))
                    os.dup2(copy.fileno(), fd, os.get_inheritable(fd))


def _drop_exit_handlers() -> None:
    """They are for the end of the script, and might remove what later trials need."""
    atexit._clear()
    for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
        finalizer.atexit = False
    # This also keeps them from running when the interpreter takes its objects apart.
    atexit.register(weakref.finalize._exitfunc)  # type: ignore[attr-defined]
    if logging := sys.modules.get("logging"):
        atexit.register(logging.shutdown)
    if util := sys.modules.get("multiprocessing.util"):
        atexit.register(util._exit_function)
