"""Lets go of what a fork inherits and must not share with its parent."""

from __future__ import annotations

import atexit
import fcntl
import io
import os
import signal
import stat
import sys
import weakref
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any


def disown_finalizers() -> None:
    """Or the first trial to end would remove a temporary folder that the others need."""
    for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
        finalizer.atexit = False


def drop_exit_handlers() -> None:
    """The standard library's own remain, for what the trial itself will make."""
    atexit._clear()
    disown_finalizers()
    weakref.finalize._registered_with_atexit = False  # type: ignore[attr-defined]
    if logging := sys.modules.get("logging"):
        atexit.register(logging.shutdown)
    if util := sys.modules.get("multiprocessing.util"):
        atexit.register(util._exit_function)


def drop_worker_processes() -> None:
    """They are the parent's, to use and to end."""
    if process := sys.modules.get("multiprocessing.process"):
        process._children.clear()
    if forkserver := sys.modules.get("multiprocessing.forkserver"):
        forkserver._forkserver.__init__()
    if loky := sys.modules.get("joblib.externals.loky.reusable_executor"):
        vars(loky)["_executor"] = None


def drop_signal_handlers() -> None:
    signal.set_wakeup_fd(-1)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)


def replace_streams() -> list[object]:
    """Output goes to descriptors 1 and 2, also where a notebook had taken it.

    Returns the old streams. Keep them, as they would write what they hold when they are collected.
    """
    old = [sys.stdout, sys.__stdout__, sys.stderr, sys.__stderr__]
    out, err = (
        io.TextIOWrapper(io.FileIO(fd, "w", closefd=False), "utf-8", "backslashreplace", None, True)
        for fd in (1, 2)
    )
    vars(sys).update(stdout=out, __stdout__=out, stderr=err, __stderr__=err)
    vars(sys).update(excepthook=sys.__excepthook__, displayhook=sys.__displayhook__)
    for handler in _logging_handlers():
        stream = vars(handler).get("stream")
        if stream is not None and stream in old:
            handler.stream = out if stream in old[:2] else err
    return [*old]


def _logging_handlers() -> list[Any]:
    logging = sys.modules.get("logging")
    handlers = (reference() for reference in logging._handlerList) if logging else ()
    return [handler for handler in handlers if handler]


def drop_descriptors(keep: Collection[int]) -> None:
    """Files and devices stay, less their locks. Sockets and pipes become /dev/null.

    Their numbers stay taken, since objects that hold them may yet close them.
    """
    nothing = os.open(os.devnull, os.O_RDWR)
    for fd, mode in _descriptors():
        if fd in keep or stat.S_ISCHR(mode):
            continue
        if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
            os.dup2(nothing, fd, inheritable=False)
        elif _is_locked(fd):
            reopen(fd)
    os.close(nothing)


def files_being_read() -> list[int]:
    """Forks would share their positions, unless each calls `reopen`."""
    regular = (fd for fd, mode in _descriptors() if stat.S_ISREG(mode))
    return [fd for fd in regular if _flags(fd) & os.O_ACCMODE == os.O_RDONLY]


def reopen(fd: int) -> None:
    """Gives this process its own position in the file, and no lock. Only Linux can."""
    with suppress(OSError):
        copy = os.open(f"/proc/self/fd/{fd}", _flags(fd))
        with suppress(OSError):
            os.lseek(copy, os.lseek(fd, 0, os.SEEK_CUR), os.SEEK_SET)
        os.dup2(copy, fd, inheritable=os.get_inheritable(fd))
        os.close(copy)


def _is_locked(fd: int) -> bool:
    try:
        probe = os.open(f"/proc/self/fd/{fd}", _flags(fd))
    except OSError:
        return False
    try:
        fcntl.flock(probe, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return True
    finally:
        os.close(probe)
    return False


def _flags(fd: int) -> int:
    return fcntl.fcntl(fd, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND)


def _descriptors() -> Iterator[tuple[int, int]]:
    """Each above the standard three, with its file's mode."""
    folder = Path("/proc/self/fd" if sys.platform == "linux" else "/dev/fd")
    for fd in [int(path.name) for path in folder.iterdir()]:
        with suppress(OSError):
            if fd > 2:
                yield fd, os.fstat(fd).st_mode
