"""Starts the sidecar of a worker with a launcher: in a pod, or under `nasop run`."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from nasop import launcher as launcher_package
from nasop.protocol import INSTANCE_VARIABLE, TOKEN_VARIABLE, URL_VARIABLE, decode
from nasop.sidecar.config import (
    CODE_DIR,
    CODE_VARIABLE,
    PYTHON_DIR,
    SOCKET,
    WORKER_VARIABLE,
    WorkerConfig,
)
from nasop.sidecar.kernel import hide_process
from nasop.sidecar.loop import in_thread
from nasop.sidecar.worker.main import serve
from nasop.sidecar.worker.slots import Launcher
from nasop.store import StoreError, open_root

CODE_PATIENCE = 300.0  # it is uploaded just after its experiment is made
_OURS = URL_VARIABLE, TOKEN_VARIABLE, INSTANCE_VARIABLE, WORKER_VARIABLE


def serve_in_pod(has_ended: Callable[[], bool], prepared: Path) -> None:
    """Writes `prepared` once the launcher may start, and returns once that has ended."""
    from nasop.launcher import portable

    config = _read_config()
    folder = Path(config.view + config.folder)
    if not prepared.exists():  # else this container was restarted, and the launcher is ending
        try:
            portable.install(folder / PYTHON_DIR)
            problem = _fetch_code(config, folder, has_ended)
        except OSError as error:
            problem = f"The launcher cannot be copied: {error}"
        (partial := prepared.with_suffix(".partial")).write_text(problem)
        partial.replace(prepared)
        launcher = Launcher(str(folder / SOCKET))
        if launcher.take_control(lambda: not has_ended()):
            launcher.close(serve(config, launcher))
    while not has_ended():  # Kubernetes would only start it again
        time.sleep(0.05)


def serve_here() -> int:
    """The exit status."""
    config = _read_config()
    folder, launcher = Path(config.folder), Launcher(config.socket or f"{config.folder}/{SOCKET}")
    signal.signal(signal.SIGTERM, lambda *_: in_thread(launcher.terminating.set))
    if config.socket:
        return serve(config, launcher)
    if problem := _fetch_code(config, folder, launcher.terminating.is_set):
        sys.exit(problem)
    env = {name: value for name, value in os.environ.items() if name not in _OURS}
    env |= {CODE_VARIABLE: str(folder / CODE_DIR)} if config.code else {}
    command = [sys.executable, *launcher_package.__path__, str(folder / SOCKET), *config.arguments]
    process = subprocess.Popen(command, env=env)
    if launcher.take_control(lambda: process.poll() is None):
        launcher.close(serve(config, launcher))
    return code if (code := process.wait()) >= 0 else 128 - code


def _read_config() -> WorkerConfig:
    hide_process()
    return decode(WorkerConfig, os.environ[WORKER_VARIABLE].encode())


def _fetch_code(config: WorkerConfig, folder: Path, has_ended: Callable[[], bool]) -> str:
    """What went wrong, if anything did."""
    if not config.code:
        return ""
    from nasop.store.code import fetch_code

    at, deadline = config.store, time.monotonic() + CODE_PATIENCE
    try:
        run = open_root(at).child(at.run)
        while not fetch_code(run, config.code, folder / CODE_DIR):
            if has_ended() or time.monotonic() > deadline:
                return "The folder that trial.code names is not in the store. Submit it again."
            time.sleep(0.5)
    except StoreError as error:
        return f"The folder that trial.code names cannot be fetched: {error}"
    return ""
