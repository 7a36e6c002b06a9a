"""Keeps the files that people and their tools read in step with the journal."""

import asyncio
import json
import platform
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version

from nasop.api.base import GROUP, KIND, VERSION
from nasop.engine.observe import RunContext
from nasop.engine.runtime import trial_tag
from nasop.engine.state import events as e
from nasop.engine.state import read_versions
from nasop.engine.status import log_line
from nasop.records.files import write_rows
from nasop.store import layout

MAX_WRITERS = 3  # at once; more would crowd out the journal, which workers wait for
MAX_VERSIONS = 20  # of one thing


class RecordWriter:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._name = context.address.run.split("/")[-2]
        self._turns = asyncio.Semaphore(MAX_WRITERS)

    async def write_trial(self, number: int) -> None:
        async with self._turns:
            if number in self._context.state.unwritten:
                await self._write_trial(number)

    async def _write_trial(self, number: int) -> None:
        epoch, trial = self._context.epoch, self._context.state.trials[number]
        rows, steps = list(trial.unwritten), trial.steps_recorded
        folder = self._context.store.child(
            layout.records_folder(trial_tag(number, trial.decisions, trial.value_format))
        )
        await self._context.commit()  # no file may tell of a step that a crash could undo
        await asyncio.to_thread(write_rows, folder, rows)
        if self._context.epoch == epoch:
            self._context.record(e.RecordsFiled(trial=number, steps=steps))

    async def write_run(self) -> None:
        epoch, state = self._context.epoch, self._context.state
        events, size, software = (
            list(state.unlogged),
            state.log_size,
            self._context.observer.software(),
        )
        lines = "".join(log_line(state, event) for event in events).encode()
        specs = [event.spec for event in events if isinstance(event, e.SpecApplied)]
        await (
            self._context.state_store.refresh()
        )  # another operator may have written more of the log
        if specs:
            await asyncio.to_thread(self._write_manifest, specs[-1])
        await asyncio.to_thread(self._add_versions, software)
        size = await asyncio.to_thread(self._extend_log, size, lines)
        if self._context.epoch == epoch:
            self._context.record(e.RunLogged(events=len(events), size=size))

    def _write_manifest(self, spec: object) -> None:
        head = {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND, "metadata": {"name": self._name}}
        self._context.store.put(layout.MANIFEST, _pretty(head | {"spec": spec}))

    def _add_versions(self, software: Iterable[tuple[str, str]]) -> None:
        known = read_versions(self._context.store)
        merged = dict(known)
        for name, value in *_own_versions(), *software:
            if value not in merged.get(name, []):
                merged[name] = [*merged.get(name, []), value][-MAX_VERSIONS:]
        if merged != known:
            self._context.store.put(layout.VERSIONS, _pretty(dict(sorted(merged.items()))))

    def _extend_log(self, size: int, lines: bytes) -> int:
        """What lies beyond `size` is from a try that was never recorded."""
        stored = self._context.store.get(layout.SEARCH_LOG) or b""
        log = stored[:size] + lines
        if not stored.startswith(log):  # or else another operator may have got further meanwhile
            self._context.store.put(layout.SEARCH_LOG, log)
        return len(log)


@cache
def _own_versions() -> list[tuple[str, str]]:
    packages = [(f"engine/{name}", version(name)) for name in ("nasop", "numpy", "optuna", "scipy")]
    return [("engine/python", platform.python_version()), *packages]


def _pretty(value: object) -> bytes:
    return json.dumps(value, indent=2).encode() + b"\n"
