"""Removes the checkpoints that are no longer needed."""

import asyncio

from nasop.engine.decide import Retention, retention_of
from nasop.engine.observe import RunContext
from nasop.engine.state import events as e
from nasop.store import StoreError
from nasop.store.checkpoints import list_checkpoints, prune_checkpoints

DELETE_TRIES = 4
DELETE_SPACING = 2.0


async def sweep(context: RunContext, number: int) -> None:
    epoch, trial = context.epoch, context.state.trials[number]
    revision, retention = trial.checkpoint_revision, retention_of(context.state, trial)
    await context.commit()  # or a crash could bring back a state that needs them
    if retention.dropped or retention.has_strays:
        await _prune(context, number, retention)
    if context.epoch == epoch:
        removed = retention.dropped
        context.record(e.CheckpointsSwept(trial=number, revision=revision, removed=removed))


async def _prune(context: RunContext, trial: int, retention: Retention) -> None:
    """A bucket may forbid deleting. That costs storage, and must not hold up the search."""
    for tries_left in reversed(range(1 if "sweep" in context.warnings else DELETE_TRIES)):
        try:
            if await asyncio.to_thread(prune_checkpoints, context.store, trial, retention.keeps):
                context.warnings.pop("sweep", None)
            return
        except StoreError as error:
            # This raises if the store is merely down, and then the sweep is made again.
            await asyncio.to_thread(list_checkpoints, context.store, trial)
            if tries_left:
                await asyncio.sleep(DELETE_SPACING)
            else:
                context.warnings["sweep"] = f"Old checkpoints could not be removed: {error}"
