"""Claims trial after trial, until the engine has no more or the worker is told to end."""

import os
import time

from nasop.protocol import (
    EXIT_INTERRUPTED,
    INSTANCE_VARIABLE,
    TOKEN_VARIABLE,
    URL_VARIABLE,
    Assignment,
    Claim,
)
from nasop.protocol.client import EngineClient, NothingToDo, Refused, Unreachable
from nasop.sidecar.config import WorkerConfig
from nasop.sidecar.loop import in_thread
from nasop.sidecar.worker.attempt import EXIT_KILLED, Attempt, Worker
from nasop.sidecar.worker.slots import Launcher
from nasop.store import open_root

# Seconds that a worker holds its GPUs without work: before its first, and after that.
FIRST_PATIENCE, IDLE_PATIENCE = 300.0, 30.0
# What a launcher that serves several workers has to be told of each.
_OWN_VARIABLES = "CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "PYTHONUNBUFFERED"


def serve(config: WorkerConfig, launcher: Launcher) -> int:
    """The exit status."""
    at, names = config.store, _OWN_VARIABLES if config.socket else ()
    root = open_root(at)
    worker = Worker(
        config=config,
        client=EngineClient(os.environ[URL_VARIABLE], os.environ[TOKEN_VARIABLE]),
        launcher=launcher,
        root=root,
        run=root.child(at.run),
        pod=int(os.environ.get("JOB_COMPLETION_INDEX") or 0),  # set by an Indexed Job
        env={name: os.environ[name] for name in names if name in os.environ},
    )
    attempts: list[Attempt] = []
    in_thread(_stop_when_terminating, launcher, attempts)
    patience = FIRST_PATIENCE
    try:
        while True:
            assignment, patience = _claim(worker, patience), IDLE_PATIENCE
            _carry_out(worker, assignment, attempts)
            if not (assignment.reuse and all(attempt.can_go_on for attempt in attempts)):
                return max(attempt.status for attempt in attempts)
    except NothingToDo:
        return 0
    except (Unreachable, Refused) as error:
        if not launcher.terminating.is_set():
            launcher.log(f"Cannot reach the engine, giving up: {error}\n".encode(errors="replace"))
        return EXIT_INTERRUPTED
    except ConnectionError:  # the launcher has died, and its own status tells why
        return EXIT_KILLED


def _carry_out(worker: Worker, assignment: Assignment, attempts: list[Attempt]) -> None:
    tasks, each = assignment.tasks, assignment.ranks // assignment.pods
    slots = worker.launcher.slots(len(tasks) * each)
    worker.launcher.log(
        b"".join(b"\nTrial %d, attempt %d." % (t.trial, t.attempt) for t in tasks) + b"\n"
    )
    attempts[:] = [
        Attempt(worker, assignment, task, slots[index * each : (index + 1) * each])
        for index, task in enumerate(tasks)
    ]
    others = [in_thread(attempt.run) for attempt in attempts[1:]]
    attempts[0].run()
    for thread in others:
        thread.join()


def _claim(worker: Worker, patience: float) -> Assignment:
    began, terminating = time.monotonic(), worker.launcher.terminating
    while not terminating.is_set():
        age = time.monotonic() - began
        claim = Claim(instance=os.environ[INSTANCE_VARIABLE], age=age, follows=worker.pod > 0)
        try:
            if (assignment := worker.client.claim(claim)).kind != "wait":
                return assignment
        except NothingToDo:
            raise
        except Unreachable:
            if age > patience:
                raise
            terminating.wait(min(0.1 + age, 5.0))
        else:
            if age > patience:
                raise NothingToDo
    raise Unreachable("told to terminate")


def _stop_when_terminating(launcher: Launcher, attempts: list[Attempt]) -> None:
    launcher.terminating.wait()
    for attempt in list(attempts):
        attempt.stop()
