"""The part of the reducer that concerns checkpoints."""

import math
from dataclasses import replace

from nasop.engine.state import events as e
from nasop.engine.state.state import State
from nasop.engine.state.work import Checkpoint, TrialState
from nasop.store import layout


def add(state: State, trial: TrialState, new: Checkpoint) -> None:
    """It replaces those of later steps, which an attempt has gone back on."""
    last = math.inf if new.step is None else new.step
    earlier = (kept for kept in trial.checkpoints if kept.folder != new.folder)
    trial.checkpoints = [*(kept for kept in earlier if (kept.step or 0) <= last), new]
    trial.clear_retries()
    if len(trial.checkpoints) > 2:
        mark_unswept(state, trial)
    offer_for_sweeping(state, trial)


def forget_steps(trial: TrialState, first: int) -> None:
    """A program reports this step again, so its uploads are no longer those of the later ones."""
    trial.checkpoints = [
        kept if kept.is_reported or (kept.step or 0) < first else replace(kept, step=None)
        for kept in trial.checkpoints
    ]


def forget(state: State, trial: TrialState, event: e.CheckpointsSwept) -> None:
    removed = {layout.full_name(trial.number, name) for name in event.removed}
    trial.checkpoints = [kept for kept in trial.checkpoints if kept.folder not in removed]
    if not trial.checkpoints:
        trial.was_swept |= bool(removed)
        state.finished_with_checkpoints.discard(trial.number)
    if event.revision == trial.checkpoint_revision:
        state.unswept.discard(trial.number)


def offer_for_sweeping(state: State, trial: TrialState) -> None:
    if trial.outcome and trial.checkpoints:
        state.finished_with_checkpoints.add(trial.number)
        mark_unswept(state, trial)


def mark_unswept(state: State, trial: TrialState) -> None:
    trial.checkpoint_revision += 1
    state.unswept.add(trial.number)
