"""The launcher's first process. It loads nothing slow, so it always answers at once.

Over the control connection it sends `{"ready": true}` with its own output, and
`{"terminating": true}` on SIGTERM or SIGINT. It ends on `{"exit": N}`, or with 143 at that
connection's end. Every other connection becomes a slot.
"""

from __future__ import annotations

import os
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, Optional

from . import processes
from .channel import Channel, Message

Child = Callable[[Channel], int]  # runs in a new process, with a channel to the supervisor
_Received = tuple[Message, Optional[int]]

_SIGNALS = signal.SIGTERM, signal.SIGINT


def listen(path: str) -> socket.socket:
    """A sidecar may run as any user, so the folder's mode decides who can connect."""
    listener = socket.socket(socket.AF_UNIX)
    Path(path).unlink(missing_ok=True)
    umask = os.umask(0o111)
    try:
        listener.bind(path)
    finally:
        os.umask(umask)
    listener.listen(socket.SOMAXCONN)
    return listener


class Supervisor:
    def __init__(self, caller: int | None = None) -> None:
        """It also ends if `caller`, its parent, dies."""
        self._caller = caller
        self._wakeup = processes.Wakeup()
        for number in _SIGNALS:
            signal.signal(number, lambda *_: None)  # they arrive through the wakeup descriptor
        processes.adopt_orphans()
        self._child: tuple[int, Channel] | None = None
        self._is_serving = False
        # Connections that wait for the fork server, each with the request that it has sent.
        self._waiting: dict[Channel, _Received | None] = {}

    def connect(self, listener: socket.socket, control: Channel | None = None) -> None:
        """Without `control`, the first connection becomes that."""
        self._listener = listener
        self._control = control or Channel(listener.accept()[0])
        with suppress(OSError):
            self._control.send({"ready": True}, 1)

    def ask(self, child: Child) -> Message | None:
        """Starts a child in place of the last. Gives its first message, or None if it has none."""
        self._end_child()
        ours, theirs = Channel.pair()
        supervisor = os.getpid()

        def run() -> int:
            os.setsid()  # out of reach of Ctrl-C
            processes.die_with(supervisor)
            ours.release()
            self._leave()
            return child(theirs)

        self._child = processes.fork(run), ours
        theirs.release()
        return self._await(ours)

    def serve(self) -> NoReturn:
        """Hands connections to the last child, which is a fork server that has loaded."""
        assert self._child
        self._is_serving = True
        self._await(self._child[1])
        self.exit(self._end_child() or 1)

    def exit(self, status: int) -> NoReturn:
        self._listener.close()
        self._end_child()
        os._exit(status)

    def _await(self, child: Channel) -> Message | None:
        while True:
            if self._is_serving:
                self._hand_over(child)
            channels = [child, self._control, *self._waiting]
            fds = [self._wakeup.fd, self._listener.fileno(), *(each.fileno() for each in channels)]
            # The caller's other forks may hold its end of the control connection.
            ready = processes.readable(fds, 1.0 if self._caller else None)
            if self._caller and os.getppid() != self._caller:
                self.exit(processes.STOPPED)
            if self._wakeup.fd in ready and set(self._wakeup.signals()).intersection(_SIGNALS):
                with suppress(OSError):
                    self._control.send({"terminating": True})
            if self._control.fileno() in ready:
                order = self._control.receive()
                self.exit(order[0]["exit"] if order else processes.STOPPED)
            for connection in [each for each in self._waiting if each.fileno() in ready]:
                self._hear(connection)
            if self._listener.fileno() in ready:
                self._waiting[Channel(self._listener.accept()[0])] = None
            if child.fileno() in ready:
                received = child.receive()
                return received[0] if received else None

    def _hear(self, connection: Channel) -> None:
        """A trial can be stopped while it waits, as an import may hang."""
        received = connection.receive()
        if received and "run" in received[0]:
            self._waiting[connection] = received
            return
        if request := self._waiting[connection]:
            self._waiting[connection] = None
            assert request[1] is not None
            with suppress(OSError), os.fdopen(request[1], "w") as output:
                output.write("nasop: stopped while its worker was still installing or importing\n")
            with suppress(OSError):
                connection.send({"status": processes.STOPPED})
        if not received:
            del self._waiting[connection]
            connection.close()

    def _hand_over(self, server: Channel) -> None:
        with suppress(OSError):
            for connection, request in self._waiting.items():
                server.send({}, connection.fileno())
                server.send(*request or ({}, None))
        self._release_waiting()

    def _release_waiting(self) -> None:
        while self._waiting:
            connection, request = self._waiting.popitem()
            connection.release()
            if request and request[1] is not None:
                os.close(request[1])

    def _end_child(self) -> int:
        """A fork server stops its trials first. Gives the child's status."""
        if not self._child:
            return 0
        (pid, channel), self._child = self._child, None
        channel.close()
        if not self._is_serving:
            os.kill(pid, signal.SIGKILL)
        status = processes.shell_status(os.waitpid(pid, 0)[1])
        processes.kill_orphans()
        return status

    def _leave(self) -> None:
        """In a child."""
        self._wakeup.close()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        self._listener.close()
        self._control.release()
        self._release_waiting()
        nothing = os.open(os.devnull, os.O_RDONLY)
        os.dup2(nothing, 0)
        os.close(nothing)
