"""Records the checkpoints that a program's sidecar has uploaded. It has no token to report them."""

import asyncio
from dataclasses import replace

from nasop.engine.observe import RunContext
from nasop.engine.runtime import Exited, Timeline
from nasop.engine.state import State, TrialState
from nasop.engine.state import events as e
from nasop.store import Store
from nasop.store.checkpoints import Position, newest_manifests, position_of
from nasop.store.manifests import Manifest, is_save, manifest_key


async def record_uploads(context: RunContext, number: int, exited: Exited | None = None) -> None:
    runtime, epoch, trial = context.state.runtime, context.epoch, context.state.trials[number]
    if runtime.speaks_protocol or not runtime.keeps_checkpoints:
        return
    has_completed = bool(exited and exited.how == "exited" and runtime.has_completed(exited))
    writer, sequence = _newest(trial)
    after = writer, sequence - has_completed  # the newest again: its step may now be known
    found = await asyncio.to_thread(find_uploads, context.store, number, after, exited)
    timeline = context.observer.timelines.get(number) or Timeline()
    for checkpoint, manifest in found if context.epoch == epoch else []:
        position = position_of(checkpoint)
        # A pod that was given up may save on, at times that say nothing of its successor's steps.
        own = Timeline() if _is_of_earlier_attempt(context.state, trial, position) else timeline
        step = runtime.step_of(manifest, own, has_completed and checkpoint == found[-1][0])
        # A sidecar from before an upgrade removes its own, so no step may count on one.
        step = None if is_save(checkpoint) else step
        is_clearer = position == _newest(trial) and step is not None
        if position > _newest(trial) or (is_clearer and trial.checkpoints[-1].step is None):
            context.record(e.CheckpointUploaded(trial=number, checkpoint=checkpoint, step=step))


def find_uploads(
    run: Store, trial: int, after: Position, exited: Exited | None
) -> list[tuple[str, Manifest]]:
    """Those that can be restored, oldest first. Raises StoreError."""
    found = dict(newest_manifests(run, trial, after))
    # Not any status below 128: a launcher such as torchrun has its own when its workers are killed.
    if found and exited and exited.instance and exited.code == 0:
        checkpoint, last = next(iter(found.items()))
        if last.doubtful and last.entries:
            found[checkpoint] = replace(last, doubtful=False)
            run.put(manifest_key(checkpoint), found[checkpoint].to_bytes())
    return [each for each in reversed(found.items()) if not each[1].doubtful]


def _is_of_earlier_attempt(state: State, trial: TrialState, position: Position) -> bool:
    """Only under a launcher does each attempt write under a number of its own."""
    worker = None if trial.worker is None else state.workers[trial.worker]
    return bool(worker and worker.has_launcher) and position[0] < trial.writer


def _newest(trial: TrialState) -> Position:
    return position_of(trial.checkpoints[-1].folder if trial.checkpoints else "")
