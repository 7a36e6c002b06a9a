"""`trials()` under nasop's launcher, whose `trial.py` describes the messages.

Pruning, pausing and errors end a trial by ending its process. So the process that has loaded the
data stays at the loop's start, and forks another to run the loop whenever the last has ended.
"""

from __future__ import annotations

import atexit
import json
import os
import signal
import socket
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

import nasop_sdk
from nasop_sdk import _STOPPED, Trial, _forking


def loop(defaults: Mapping[str, Any]) -> Iterator[Trial]:
    # A Trial that was made before the loop may have given its values to what is loaded.
    slot = None if nasop_sdk._is_function or nasop_sdk._current else _Slot.inherited()
    if not slot:
        yield Trial(**defaults)
        return
    has_trial = _fork_when_needed(slot) if _forking.prepare() else True
    while has_trial:
        nasop_sdk._forget_trial()
        on_sigchld = signal.getsignal(signal.SIGCHLD)
        trial = Trial(**defaults)
        slot.send({"group": os.getpgrp()})
        yield trial
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a late stop is not for the next trial
        if trial._stop._is_asked and on_sigchld is not None:
            signal.signal(signal.SIGCHLD, on_sigchld)
        has_trial = bool(slot.next_trial(_STOPPED if trial._stop._is_over else 0))
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _fork_when_needed(slot: _Slot) -> bool:
    """Returns True in each fork. Returns False in this process, if it is to finish the script."""
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    is_first = True
    while child := _forking.fork(keeps_generators=is_first):
        is_first = False
        _release_output()
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        status = code if code >= 0 else 128 - code
        with suppress(OSError):
            os.killpg(child, signal.SIGKILL)
        has_trial = slot.next_trial(status)
        if has_trial is None:  # the fork was told of the end, and has finished the script
            atexit._run_exitfuncs()
            os._exit(status)
        if not has_trial:
            return False
    os.setpgid(0, 0)  # so that a stop reaches this trial alone
    return True


class _Slot:
    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock

    @classmethod
    def inherited(cls) -> _Slot | None:
        """None also if a program in between, such as torchrun, has not passed the socket on."""
        with suppress(ValueError, OSError):
            fd, inode = map(int, os.environ.pop("NASOP_LAUNCHER", "").split(":"))
            if os.fstat(fd).st_ino == inode:
                os.set_inheritable(fd, False)
                sock = socket.socket(fileno=os.dup(fd))
                sock.setblocking(True)
                return cls(sock)
        return None

    def send(self, message: Mapping[str, int]) -> None:
        with suppress(OSError):
            self._socket.sendall(json.dumps(message).encode() + b"\n")

    def next_trial(self, status: int) -> bool | None:
        """Ends a trial, and takes on the next one's output and environment.

        False if there is none, and None if the slot has said so already.
        """
        _release_output()
        self.send({"status": status})
        line, fds = b"", []
        while not line.endswith(b"\n"):
            try:
                data, received, _, _ = socket.recv_fds(self._socket, 1 << 16, 1)
            except OSError:
                return None
            if not data:
                return None
            line += data
            fds += received
        _write_to(fds[0])
        message = json.loads(line)
        for name, value in message.get("env", {}).items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        return "env" in message


def _release_output() -> None:
    for stream in sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__:
        with suppress(OSError, ValueError):
            if stream:
                stream.flush()
    _forking.flush_c_streams()
    _write_to(os.open(os.devnull, os.O_WRONLY))


def _write_to(fd: int) -> None:
    os.dup2(fd, 1)
    os.dup2(fd, 2)
    os.close(fd)
