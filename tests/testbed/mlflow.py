"""A real MLflow tracking server on loopback, with its database in SQLite."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import psutil
import requests

from tests.testbed.processes import Daemon, free_port
from tests.testbed.tools import require_linux, tool


@contextlib.contextmanager
def mlflow_server(folder: Path) -> Iterator[str]:
    """Gives its URL."""
    require_linux()
    program, port = tool("mlflow"), free_port()
    env = {
        "PATH": f"{program.parent}:{os.defpath}",
        "HOME": str(folder),
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",  # which starts several more processes
    }
    options = f"--port={port}", "--workers=1", f"--backend-store-uri=sqlite:///{folder}/mlflow.db"
    daemon = Daemon(program, "server", "--host=127.0.0.1", *options, log=folder / "log", env=env)
    url = f"http://127.0.0.1:{port}"

    def is_up() -> bool:
        with contextlib.suppress(requests.ConnectionError):
            return requests.get(f"{url}/health", timeout=60).ok
        return False

    try:
        daemon.wait_until(is_up, timeout=240)
        yield url
    finally:
        with contextlib.suppress(psutil.NoSuchProcess):
            for child in psutil.Process(daemon.process.pid).children(recursive=True):
                child.kill()
        daemon.kill()
