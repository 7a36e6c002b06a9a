"""A slot: the process that serves one connection, and runs one trial at a time.

`{"run": argv, "env": changes, "grace": seconds}` comes with a descriptor for the trial's output.
`{"stop": true}` sends the trial SIGTERM, and SIGKILL after its grace. So does the connection's end.
The reply `{"status": N}` follows once the trial, and all that it left running, are gone.
"""

from __future__ import annotations

import gc
import os
from contextlib import suppress

from . import environment, processes
from .channel import Channel
from .runner import CannotPreload, Request, Runner
from .trial import TrialProcess

EXIT_TAINTED = 75  # a slot's exit status, when it wants to be replaced by one that learns nothing
_FINISHING_SECONDS = 5.0  # for what follows a `trials()` loop


class Slot:
    def __init__(self, runner: Runner, sidecar: Channel, lifeline: int, learns: bool) -> None:
        """`lifeline` becomes readable if the fork server dies."""
        self._runner, self._sidecar = runner, sidecar
        self._lifeline, self._learns = lifeline, learns
        self._wakeup = processes.Wakeup()
        self._resident: TrialProcess | None = None
        self._is_connected = True
        self._has_explained = False

    def serve(self, request: Request | None) -> int:
        processes.adopt_orphans()
        self._runner.enter_slot()
        while request := request or self._next_request():
            trial = self._start(request)
            os.close(request.output)
            status = self._await(trial)
            with suppress(OSError):
                self._sidecar.send({"status": status})
            if trial.imported and self._learns and not self._resident and self._awaits_more():
                try:
                    self._runner.learn(request, trial.imported)
                except CannotPreload:
                    return EXIT_TAINTED
            request = None
        self._dismiss_resident()
        return 0

    def _awaits_more(self) -> bool:
        """Waits for a message, but leaves it unread, since another slot may take our place."""
        ready = processes.readable([self._sidecar.fileno(), self._lifeline])
        return self._lifeline not in ready and not self._sidecar.is_at_end()

    def _next_request(self) -> Request | None:
        while self._is_connected:
            if self._lifeline in processes.readable([self._sidecar.fileno(), self._lifeline]):
                break
            if not (received := self._sidecar.receive()):
                break
            if "run" in received[0]:
                return Request.of(*received)
        return None

    def _start(self, request: Request) -> TrialProcess:
        if resident := self._resident:
            if stale := self._stale_in(resident.request, request):
                self._explain(stale, request)
            elif resident.resume(request, self._runner.environ):
                self._resident = None
                return resident
            self._dismiss_resident()
        self._runner.prepare(request)
        gc.freeze()  # or else a collection in the child would copy every page
        return TrialProcess(self._runner, request, self._leave)

    def _await(self, trial: TrialProcess, is_dismissed: bool = False) -> int:
        while not trial.has_ended:
            if trial.loop_status is not None and not is_dismissed:
                self._resident = trial
                return trial.loop_status
            orders = [self._sidecar.fileno()] if self._is_connected and not is_dismissed else []
            fds = [self._wakeup.fd, self._lifeline, *trial.fds, *orders]
            ready = processes.readable(fds, trial.timeout)
            if self._lifeline in ready:
                trial.clear_away()
                os._exit(1)
            if self._wakeup.fd in ready:
                self._wakeup.signals()
            if ready.intersection(orders):
                self._is_connected = self._sidecar.receive() is not None
                trial.stop()
            trial.update()
        trial.clear_away()
        assert trial.exit_status is not None
        return trial.exit_status

    def _dismiss_resident(self) -> None:
        if resident := self._resident:
            self._resident = None
            resident.dismiss(_FINISHING_SECONDS)
            self._await(resident, is_dismissed=True)

    def _stale_in(self, old: Request, new: Request) -> str | None:
        """What a resident loop could not take over from the new request."""
        if old.argv != new.argv:
            return "the command line"
        environs = (environment.overlaid(self._runner.environ, each.env) for each in (old, new))
        for name in sorted(environment.difference(*environs)):
            if name not in environment.TRIAL_VARIABLES:
                return name
        return None

    def _explain(self, stale: str, request: Request) -> None:
        if not self._has_explained:
            self._has_explained = True
            line = (
                f"nasop: {stale} differs from the last trial's, so the script starts afresh. "
                "A trials() loop stays loaded if its values come from trial.params alone.\n"
            )
            with suppress(OSError):
                os.write(request.output, line.encode())

    def _leave(self) -> None:
        """In a trial's process."""
        self._wakeup.close()
        self._sidecar.release()
        os.close(self._lifeline)
