"""Stands in for the sidecar: starts a launcher, and runs trials in its slots."""

import json
import os
import socket
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from typing import NamedTuple

from nasop.launcher.channel import Channel
from nasop.launcher.main import FOLDER


class Outcome(NamedTuple):
    status: int
    output: str

    @property
    def lines(self):
        """Those that are JSON."""
        return [json.loads(line) for line in self.output.splitlines() if line.startswith("{")]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.005)
    return result


def is_gone(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except OSError:
        return True


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"))
    return path


def connect(path):
    sock = socket.socket(socket.AF_UNIX)
    eventually(lambda: sock.connect_ex(str(path)) == 0)
    return Channel(sock)


def trial_env(folder, answers=False, **params):
    sidecar = {"metric": "loss", "maximize": False, "best": True, "answers": answers}
    return {
        "NASOP_PARAMS": json.dumps(params),
        "NASOP_SIDECAR": json.dumps(sidecar),
        "NASOP_CHECKPOINT_DIR": str(folder / "checkpoints"),
    }


class Slot:
    def __init__(self, path):
        self.channel = connect(path)

    def start(self, argv=(), env=None, grace=60):
        reader, writer = os.pipe()
        self.channel.send({"run": list(map(str, argv)), "env": env or {}, "grace": grace}, writer)
        os.close(writer)
        self.output = os.fdopen(reader)

    def line(self):
        return self.output.readline().strip()

    def stop(self):
        self.channel.send({"stop": True})

    def finish(self):
        with self.output:
            output = self.output.read()
        return Outcome(self.channel.receive()[0]["status"], output)

    def run(self, argv=(), env=None):
        self.start(argv, env)
        return self.finish()


class Launcher:
    def __init__(self, folder, arguments, env=None, command=(sys.executable, FOLDER), **options):
        self.path, self.log = folder / "socket", folder / "launcher.log"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                list(map(str, [*command, "socket", *arguments])),
                cwd=folder,
                env={**os.environ, **(env or {})},
                stdout=log,
                stderr=log,
                **options,
            )
        self.control = connect(self.path)
        message, output = self.control.receive()
        assert message == {"ready": True}
        assert os.path.samestat(os.fstat(output), self.log.stat())
        os.close(output)

    def slot(self):
        return Slot(self.path)

    def exit(self, status=0):
        self.control.send({"exit": status})
        return self.process.wait()

    def close(self):
        self.control.close()
        self.process.wait()
