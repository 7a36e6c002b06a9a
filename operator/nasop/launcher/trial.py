"""A trial's process, as its slot sees it.

The process inherits a socket, named in NASOP_LAUNCHER. Over it, a `nasop_sdk.trials()` loop says
`{"group": N}` when a trial has begun in that process group, and `{"status": N}` when it has ended.
The process is then resident, and gets `{"env": changes}` with the next trial's output. When there
is none, it gets `{"end": true}` with the launcher's own output, for the rest of the script.
"""

from __future__ import annotations

import os
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress

from . import environment, processes
from .channel import Channel, Message
from .runner import Request, Runner

_SOCKET_VARIABLE = "NASOP_LAUNCHER"
_MESSAGE_SECONDS = 10.0  # a process may be killed in the middle of one


class TrialProcess:
    def __init__(self, runner: Runner, request: Request, leave_slot: Callable[[], None]) -> None:
        self.request = request
        self.imported: Message | None = None
        self.exit_status: int | None = None
        self.loop_status: int | None = None  # of the trial that a resident loop has ended
        self._deadline: float | None = None  # for SIGKILL
        self._is_stopping = False

        ours, theirs = socket.socketpair()
        ours.settimeout(_MESSAGE_SECONDS)
        theirs.setblocking(True)
        slot = os.getpid()

        def run() -> int:
            os.setpgid(0, 0)
            processes.die_with(slot)
            leave_slot()
            ours.close()
            os.dup2(request.output, 1)
            os.dup2(request.output, 2)
            os.close(request.output)
            theirs.set_inheritable(True)
            # The inode tells a descendant whether it has inherited the socket itself.
            address = f"{theirs.fileno()}:{os.fstat(theirs.fileno()).st_ino}"
            env = {**request.env, _SOCKET_VARIABLE: address}
            runner.run(request._replace(env=env), Channel(theirs))

        self._pid = self._group = processes.fork(run)
        with suppress(OSError):  # here too, as a stop may come before the child has run
            os.setpgid(self._pid, self._pid)
        theirs.close()
        self._channel: Channel | None = Channel(ours)

    @property
    def fds(self) -> list[int]:
        return [self._channel.fileno()] if self._channel else []

    @property
    def timeout(self) -> float | None:
        """How long it can do without `update`, if no child ends and none of `fds` is readable."""
        if self._deadline is None:
            return None
        left = self._deadline - time.monotonic()
        # Only Linux tells us of the end of a process that is not our own child.
        return left if self.exit_status is None else min(left, 0.05)

    @property
    def has_ended(self) -> bool:
        if self.exit_status is None:
            return False
        # A wrapping shell dies of SIGTERM at once, while the program in it may still be saving.
        return self._deadline is None or not processes.signal_group(self._group, 0)

    def update(self) -> None:
        self.exit_status = processes.reap().get(self._pid, self.exit_status)
        while self._channel and processes.readable(self.fds, 0):
            if received := self._channel.receive():
                self._handle(received[0])
            else:
                self._close_channel()
        if self._deadline is not None and time.monotonic() >= self._deadline:
            self.kill()

    def stop(self) -> None:
        if not self._is_stopping:
            self._is_stopping = True
            self._deadline = time.monotonic() + self.request.grace
            processes.signal_group(self._group, signal.SIGTERM)

    def kill(self) -> None:
        self._deadline = None
        processes.signal_group(self._group, signal.SIGKILL)

    def resume(self, request: Request, environ: dict[str, str]) -> bool:
        """Gives a resident loop its next trial. False if it has died in the meantime."""
        old, new = (environment.overlaid(environ, each.env) for each in (self.request, request))
        self.loop_status = None
        self.update()
        if self.exit_status is not None or self.loop_status is not None:
            return False
        self.request, self._deadline, self._is_stopping = request, None, False
        return self._send({"env": environment.difference(old, new)}, request.output)

    def dismiss(self, patience: float) -> None:
        """Lets a resident loop end, and its script finish."""
        self._send({"end": True}, 1)
        self._close_channel()
        self._group, self._deadline = self._pid, time.monotonic() + patience

    def clear_away(self) -> None:
        """Kills whatever it has left running."""
        self._close_channel()
        for group in {self._pid, self._group}:
            processes.signal_group(group, signal.SIGKILL)
        processes.kill_orphans()

    def _handle(self, message: Message) -> None:
        if "imported" in message:
            self.imported = message["imported"]
        elif "status" in message:
            self.loop_status, self._deadline = message["status"], None
        elif "group" in message:
            self._group = message["group"]
            if self._is_stopping:  # the loop did not hear that between two trials
                processes.signal_group(self._group, signal.SIGTERM)

    def _send(self, message: Message, fd: int) -> bool:
        with suppress(OSError):
            if self._channel:
                self._channel.send(message, fd)
                return True
        return False

    def _close_channel(self) -> None:
        if self._channel:
            self._channel.close()
            self._channel = None
