"""What GPU time went on. Time is useful until it turns out to have been something else."""

from nasop.engine.state.events import Outcome, StepReported
from nasop.engine.state.state import State, Use
from nasop.engine.state.work import Attempt, Span, TrialState

MAX_SPANS = 50
_USE_OF: dict[Outcome | None, Use] = {"Pruned": "pruned", "Failed": "lost"}


def begin_training(state: State, trial: TrialState, at: float) -> None:
    attempt = trial.attempt
    assert attempt
    attempt.began = at
    attempt.startup = attempt.saved = attempt.gpu_seconds(at)
    _add(state, "startup", attempt.startup)


def time_step(trial: TrialState, event: StepReported) -> None:
    attempt, timings = trial.attempt, trial.timings
    assert attempt
    if attempt.reported is None:
        which = "start" if timings.start is None else "resume"
        trial.timings = timings._replace(**{which: max(0.0, event.at - attempt.started)})
    elif (steps := event.step - attempt.reported[0]) > 0:
        seconds = (timings.step or 0) * trial.timed_steps + max(0.0, event.at - attempt.reported[1])
        trial.timed_steps += steps
        trial.timings = timings._replace(step=seconds / trial.timed_steps)
    attempt.reported = event.step, event.at


def settle_attempt(state: State, trial: TrialState, attempt: Attempt, at: float) -> None:
    total = attempt.gpu_seconds(at)
    work = max(0.0, total - attempt.startup)
    trial.work += work
    trial.unsaved = min(work, max(0.0, total - attempt.saved))
    if use := _USE_OF.get(trial.outcome):
        _add(state, use, work)
    ended = max(at, attempt.started)
    began = min(attempt.began or attempt.started, ended)
    trial.spans.append(Span(trial.worker, attempt.started, began, ended, total))
    del trial.spans[:-MAX_SPANS]


def lose_unsaved_work(state: State, trial: TrialState) -> None:
    _add(state, "lost", trial.unsaved)
    trial.work -= trial.unsaved


def settle_trial(state: State, trial: TrialState) -> None:
    if use := _USE_OF.get(trial.outcome):
        _add(state, use, trial.work)


def split(state: State, gpu_seconds: float) -> dict[Use, float]:
    """`gpu_seconds` is all that has been spent."""
    return {"useful": max(0.0, gpu_seconds - sum(state.gpu_use.values())), **state.gpu_use}


def _add(state: State, use: Use, seconds: float) -> None:
    state.gpu_use[use] += seconds
