"""One trial of an experiment, run by the engine in a store that is thrown away."""

import asyncio
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from nasop.api.errors import SpecError
from nasop.api.experiment import Experiment
from nasop.api.one_shot import one_shot_settings
from nasop.api.spec import Scheduler, Search, Spec
from nasop.api.status import Status
from nasop.backends.local import LocalBackend, ProgramFolders
from nasop.backends.local.machine import Machine
from nasop.client.local import Result, run_locally
from nasop.client.resumption import Resumption, judge_resumption
from nasop.client.signals import Signals
from nasop.client.tracing import Command, Listener, TracingBackend
from nasop.engine.runtime import runtime_of
from nasop.engine.state import TrialState
from nasop.protocol import Update
from nasop.records import Row
from nasop.results import StoredRun
from nasop.store import FolderStore, Store
from nasop.store.manifests import read_manifest

# Where a trial of unknown length is stopped: two steps tell going on from beginning again. One
# that has saved nothing by then gets one more, and may still save when it is stopped.
STOP_IF_SAVED, STOP_ANYWAY = 2, 3


class Audience(Listener, Protocol):
    def stopped(self, step: int) -> None: ...


@dataclass(frozen=True, kw_only=True)
class Outcome:
    status: Status
    interrupted: bool
    trial: TrialState | None
    steps: list[Row]
    files: dict[str, str]  # of its checkpoint: each path with its size, or a link's target
    warnings: list[str]
    resumption: Resumption | None

    @property
    def has_failed(self) -> bool:
        return self.status.phase == "Failed" or bool(self.trial and self.trial.outcome == "Failed")


def one_trial(spec: Spec, seed: int | None) -> Spec:
    """Less all that needs other trials or other runs. Raises SpecError."""
    one_shot = one_shot_settings(spec.search)
    if one_shot and one_shot.frozen:
        raise SpecError("spec.search.settings.frozen", "needs spec.load, which a try leaves out")
    seed = spec.search.seed if seed is None else seed
    search = Search(algorithm="random", seed=seed, initial=spec.search.initial)
    changes = {
        "search": spec.search.model_copy(update={"seed": seed, "warm_start": []})
        if one_shot
        else search,
        "scheduler": Scheduler().model_copy(update={"max_steps": spec.scheduler.max_steps}),
        "budget": spec.budget.model_copy(update={"trials": 1}),
        "data": spec.data and spec.data.model_copy(update={"folds": None}),
        "load": None,
        "confirm": None,
        "retrain": None,
        "webhook": None,
        "stop": False,
    }
    return spec.model_copy(update=changes)


class Tryout:
    """It listens to its backend, and passes that on to the audience."""

    def __init__(self, experiment: Experiment, machine: Machine, audience: Audience) -> None:
        """The experiment's spec comes from `one_trial`."""
        self._experiment, self._machine, self._audience = experiment, machine, audience
        self._signals = Signals()
        self._found: StoredRun | None = None
        self._warnings: dict[str, None] = {}
        self._stop: asyncio.Future[str] | None = None
        self._stop_after: int | None = None
        self._steps_read = 0
        self._programs: ProgramFolders | None = None

    async def run(self, resume: bool = False, stop_after: int | None = None) -> Outcome:
        with (
            self._signals,
            tempfile.TemporaryDirectory(prefix="nasop-try-", ignore_cleanup_errors=True) as folder,
        ):
            self._stop = asyncio.get_running_loop().create_future() if resume else None
            self._stop_after = stop_after
            result, resumption = await self._drive(FolderStore(folder)), None
            if resume and not result.interrupted:
                result, resumption = await self._resume(FolderStore(folder), result)
            trial = self._trial
            return Outcome(
                status=result.status,
                interrupted=result.interrupted,
                trial=trial,
                steps=self._steps(),
                files=_files(result.run.store, trial.kept)
                if result.run and trial and trial.kept
                else {},
                warnings=list(self._warnings),
                resumption=resumption,
            )

    @property
    def _trial(self) -> TrialState | None:
        return next(iter(self._found.state.trials), None) if self._found else None

    async def _resume(self, root: Store, result: Result) -> tuple[Result, Resumption]:
        stopped, before, spec = self._trial, self._steps(), self._experiment.spec
        if not (stopped and before) or stopped.outcome:
            return result, Resumption(None, "it ended before it could be stopped.")
        self._audience.stopped(before[-1].step)
        assert self._programs
        self._programs.remove(stopped.number)  # as on another node
        self._stop = None
        result = await self._drive(root)
        after = [row for row in self._steps() if row.attempt > stopped.attempts]
        return result, judge_resumption(spec, before, after, bool(stopped.checkpoints))

    async def _drive(self, root: Store) -> Result:
        result = await run_locally(
            self._experiment,
            root,
            self._machine,
            self._show,
            signals=self._signals,
            make_backend=self._backend,
            stop=self._stop,
        )
        if result.run:
            self._show(result.run, result.status)
        return result

    def _backend(
        self, machine: Machine, worker_url: Callable[[int], str], home: Path, run: Store
    ) -> LocalBackend:
        backend = TracingBackend(self._experiment.spec, self, machine, worker_url, home, run)
        self._programs = backend.programs
        return backend

    def started(self, command: Command) -> None:
        self._steps_read = 0
        self._audience.started(command)

    def printed(self, line: bytes) -> None:
        self._audience.printed(line)
        self._stop_if_midway()

    def read(self, line: bytes, update: Update | None, names: list[str]) -> None:
        self._audience.read(line, update, names)
        self._steps_read += bool(update and not update.amends)
        self._stop_if_midway()

    def _show(self, found: StoredRun, status: Status) -> None:
        self._found = found
        self._warnings |= dict.fromkeys(status.warnings)
        self._stop_if_midway()

    def _stop_if_midway(self) -> None:
        """What has been read is ahead of the state, and a short trial leaves little time."""
        trial, stop, spec = self._trial, self._stop, self._experiment.spec
        if not (trial and stop and self._programs) or stop.done():
            return
        steps = max(self._steps_read, trial.steps_recorded)
        if self._stop_after:
            is_due = steps >= self._stop_after
        elif last := runtime_of(spec).last_step(trial.config) or spec.scheduler.max_steps:
            counted = 0 if spec.trial.step_metric else steps
            is_due = max(counted, trial.furthest_step) >= last / 2 and steps >= min(2, last - 1)
        else:
            has_saved = any(self._programs.path(trial.number).glob("*"))
            is_due = steps >= (STOP_IF_SAVED if has_saved else STOP_ANYWAY)
        if is_due and steps:
            stop.set_result("nasop try")

    def _steps(self) -> list[Row]:
        if not (self._found and (trial := self._trial)):
            return []
        return self._found.rows(trial)


def _files(store: Store, checkpoint: str) -> dict[str, str]:
    manifest = read_manifest(store, checkpoint)
    keys = manifest.file_keys(checkpoint)
    sizes = {path: f"{Path(store.url, key).stat().st_size:,} bytes" for path, key in keys.items()}
    return sizes | {path: f"a link to {e.link}" for path, e in manifest.entries.items() if e.link}
