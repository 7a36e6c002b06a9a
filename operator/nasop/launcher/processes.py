"""Starting, awaiting and ending processes."""

from __future__ import annotations

import contextvars
import ctypes
import os
import select
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

STOPPED = 128 + signal.SIGTERM
LIBC = ctypes.CDLL(None)

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_prctl = LIBC.prctl if sys.platform == "linux" else lambda *_: None


def fork(target: Callable[[], int]) -> int:
    """Runs `target` in a new process, which exits with what it returns. Gives the process's id."""
    if pid := os.fork():
        return pid
    status = 1
    try:
        status = target()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def fork_after_user_code(target: Callable[[], int]) -> int:
    """GNU OpenMP keeps a pool for each thread, and a fork of that thread would wait for it.

    A new thread has none. It also lacks what libraries keep per thread, so it is the last resort.
    """
    sdk = sys.modules.get("nasop_sdk._forking")
    if sdk and sdk.end_openmp_threads():
        return fork(target)
    outcome: list[int | OSError] = []

    def as_main_thread() -> int:
        threading.current_thread().name = "MainThread"
        return target()

    def run() -> None:
        try:
            outcome.append(fork(as_main_thread))
        except OSError as error:
            outcome.append(error)

    thread = threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=False)
    thread.start()
    thread.join()
    if isinstance(outcome[0], OSError):
        raise outcome[0]
    return outcome[0]


def die_with(parent: int) -> None:
    _prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)
    if os.getppid() != parent:
        os._exit(1)


def adopt_orphans() -> None:
    """Descendants whose parents die become our children, even those that left their group."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def shell_status(wait_status: int) -> int:
    code = os.waitstatus_to_exitcode(wait_status)
    return code if code >= 0 else 128 - code


def reap() -> dict[int, int]:
    """The status of each child that has ended."""
    ended = {}
    with suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            ended[child[0]] = shell_status(child[1])
    return ended


def signal_group(group: int, number: int) -> bool:
    """Whether anyone was there."""
    try:
        os.killpg(group, number)
    except (ProcessLookupError, PermissionError):
        return False
    return True


def kill_orphans() -> None:
    """Kills our children in other process groups. The death of each hands us its own."""
    with suppress(ChildProcessError, PermissionError):
        # Without any child this raises, which spares the usual case the scan.
        if sys.platform == "linux":
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        while orphans := _children_in_other_groups():
            for orphan in orphans:
                os.kill(orphan, signal.SIGKILL)
            for orphan in orphans:
                os.waitpid(orphan, 0)


def _children_in_other_groups() -> list[int]:
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, ValueError):
            parent, group = (folder / "stat").read_bytes().rpartition(b")")[2].split()[1:3]
            if int(parent) == os.getpid() and int(group) != os.getpgrp():
                found.append(int(folder.name))
    return found


def readable(fds: Iterable[int], timeout: float | None = None) -> set[int]:
    poll = select.poll()
    for fd in fds:
        poll.register(fd, select.POLLIN)
    return {fd for fd, _ in poll.poll(None if timeout is None else max(0, timeout) * 1000)}


class Wakeup:
    """A descriptor that becomes readable when a child ends, or another handled signal comes."""

    def __init__(self) -> None:
        self.fd, self._writer = os.pipe()
        os.set_blocking(self._writer, False)
        signal.set_wakeup_fd(self._writer, warn_on_full_buffer=False)
        self._previous = signal.signal(signal.SIGCHLD, lambda *_: None)

    def signals(self) -> bytes:
        """Their numbers. Call it only when `fd` is readable."""
        return os.read(self.fd, 4096)

    def close(self) -> None:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, self._previous or signal.SIG_DFL)
        os.close(self.fd)
        os.close(self._writer)
