"""The fork server: it holds what all trials share, and forks a slot for each connection."""

from __future__ import annotations

import atexit
import gc
import os
import socket
import sys
from collections.abc import Callable

from . import processes
from .channel import Channel
from .runner import CannotPreload, Request, Runner
from .slot import EXIT_TAINTED, Slot


def serve(supervisor: Channel, load: Callable[[], Runner]) -> int:
    try:
        runner = load()
    except CannotPreload as error:
        supervisor.send({"cause": str(error), "module": error.module})
        return 1
    sys.stdout.flush()
    sys.stderr.flush()
    gc.freeze()
    supervisor.send({"loaded": True})
    _Server(supervisor, runner).serve()
    atexit._run_exitfuncs()
    return 0


class _Server:
    def __init__(self, supervisor: Channel, runner: Runner) -> None:
        self._supervisor, self._runner = supervisor, runner
        self._slots: dict[int, Channel] = {}  # by process id
        self._lifeline, self._lifeline_writer = os.pipe()
        self._wakeup = processes.Wakeup()
        self._is_open = True

    def serve(self) -> None:
        processes.adopt_orphans()
        while self._is_open or self._slots:
            orders = [self._supervisor.fileno()] if self._is_open else []
            if self._wakeup.fd in processes.readable([self._wakeup.fd, *orders]):
                self._wakeup.signals()
                self._reap()
            else:
                self._take_connection()

    def _take_connection(self) -> None:
        """Each is followed by the request that has come over it already, or by an empty message."""
        connection, first = self._supervisor.receive(), self._supervisor.receive()
        if not (connection and first):
            self._is_open = False
            for sidecar in self._slots.values():
                sidecar.shutdown(socket.SHUT_RD)  # its slot can still send a last status
            return
        assert connection[1] is not None
        request = Request.of(*first) if first[0] else None
        self._fork_slot(Channel.of_descriptor(connection[1]), request, learns=True)
        if request:
            os.close(request.output)

    def _fork_slot(self, sidecar: Channel, request: Request | None, learns: bool) -> None:
        def run() -> int:
            self._wakeup.close()
            os.close(self._lifeline_writer)
            for channel in self._supervisor, *self._slots.values():
                channel.release()
            return Slot(self._runner, sidecar, self._lifeline, learns).serve(request)

        fork = processes.fork_after_user_code if self._runner.has_run_user_code else processes.fork
        self._slots[fork(run)] = sidecar

    def _reap(self) -> None:
        for pid, status in processes.reap().items():
            if not (sidecar := self._slots.pop(pid, None)):
                continue
            if status == EXIT_TAINTED:
                self._fork_slot(sidecar, None, learns=False)
                continue
            if status:
                processes.kill_orphans()
            sidecar.close()
