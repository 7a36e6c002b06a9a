"""The part of the reducer that keeps count of how trials fare on each node."""

from dataclasses import replace

from nasop.engine.state import events as e
from nasop.engine.state.state import NodeRecord, State, Worker
from nasop.engine.state.work import TrialState
from nasop.protocol import Cause

_MAY_BE_THE_NODES = (
    Cause.CRASHED,
    Cause.STALLED,
    Cause.TIMED_OUT,
    Cause.DIVERGED,
    Cause.GPU_OUT_OF_MEMORY,
)
MAX_NODES = 2000  # an autoscaler makes ever new ones
MAX_STREAK = 100


def note_start(state: State, worker: Worker, trial: TrialState) -> None:
    """An older Job has no affinity against an avoided node, so its next pod may get there."""
    if (avoided := state.avoided.get(trial.node)) and worker.launched <= avoided.at:
        next_trial = max(avoided.next_trial, trial.number + 1)
        state.avoided[trial.node], worker.outdated = replace(avoided, next_trial=next_trial), True


def note_rest(state: State, trial: TrialState) -> None:
    """It has ended or been paused."""
    if not trial.node or (trial.cause and trial.cause not in _MAY_BE_THE_NODES):
        return
    record = state.nodes[trial.node] = state.nodes.pop(trial.node, NodeRecord())
    record.trials += 1
    record.failed += trial.cause is not None
    if trial.cause is None:
        state.streaks.pop(trial.node, None)
    elif trial.retry_of is None or state.trials[trial.retry_of].node == trial.node:
        # One that has failed on two nodes says nothing of either.
        state.streaks[trial.node] = [*state.streaks.get(trial.node, []), trial.number][-MAX_STREAK:]
    if len(state.nodes) > MAX_NODES:
        del state.nodes[oldest := next(iter(state.nodes))]
        state.streaks.pop(oldest, None)


def avoid(state: State, event: e.NodeAvoided) -> None:
    earlier = state.avoided.get(event.node)
    state.avoided[event.node] = (
        replace(earlier, trials=earlier.trials + event.trials) if earlier else event
    )
    state.streaks.pop(event.node, None)
    state.nodes.pop(event.node, None)
    for worker in state.workers.values():  # one that has yet to start may be bound for it
        worker.outdated |= worker.node in (event.node, "") and not earlier


def readmit(state: State, node: str) -> None:
    del state.avoided[node]
    for worker in state.workers.values():  # it may be waiting for want of that node
        worker.outdated |= not worker.instances
