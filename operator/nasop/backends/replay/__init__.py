"""Runs the real engine against recorded results, on a simulated clock."""

import asyncio
from dataclasses import dataclass

from nasop.api.spec import Spec
from nasop.api.status import Status
from nasop.backends.replay.backend import ReplayBackend, Script, Step
from nasop.backends.replay.clock import VirtualLoop
from nasop.engine.decide import DesiredState
from nasop.engine.reconcile import Run
from nasop.engine.state import State
from nasop.protocol import StoreAddress
from nasop.store import layout
from nasop.store.memory import MemoryStore

__all__ = ["Replay", "Script", "Step", "replay"]

_RARELY = 1e7  # seconds: nobody writes a stop file here


@dataclass(frozen=True)
class Replay:
    status: Status
    state: State
    played: list[tuple[float, int, Step]]  # every step, with its time and its trial


def replay(spec: Spec, script: Script, startup: float = 0.0) -> Replay:
    """`spec` has no model, and a budget. `startup` is what each Job costs, in seconds."""
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(_replay(spec, script, startup))


async def _replay(spec: Spec, script: Script, startup: float) -> Replay:
    root, backend = MemoryStore(), ReplayBackend(script, startup)
    address = StoreAddress(url=root.url, run=layout.run_folder("default", "replay", spec.run))
    desired, clock = DesiredState(spec=spec, owner="replay"), asyncio.get_running_loop().time
    run = Run(root, address, backend, desired, clock=clock, stop_file_interval=lambda: _RARELY)
    passed = asyncio.Event()
    run.on_pass = passed.set
    async with asyncio.TaskGroup() as group:
        driver = group.create_task(run.drive())
        while True:
            await passed.wait()
            passed.clear()
            status = None if backend.observe() else run.status()
            if status and (status.phase in ("Succeeded", "Failed") or "Error" in status.reason):
                driver.cancel()
                return Replay(status, run.state_store.state, backend.played)
