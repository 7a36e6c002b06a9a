"""What a request of `nasop add` or `nasop retry` comes to."""

from dataclasses import replace

from nasop.engine.state import State
from nasop.engine.state import events as e
from nasop.engine.suggest.creation import copy_of
from nasop.engine.validation import CONFIRM, SUPERNET
from nasop.store import layout
from nasop.store.requests import Request


def take_request(state: State, request: Request | None, now: float) -> list[e.Event]:
    """None is one that could not be read. A retry that has been overtaken is left out."""
    if request is None:
        message = f"{layout.request_key(state.requests)} is no request, and is passed over."
        return [e.Requested(at=now), e.Warned(at=now, kind="request", message=message)]
    return [e.Requested(at=now, point=request.point), *retries(state, request.retry, now)]


def retries(state: State, trials: list[int], now: float) -> list[e.TrialCreated]:
    numbers = [n for n in dict.fromkeys(trials) if not why_no_retry(state, n)]
    return [
        replace(copy_of(state.trials[earlier], number, now), retry_of=earlier)
        for number, earlier in enumerate(numbers, len(state.trials))
    ]


def why_no_retry(state: State, number: int) -> str | None:
    """The rest of a sentence about the trial."""
    if not 0 <= number < len(state.trials):
        return f"does not exist: there are {len(state.trials)}, counted from 0"
    trial = state.trials[number]
    if not trial.outcome:
        return "has not ended"
    if trial.retried_by is not None:
        return f"was tried again already, as trial {trial.retried_by}"
    if number < state.first_valid_trial:
        return "ran before the spec was corrected, and the search has begun again"
    if trial.stage == SUPERNET and state.stage != SUPERNET:
        return "is the supernet, by whose weights the other trials are scored"
    if trial.stage == CONFIRM and not state.manifest.confirm:
        return "is a seed of spec.confirm, which is no longer set"
    return None
