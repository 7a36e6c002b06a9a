"""Which checkpoints are still needed."""

from nasop.engine.state import State, TrialState, rank, result_of
from nasop.engine.validation import SEARCH
from nasop.store import layout

# The newest, and one to fall back on if that is damaged.
RESUME_POINTS = 2


def outranked(state: State) -> set[int]:
    """Finished trials whose checkpoints `checkpoints.keepTop` has no place for."""
    top = state.spec.checkpoints.keep_top
    if top is None or len(state.finished_with_checkpoints) <= top:
        return set()
    trials = [state.trials[number] for number in state.finished_with_checkpoints]
    trials.sort(key=lambda trial: rank(state, trial))
    return {trial.number for trial in trials[top:] if not _is_spared(state, trial)}


def _is_spared(state: State, trial: TrialState) -> bool:
    """A parent, a member of the front, or a repeat whose config may yet turn out the best."""
    if trial.stage != SEARCH:
        return True
    if any(trial.number in state.trials[child].parents for child in state.children):
        return True
    result = result_of(state, state.config_of(trial))
    if result is None or trial.outcome == "Failed":
        return False
    if not result.is_final:  # even a repeat that leads can still fail, and leave this one the best
        return True
    return result.trial is trial and result.config in (*state.finished_front, state.best_finished)


def may_have_strays(trial: TrialState) -> bool:
    """Whether an attempt was cut short, and so may have left an upload that it never reported."""
    ran_to_its_end = trial.outcome == "Succeeded" and not trial.message
    return trial.attempts > 1 or not (trial.attempt or ran_to_its_end)


def unneeded(state: State, trial: TrialState, stored: list[str]) -> list[str]:
    """Those of the trial's checkpoints, recorded or only `stored`, that nothing will read again."""
    recorded = {checkpoint.folder for checkpoint in trial.checkpoints}
    # Anything else may be on its way into the journal.
    unclosed = layout.checkpoint_folder(trial.number, trial.attempts + (trial.attempt is None), 0)
    known = recorded | {folder for folder in stored if folder < unclosed}
    return sorted(known - _needed(state, trial))


def _needed(state: State, trial: TrialState) -> set[str | None]:
    if trial.outcome and trial.number in outranked(state):
        return set()
    children = (state.trials[number] for number in state.children)
    needed = {trial.checkpoint, *(h.start.checkpoint if h.start else h.inherits for h in children)}
    for point in trial.checkpoints[-1 if trial.outcome else -RESUME_POINTS :]:
        needed.add(point.folder)
        # Going back to this point makes the step that scored the trial then its score again.
        earlier = [step for step in trial.records if step.number <= point.step]
        needed.update(step.checkpoint for step in earlier[-1:])
    return needed
