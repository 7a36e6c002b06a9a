"""Which checkpoints are still needed."""

import math
from dataclasses import dataclass

from nasop.api.goals import LATENCY
from nasop.engine.state import State, TrialState, rank, result_of
from nasop.engine.validation import CONFIRM, SEARCH
from nasop.store.checkpoints import position_of

# The newest, and one to fall back on if that is damaged.
RESUME_POINTS = 2


def outranked(state: State, top: int | None = None) -> set[int]:
    """Finished trials whose checkpoints `top`, or else `checkpoints.keepTop`, has no place for."""
    top = top or state.spec.checkpoints.keep_top
    if top is None or len(state.finished_with_checkpoints) <= top:
        return set()
    if state.spec.hardware and any(bound.metric == LATENCY for bound in state.spec.constraints):
        top = max(top, state.spec.hardware.finalists)  # the best may turn out too slow
    top += sum(not state.counts(state.trials[n]) for n in state.unfinished)  # may void a result
    trials = [state.trials[number] for number in state.finished_with_checkpoints]
    trials.sort(key=lambda trial: rank(state, trial))
    return {
        trial.number for trial in trials[top:] if not (trial.attempt or _is_spared(state, trial))
    }


def _is_spared(state: State, trial: TrialState) -> bool:
    """A parent, a leader, or a repeat whose config may yet turn out the best."""
    if trial.stage not in (SEARCH, CONFIRM):
        return True
    if any(trial.number in state.trials[child].parents for child in state.children):
        return True
    result = result_of(state, trial.config_number)
    if result is None or trial.outcome == "Failed":
        return False
    if not result.is_final:  # even a repeat that leads can still fail, and leave this one the best
        return True
    is_leader = result.config in (*state.finished_front, state.best_finished)
    return result.trial is trial and (is_leader or trial.stage == CONFIRM)


@dataclass(frozen=True)
class Retention:
    """Of one trial. It stays right however the trial goes on, so the store may take its time."""

    needed: set[str]
    dropped: list[str]  # that the state has, and nothing will read again
    settled: tuple[float, float]  # one after this position may be on its way into the journal
    has_strays: bool  # the store may hold more than the state has
    spares_saves: bool

    def keeps(self, checkpoint: str) -> bool:
        if self.spares_saves and "/saves/" in checkpoint:
            return True
        return checkpoint in self.needed or position_of(checkpoint) > self.settled


def retention_of(state: State, trial: TrialState) -> Retention:
    recorded, needed = [kept.folder for kept in trial.checkpoints], _needed(state, trial)
    settled: tuple[float, float] = max(map(position_of, recorded), default=(-1, -1))
    if is_reporting := state.runtime.speaks_protocol:
        settled = max(settled, (trial.attempts + (trial.attempt is None), 0))
    elif trial.outcome and trial.worker is None:
        settled = math.inf, 0
    ran_to_its_end = trial.outcome == "Succeeded" and not trial.message
    is_tidy = trial.attempt or ran_to_its_end or trial.is_tidy
    return Retention(
        needed=needed,
        dropped=sorted(set(recorded) - needed),
        settled=settled,
        has_strays=not is_reporting or trial.attempts > 1 or not is_tidy,
        # A sidecar from before an upgrade writes there, and counts on finding its files again.
        spares_saves=trial.worker is not None,
    )


def _needed(state: State, trial: TrialState) -> set[str]:
    if trial.outcome and trial.number in outranked(state):
        return set()
    children = (state.trials[number] for number in state.children)
    needed = {trial.checkpoint, *(c.start.checkpoint if c.start else c.inherits for c in children)}
    for point in trial.checkpoints[-1 if trial.outcome else -RESUME_POINTS :]:
        needed.add(point.folder)
        # Going back to this point makes the step that scored the trial then its score again.
        earlier = [step for step in trial.records if step.number <= (point.step or 0)]
        needed.update(map(trial.checkpoint_of, earlier[-1:]))
    if trial.attempt and not trial.outcome:  # an upload can be found before its step is read
        needed.update(c.folder for c in trial.checkpoints if (c.step or 0) > trial.attempt.step)
    return set(filter(None, needed))
