"""A real worker, a folder store, and an engine that answers from a script."""

import os
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from nasop.protocol import (
    Assignment,
    Claim,
    Report,
    ReportResponse,
    StoreAddress,
    Task,
    TaskResult,
    decode,
    encode,
)
from nasop.store import layout, open_store
from nasop_trial.worker import main
from nasop_trial.worker.background import Background
from nasop_trial.worker.process import Process
from tests.checkpoints import load_checkpoint

RUN = "default/test/1"
TOKEN = "test-token"
CONTINUE, PAUSE, STOP = (ReportResponse(action=action) for action in ("continue", "pause", "stop"))
SILENCE = object()  # an answer that never comes
USER = "tests.unit.trial.user"
FOREVER = 100_000  # epochs
LAYERS = [
    {"flatten": {}},
    {"dense": {"units": 32}},
    {"batchNorm": {}},
    {"activation": "relu"},
    {"dropout": {"rate": 0.25}},
    {"dense": {"units": 10}},
]


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


def steps(report):
    return [update.step for update in report.updates if update.metrics]


def task(trial=3, model=None, *, attempt=1, checkpoints=(), step_limit=None, **training):
    config = {"model": model or {"layers": LAYERS}, "training": {"epochs": 2, **training}}
    identity = {"trial": trial, "attempt": attempt, "seed": 7 + trial}
    return Task(**identity, config=config, checkpoints=list(checkpoints), step_limit=step_limit)


class _Guest:
    """A worker in a thread of this process, with the methods of a Popen."""

    def __init__(self, variables, log):
        self._patch, self._log = pytest.MonkeyPatch(), log.open("w", buffering=1)
        for name, value in variables.items():
            self._patch.setenv(name, value)
        self._patch.setattr("torch.cuda.is_available", lambda: False)
        self._patch.setattr(main, "tune_allocator", lambda: None)
        self._patch.setattr(sys, "stdout", self._log)
        process = Process()
        self.terminate = self.kill = process.terminate
        self._work = Background(lambda: main.work(process))

    def wait(self, seconds=120):
        has_ended = self._work.wait(seconds)
        self._patch.undo()
        self._log.close()
        assert has_ended
        return self._work.result()


class Rig:
    """`on_claim` and `on_report` answer with a message, an HTTP status or SILENCE."""

    def __init__(self, folder):
        self.folder = folder
        self.root = open_store(str(folder / "store"))
        self.store = self.root.child(RUN)
        self.address = StoreAddress(url=self.root.url, run=RUN)
        self.on_claim = lambda claim: self.assignment
        self.on_report = lambda report: CONTINUE
        self.claims, self.reports, self.accepted = [], [], []
        self.assignment = self.worker = self.task_result = None
        self._closed = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        self.url = f"http://127.0.0.1:{self._server.server_port}/workers/w"
        threading.Thread(target=self._server.serve_forever, args=(0.02,)).start()

    def close(self):
        if self.worker:
            self.worker.kill()
            self.worker.wait()
            print(self.log)
        self._closed.set()
        self._server.shutdown()
        self._server.server_close()

    def start(self, *tasks, env=None, **fields):
        """With `env` the worker is a process, which costs seconds of CPU once it imports torch."""
        self.assignment = self.assign(*tasks, **fields)
        self.task = self.assignment.tasks[0]
        self.claims, self.reports, self.accepted = [], [], []
        variables = {
            "NASOP_URL": self.url,
            "NASOP_TOKEN": TOKEN,
            "NASOP_THREADS": "1",
            "NASOP_CACHE": str(self.folder / "cache"),
        }
        if env is None:
            self.worker = _Guest(variables, self.folder / "log")
            return
        with (self.folder / "log").open("w") as log:
            self.worker = subprocess.Popen(
                [sys.executable, "-m", "nasop_trial"],
                env={**os.environ, **variables, "CUDA_VISIBLE_DEVICES": "", **env},
                stdout=log,
                stderr=log,
            )

    def assign(self, *tasks, **fields):
        fields = {"store": self.address, "data": {"name": "digits"}, **fields}
        return Assignment(tasks=list(tasks) or [task()], **fields)

    def wait(self):
        return self.worker.wait(120)

    def run(self, *tasks, **arguments):
        self.start(*tasks, **arguments)
        return self.wait()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def updates(self):
        return self.updates_of(self.task.trial)

    def updates_of(self, trial):
        """Those that were acknowledged, without repeats."""
        reports = [report for report in list(self.accepted) if report.trial == trial]
        return list({u.sequence: u for report in reports for u in report.updates}.values())

    def outcome(self, trial):
        """What must not depend on how a trial was run."""
        updates = [update for update in self.updates_of(trial) if update.metrics]
        files = updates and load_checkpoint(self.store, updates[-1].checkpoint)
        return self.endings[trial].result, [(u.step, u.metrics) for u in updates], files

    @property
    def endings(self):
        return {report.trial: report.ending for report in self.accepted if report.ending}

    @property
    def ending(self):
        return self.accepted[-1].ending

    @property
    def undelivered(self):
        data = self.store.get(layout.undelivered_key(self.task.trial, self.task.attempt))
        return data and decode(Report, data)

    def _answer(self, path, body):
        if path == "/workers/w/claim":
            self.claims.append(claim := decode(Claim, body))
            return self.on_claim(claim)
        if path == "/workers/w/finding":
            self.task_result = decode(TaskResult, body)
            return CONTINUE
        assert path == "/workers/w/report"
        self.reports.append(report := decode(Report, body))
        answer = self.on_report(report)
        if isinstance(answer, ReportResponse):
            self.accepted.append(report)
        return answer

    def _handler(self):
        rig = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                trusted = self.headers["Authorization"] == f"Bearer {TOKEN}"
                answer = rig._answer(self.path, body) if trusted else 401
                if answer is SILENCE:
                    rig._closed.wait()
                    return
                status, data = (answer, b"") if isinstance(answer, int) else (200, encode(answer))
                self.send_response(status)
                self.send_header("Content-Length", str(len(data)))
                self.end_headers()
                self.wfile.write(data)

            def log_message(self, *_):
                pass

        return Handler
