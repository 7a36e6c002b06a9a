"""The sidecar as a container. Kubernetes sends it SIGTERM once the program has ended."""

import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from nasop.protocol import SidecarConfig, decode
from nasop.sidecar.config import LINE_MARK, RESTORED, STOP_PORT, VARIABLE
from nasop.sidecar.kernel import hide_process
from nasop.sidecar.loop import Sidecar
from nasop.sidecar.watch import other_processes
from nasop.store import Store, StoreError, open_root


def attend(has_ended: Callable[[], bool], scratch: Path, prepared: Path) -> str:
    """Writes `prepared` once the program may start. Gives what went wrong, if anything did."""
    hide_process()
    config = decode(SidecarConfig, os.environ[VARIABLE].encode())
    sidecar, at = Sidecar(config), config.store

    def run_store() -> Store:
        return open_root(at).child(at.run)

    def wait_for_end(seconds: float) -> bool:
        time.sleep(0 if has_ended() else seconds)
        return has_ended()

    try:
        # If this container was restarted, the folder is the running program's.
        outcome = RESTORED if sidecar.prepare(run_store, scratch, not prepared.exists()) else ""
    except (StoreError, OSError) as error:
        outcome = f"The checkpoint folder cannot be restored: {error}"
    if config.checkpoint_dir:
        _serve_stops(sidecar)
    (partial := prepared.with_suffix(".partial")).write_text(outcome)
    partial.replace(prepared)

    sees_program = os.getpid() != 1  # else the pod does not share its processes
    problem = sidecar.run(
        wait_for_end,
        is_running=lambda: not sees_program or bool(other_processes()),
        emit=lambda lines: _print([LINE_MARK + line + b"\n" for line in lines]),
        log=lambda text: _print([os.fsencode(f"{text}\n")]),
    )
    _print([LINE_MARK + line for line in sidecar.last_line()])
    return problem


def _serve_stops(sidecar: Sidecar) -> None:
    """The program's preStop hook asks here, as its image may have nothing that could be run."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            sidecar.wait_for_save()
            self.send_response_only(200)
            self.end_headers()

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if socket.has_dualstack_ipv6() else socket.AF_INET

    with suppress(OSError):  # the port is taken, so the hook fails, and the signal comes at once
        server = Server(("", STOP_PORT), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()


def _print(lines: list[bytes]) -> None:
    """In one piece, or a line from the other thread could land in the middle."""
    sys.stdout.buffer.write(b"".join(lines))
    sys.stdout.buffer.flush()
