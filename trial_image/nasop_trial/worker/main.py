"""From the environment to an assignment, and on to the next."""

import os
import platform
import secrets
import subprocess
import sys
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version

from nasop.protocol import (
    EXIT_INTERRUPTED,
    INSTANCE_VARIABLE,
    TOKEN_VARIABLE,
    URL_VARIABLE,
    Assignment,
    Claim,
)
from nasop.protocol.client import (
    EngineClient,
    NothingToDo,
    Refused,
    Unreachable,
)
from nasop.store import open_store
from nasop_trial.log import say
from nasop_trial.worker.auxiliary_tasks import AUXILIARY_TASKS, run_auxiliary_task
from nasop_trial.worker.background import Background, SerialExecutor
from nasop_trial.worker.isolation import IsolationChecks, tune_allocator
from nasop_trial.worker.process import LOCAL_RANK_VARIABLE, Process
from nasop_trial.worker.retries import with_retries
from nasop_trial.worker.supervise import EXIT_FAILED, Supervisor

# Seconds that a worker which has had work holds its GPUs without any.
IDLE_PATIENCE = 30.0


def work(process: Process) -> int:
    """The exit status."""
    try:
        client = EngineClient(os.environ[URL_VARIABLE], os.environ[TOKEN_VARIABLE].strip())
    except KeyError as name:
        say(f"{name} is not set. A worker is started by `nasop run` or by the operator.")
        return EXIT_FAILED
    except ValueError as error:
        say(f"{URL_VARIABLE}: {error}")
        return EXIT_FAILED
    try:
        return _serve(process, client)
    except NothingToDo:
        say("The engine has nothing for this worker to do.")
        return 0
    except Unreachable:
        return EXIT_INTERRUPTED
    except Refused as error:
        say(f"The engine refused a message: {error}")
        return EXIT_FAILED


def _serve(process: Process, client: EngineClient) -> int:
    tune_allocator()
    instance = os.environ.get(INSTANCE_VARIABLE) or secrets.token_hex(8)
    assignment = _claim(process, client, instance)
    address, executor, isolation = assignment.store, SerialExecutor(), IsolationChecks()
    root = open_store(address.url, endpoint=address.endpoint, region=address.region)
    supervisor = Supervisor(process, client, root, executor)
    _start_local_ranks(process, assignment)
    while assignment.kind not in AUXILIARY_TASKS:
        outcome = supervisor.carry_out(assignment)
        if not outcome.can_go_on:
            return outcome.status
        process.reset_age()
        if leak := Background(isolation.clean_up, executor).result():
            say(f"This worker makes way for a fresh one, as {leak}.")
            return 0
        assignment = _claim(process, client, instance, IDLE_PATIENCE)
    return run_auxiliary_task(process, client, root, executor, assignment)


def _claim(
    process: Process, client: EngineClient, instance: str, patience: float | None = None
) -> Assignment:
    """Raises Unreachable after SIGTERM too."""

    def claim() -> Assignment:
        age, follows = process.age, process.follows
        return client.claim(
            Claim(instance=instance, age=age, follows=follows, versions=_versions())
        )

    while (assignment := with_retries(process, claim, patience)).kind == "wait":
        if patience and process.age > patience:
            raise NothingToDo
    return assignment


@cache
def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in "nasop", "torch":
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


def _start_local_ranks(process: Process, assignment: Assignment) -> None:
    """The first process of a pod starts one for each of its further GPUs. They end with the pod."""
    for rank in [] if process.local_rank else range(1, assignment.ranks // assignment.pods):
        env = os.environ | {LOCAL_RANK_VARIABLE: str(rank)}
        process.children.append(subprocess.Popen([sys.executable, *sys.orig_argv[1:]], env=env))
