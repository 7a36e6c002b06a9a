"""Work that trains nothing: reading and profiling first, and testing and timing the best last."""

from nasop.engine.observe import Conclusion, ObservedState
from nasop.engine.state import State, best_result
from nasop.engine.state import events as e
from nasop.engine.status import to_be_timed
from nasop.engine.validation import RETRAIN


def due_task(
    state: State, observed: ObservedState, conclusion: Conclusion | None
) -> e.AuxiliaryTask | None:
    if observed.stopped_by:
        return None
    if conclusion is None:
        return state.preparation
    if conclusion.phase != "Succeeded" or state.running:
        return None
    best = best_result(state)
    winners = [*state.trials_in(RETRAIN), *([best.trial] if best else [])]
    for trial in winners if state.data and state.data.has_test else []:
        if trial.checkpoint and trial.test is None and trial.outcome != "Failed":
            return e.AuxiliaryTask(kind="evaluate", trial=trial.number, checkpoint=trial.checkpoint)
    untimed = tuple(trial.number for trial in to_be_timed(state) if not trial.timing)
    return (
        e.AuxiliaryTask(kind="time", finalists=untimed)
        if untimed and not state.timing_problem
        else None
    )
