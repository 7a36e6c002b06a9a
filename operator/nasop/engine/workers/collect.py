"""Records all that is left of a worker that is over, or of one that a queue holds back."""

import asyncio
import copy

from nasop.engine.decide import explain_exit, is_open
from nasop.engine.observe import Observer
from nasop.engine.runtime import Backend, Exited, Waiting, keeps_checkpoints, last_save
from nasop.engine.state import StateStore, TrialState, Worker, retry_later
from nasop.engine.state import events as e
from nasop.engine.util import last_lines, printable
from nasop.engine.workers.exits import explain
from nasop.engine.workers.service import WorkerService
from nasop.protocol import EXIT_INTERRUPTED
from nasop.store import Store, layout


class Collector:
    def __init__(
        self,
        state_store: StateStore,
        service: WorkerService,
        observer: Observer,
        backend: Backend,
        store: Store,
    ) -> None:
        self._state_store = state_store
        self._service = service
        self._observer = observer
        self._backend = backend
        self._store = store

    async def collect(self, number: int) -> None:
        """First gathers, which takes time, and then records in one go."""
        epoch, state = self._state_store.epoch, self._state_store.state
        if (worker := state.workers.get(number)) is None:
            return
        before, claims = copy.deepcopy(worker), len(worker.instances)
        # What a warm worker was yet to claim is none the worse for its end.
        trials = state.trials_of(worker) if worker.has_claimed or not claims else []
        for trial in trials:
            await self._service.take_undelivered(trial.number)
        # A worker that died before it could claim is about to be counted as an attempt.
        keys = [layout.log_key(trial.number, trial.attempts + (not claims)) for trial in trials]
        unlogged = {key: trial for trial, key in zip(trials, keys, strict=True) if trial.log != key}
        aux_task = worker.aux_task if worker.aux_task and is_open(state, worker.aux_task) else None
        output = await self._backend.log(number) if unlogged or aux_task else b""
        for key, trial in unlogged.items() if output else []:
            await asyncio.to_thread(self._store.put, key, _own_part(output, trial, worker))
        saved = await self._new_saves(number, trials)
        if self._state_store.epoch != epoch or worker != before:
            return  # overtaken: the next pass decides again

        view, tail = self._backend.observe().get(number), last_lines(output)
        exited = view if isinstance(view, Exited) else None
        self._state_store.record(*saved)
        if exited and exited.warning and trials:
            self._service.warning = printable(f"Trial {trials[0].number}: {exited.warning}")
        if aux_task and is_open(state, aux_task) and not self._observer.stopped_by:
            event = explain_exit(state, aux_task, exited, tail, self._observer.clock())
            self._state_store.record(*filter(None, [event]))
        has_not_claimed = exited and exited.instance not in worker.instances
        for trial, key in zip(trials, keys, strict=True):
            if trial.attempt:
                self._close_attempt(trial, exited, tail)
            elif exited and has_not_claimed and not trial.outcome:
                self._explain_unclaimed(trial, worker, exited, tail)
            if output and trial.log != key:
                shown = tail if trial.outcome == "Failed" else ""
                self._state_store.record(e.LogSaved(trial=trial.number, key=key, last_lines=shown))
        if isinstance(view, Waiting) and view.suspended and not all(t.outcome for t in trials):
            return  # it keeps its place in the queue
        self._state_store.record(e.WorkerEnded(worker=number))
        self._service.wake_claims()  # so that an idle worker hears at once that it may go
        await self._state_store.commit()
        self._observer.forget(worker.instances)

    async def _new_saves(self, worker: int, trials: list[TrialState]) -> list[e.FolderSaved]:
        view, spec = self._backend.observe().get(worker), self._state_store.state.spec
        if spec.model or not (trials and keeps_checkpoints(spec.trial)):
            return []
        [trial], exited = trials, view if isinstance(view, Exited) else None
        save = await asyncio.to_thread(last_save, self._store, trial.number, exited)
        return [e.FolderSaved(trial=trial.number, save=save)] if save and save != trial.save else []

    def _close_attempt(self, trial: TrialState, exited: Exited | None, tail: str) -> None:
        """For an attempt that had no last word."""
        attempt, observed = trial.attempt, self._observer.observed()
        assert attempt
        self._state_store.record(
            e.AttemptEnded(at=observed.end_of(trial, attempt), trial=trial.number)
        )
        if exited and exited.instance != attempt.instance:
            exited = None  # the news is of another process
        self._explain(trial, exited, observed.read.get(attempt.instance, []), tail)

    def _explain_unclaimed(
        self, trial: TrialState, worker: Worker, exited: Exited, tail: str
    ) -> None:
        """For a process that ended before it had claimed the trial, or never started."""
        if exited.how == "exited" and exited.code in (0, EXIT_INTERRUPTED):
            message = f"The worker could not get its assignment. {tail[-300:]}"
            self._state_store.record(retry_later(trial, "blocked", message, self._observer.clock()))
        elif exited.instance:  # it has held its GPUs, so it is charged as an attempt
            self._state_store.record(
                e.AttemptStarted(
                    at=max(exited.started, worker.launched),
                    trial=trial.number,
                    worker=worker.number,
                    instance=exited.instance,
                )
            )
            self._close_attempt(trial, exited, tail)
        else:
            self._explain(trial, exited, [], tail)

    def _explain(
        self, trial: TrialState, exited: Exited | None, names: list[str], tail: str
    ) -> None:
        spec, now = self._state_store.state.spec, self._observer.clock()
        if not trial.outcome and (event := explain(spec, trial, exited, names, tail, now)):
            self._state_store.record(event)


def _own_part(output: bytes, trial: TrialState, worker: Worker) -> bytes:
    """Less what a warm worker said of earlier trials."""
    start = output.rfind(b"Trial %d, attempt %d.\n" % (trial.number, trial.attempts))
    return output[max(0, start) :] if worker.reuse else output
