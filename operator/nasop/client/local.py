"""Runs an experiment on this machine."""

import asyncio
import importlib.util
import os
import shutil
import socket
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from aiohttp import web
from yarl import URL

from nasop.api.errors import SpecError
from nasop.api.experiment import Experiment
from nasop.api.spec import Spec, Webhook
from nasop.api.status import Status, Waiting
from nasop.backends.local import (
    STILL_ENDING,
    LocalBackend,
)
from nasop.backends.local.machine import Machine
from nasop.client.local_lock import locked_folder
from nasop.client.signals import Signals
from nasop.engine.decide import DesiredState
from nasop.engine.reconcile import Run, WebhookError, make_app, read_url
from nasop.protocol import StoreAddress, worker_url
from nasop.results import FINAL_PHASES, StoredRun
from nasop.store import Store, StoreError, layout
from nasop.store.journal import Journal

NAMESPACE = "default"
WEBHOOK_VARIABLE = "NASOP_WEBHOOK_URL"
_RUN_ID = "local"
_SHOWING_SHARE = 0.005  # of the time, for building the status and showing it
_BAD_INPUT_REASONS = (
    "InvalidSpec",
    "DatasetChanged",
    "JournalDamaged",
    "WarmStartFailed",
    "LoadFailed",
    "InvalidData",
)

Show = Callable[[StoredRun, Status], None]
MakeBackend = Callable[[Machine, Callable[[int], str], Path, Store], LocalBackend]


@dataclass(frozen=True)
class Result:
    status: Status
    run: StoredRun | None  # None if it was refused before it began
    interrupted: bool  # by a signal
    is_stored: bool


def is_bad_input(status: Status) -> bool:
    """Whether the run has ended for something that is the user's to mend."""
    return status.reason in _BAD_INPUT_REASONS


def check_runnable(spec: Spec) -> None:
    """Raises SpecError for what works on a cluster but cannot here."""
    if spec.model:
        needed = ["torch", "safetensors", "numpy"]
        needed += ["sklearn"] if spec.data and spec.data.name == "digits" else []
        if missing := [name for name in needed if not importlib.util.find_spec(name)]:
            cause = f"the built-in trainer needs {', '.join(missing)}"
            raise SpecError("spec.model", f'{cause}; install nasop with its "trainer" extra')
        uses_onnx = spec.hardware and spec.hardware.target in ("onnxruntime", "command")
        if uses_onnx and not all(map(importlib.util.find_spec, ["onnx", "onnxruntime"])):
            raise SpecError("spec.hardware.target", 'needs nasop\'s "export" extra to be installed')
    elif spec.trial.function:
        return
    elif not spec.trial.command:
        raise SpecError("spec.trial.command", "is required here, as no image is run locally")
    elif "${" not in (program := spec.trial.command[0]):
        paths = [v["value"] for v in spec.trial.env if v["name"] == "PATH" and "value" in v]
        if not shutil.which(program, path=paths[-1] if paths else None):
            raise SpecError("spec.trial.command[0]", f'"{program}" is no program on this machine')


def differences(spec: Spec, machine: Machine) -> list[str]:
    """What the spec asks for that means something else here."""
    notes = []
    if spec.trial.resources.gpus > len(machine.gpus):
        asked, found = spec.trial.resources.gpu, len(machine.gpus) or "none"
        notes.append(
            f"trial.resources.gpu is {asked}, and this machine has {found}; running anyway."
        )
    unset = [v["name"] for v in spec.trial.env if "valueFrom" in v and v["name"] not in os.environ]
    if unset or spec.trial.env_from:
        names = ", ".join(unset) or "those of trial.envFrom"
        notes.append(f"Variables from Secrets or ConfigMaps are taken from this shell: {names}.")
    if spec.trial.requirements:
        notes.append("trial.requirements are not installed here; trials use this environment.")
    return notes


async def run_locally(
    experiment: Experiment,
    root: Store,
    machine: Machine,
    show: Show,
    endpoint: str | None = None,
    *,
    signals: Signals,
    make_backend: MakeBackend = LocalBackend,
    stop: asyncio.Future[str] | None = None,
) -> Result:
    """Runs until it is over or stopped. A second Ctrl-C gives up on stopping in order.

    `stop` stops it as Ctrl-C does, and gives the name for that.
    """
    spec = experiment.spec
    folder = layout.run_folder(NAMESPACE, experiment.metadata.name, spec.run)
    desired = DesiredState(
        spec=spec, owner=uuid.uuid4().hex, stopped_by=("spec.stop",) if spec.stop else ()
    )
    with (
        locked_folder(root.child(folder), endpoint) as home,
        socket.create_server(("127.0.0.1", 0)) as listener,
    ):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        backend = make_backend(machine, partial(worker_url, url, _RUN_ID), home, root.child(folder))
        address = StoreAddress(url=root.url, run=folder, endpoint=endpoint)
        run = Run(
            root,
            address,
            backend,
            desired,
            stop_file_interval=lambda: 0.5,
            find_webhook=_find_webhook,
        )
        server = web.AppRunner(make_app({_RUN_ID: run}.get), access_log=None, shutdown_timeout=1)
        await server.setup()
        await web.SockSite(server, listener).start()
        if stop:
            stop.add_done_callback(lambda by: run.want(replace(desired, stopped_by=(by.result(),))))
        backend.adopt()
        driver = asyncio.create_task(run.drive())
        try:
            return await _supervise(run, backend, desired, driver, show, signals)
        finally:
            driver.cancel()
            await asyncio.wait([driver])
            await backend.close()
            await server.cleanup()
            await run.state_store.close()


async def _find_webhook(_settings: Webhook) -> URL:
    if not (text := os.environ.get(WEBHOOK_VARIABLE)):
        raise WebhookError(f"{WEBHOOK_VARIABLE}, which stands in for its Secret here, is not set")
    return read_url(text, WEBHOOK_VARIABLE)


async def _supervise(
    run: Run,
    backend: LocalBackend,
    desired: DesiredState,
    driver: asyncio.Task[None],
    show: Show,
    signals: Signals,
) -> Result:
    journal = Journal(run.store)
    is_idle = asyncio.Event()  # so it may be over, which should not wait for the next look
    run.on_pass = lambda: None if backend.observe() else is_idle.set()
    while not driver.done():
        began = time.monotonic()
        if signals.first:
            run.want(replace(desired, stopped_by=(*desired.stopped_by, signals.first)))
        if status := run.status():
            state_store = run.state_store
            if status.reason == "StoreUnavailable" and not state_store.has_written:
                raise StoreError(status.message)  # it never worked, so someone is still watching
            found = StoredRun(run.root, journal, state_store.state) if state_store.exists else None
            is_stored = state_store.is_committed
            outranked = backend.programs.outranked(found.state) if found and is_stored else []
            for trial in outranked:
                await asyncio.to_thread(backend.programs.remove, trial)
            if status.phase in FINAL_PHASES or signals.is_impatient:
                return Result(status, found, bool(signals.first), is_stored)
            if backend.waits_for_adopted and not status.waiting:
                wait = Waiting(reason="Queued", message=STILL_ENDING, trials=status.trials.running)
                status = status.model_copy(update={"waiting": [wait]})
            if found:
                show(found, status)
        is_idle.clear()
        with suppress(TimeoutError):
            rest = min(max(0.1, (time.monotonic() - began) / _SHOWING_SHARE), 0.5)
            await asyncio.wait_for(is_idle.wait(), rest)
    raise driver.exception() or RuntimeError("the run's loop ended")
