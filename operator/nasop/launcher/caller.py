"""Starts a launcher from a process that holds a function, such as a script or a notebook."""

from __future__ import annotations

import faulthandler
import gc
import json
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module

from . import ending, inherited, libraries, processes
from .channel import Channel
from .function import Objective
from .main import FOLDER, serve_function_here
from .pickling import pickled
from .supervisor import Supervisor, listen

_Wait = Callable[[], object]
_MAX_FOLDER_LENGTH = 70  # a socket's path has about 100 bytes


@contextmanager
def serving(function: Objective) -> Iterator[str]:
    hazard = "this is macOS" if sys.platform == "darwin" else libraries.fork_hazard()
    start = partial(_spawn, pickled(function, hazard)) if hazard else partial(_fork, function)
    parent = None if len(tempfile.gettempdir()) < _MAX_FOLDER_LENGTH else "/tmp"
    with tempfile.TemporaryDirectory(prefix="nasop-", dir=parent) as folder:
        path = f"{folder}/launcher"
        ours, theirs = socket.socketpair()
        with ours:
            with theirs, listen(path) as listener:
                wait = start(listener, theirs)
            try:
                yield path
            finally:
                Channel(ours).close()
                with suppress(ChildProcessError):
                    wait()


def _fork(function: Objective, listener: socket.socket, control: socket.socket) -> _Wait:
    import_module("nasop_sdk._function")  # here, as another thread may hold an import's lock
    import_module("nasop_sdk._forking")
    # What is still buffered would be written once more by each trial.
    files = [file for file in ending.buffered_files() if file not in (sys.stdout, sys.stderr)]
    ending.flush(files)
    processes.LIBC.fflush(None)
    caller = os.getpid()

    def run() -> int:
        gc.freeze()  # the caller's garbage is not ours to finalise
        os.setsid()
        faulthandler.disable()
        inherited.drop_signal_handlers()
        inherited.drop_exit_handlers()
        inherited.drop_worker_processes()
        inherited.drop_descriptors(keep=[listener.fileno(), control.fileno()])
        _old_streams = inherited.replace_streams()
        supervisor = Supervisor(caller)
        supervisor.connect(listener, Channel.of_descriptor(control.detach()))
        serve_function_here(supervisor, lambda: function, files)

    return partial(os.waitpid, processes.fork_after_user_code(run), 0)


def _spawn(payload: bytes, listener: socket.socket, control: socket.socket) -> _Wait:
    fds = listener.fileno(), control.fileno()
    launcher = subprocess.Popen(
        [sys.executable, FOLDER, "--pickled", *map(str, (*fds, os.getpid()))],
        env={**os.environ, "NASOP_SYS_PATH": json.dumps(list(map(str, sys.path)))},
        stdin=subprocess.PIPE,
        pass_fds=fds,
        start_new_session=True,
    )
    assert launcher.stdin
    with launcher.stdin:
        launcher.stdin.write(payload)
    return launcher.wait
