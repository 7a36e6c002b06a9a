"""Asks a run, whether it is going on or has ended, for more trials."""

from collections.abc import Sequence
from contextlib import suppress
from random import Random
from typing import Any

from nasop.api.documents import read_documents
from nasop.api.errors import SpecError
from nasop.api.units import counted
from nasop.client.flags import Outcome
from nasop.client.source import Source
from nasop.engine.state import State, TrialState
from nasop.engine.suggest import why_no_retry
from nasop.results import FINAL_PHASES, StoredRun
from nasop.search.initial import check_point
from nasop.space import Space
from nasop.store.requests import Request, add_request

_BUDGETS = {"DurationSpent": "duration", "GPUHoursSpent": "gpuHours", "TooManyFailures": "failures"}


def add_point(source: Source, name: str, run: str | None, values: Sequence[str]) -> Outcome:
    """Each value is `NAME=VALUE`. Raises SpecError or NotFound."""
    found = source.find(name, run)
    point = _read_point(values, space := Space(found.state.manifest))
    check_point(point, space, Random(0))
    if trial := _duplicate(found.state, space, point):
        cure = f"`nasop retry {name} {trial.number}` runs it again"
        raise SpecError("", f"that is the config of trial {trial.number}; {cure}")
    return _ask(
        source, found, Request(point=point), f"Asked {name} to try {' '.join(values)} next."
    )


def retry_trials(
    source: Source, name: str, run: str | None, numbers: Sequence[int] | None
) -> Outcome:
    """Without numbers, the failed trials. Raises SpecError or NotFound."""
    found = source.find(name, run)
    for number in numbers or []:
        if why := why_no_retry(found.state, number):
            raise SpecError("", f"trial {number} {why}")
    if not (chosen := list(dict.fromkeys(numbers or found.failed_trials()))):
        return Outcome([f"{name} has no failed trial to try again."])
    shown = ", ".join(map(str, chosen[:20])) + (", ..." if len(chosen) > 20 else "")
    message = f"Asked {name} to run {counted(len(chosen), 'trial')} again: {shown}."
    return _ask(source, found, Request(retry=chosen), message)


def _read_point(values: Sequence[str], space: Space) -> dict[str, Any]:
    point = {}
    for name, has_value, text in (value.partition("=") for value in values):
        if not (name and has_value and text.strip()):
            raise SpecError("", f'"{name}{has_value}{text}" is not NAME=VALUE, such as lr=3e-4')
        if name in point:
            raise SpecError(name, "is given twice")
        point[name] = _read_value(name, text, space)
    return point


def _read_value(name: str, text: str, space: Space) -> Any:
    """As a manifest would have it, unless only the very text is one of the choices."""
    with suppress(SpecError):
        found = space.replay({name: text}, Random(0))
        if (found.decisions | found.parameters).get(name) == text:
            return text
    try:
        [document] = read_documents(f"value: {text}".encode(errors="replace"))
    except (SpecError, ValueError):
        return text
    return document["value"]


def _duplicate(state: State, space: Space, point: dict[str, Any]) -> TrialState | None:
    try:
        key = space.replay(point).key
    except SpecError:  # it leaves some decisions to be drawn
        return None
    firsts = (state.repeats[config][0] for config in state.searched)
    return next((state.trials[n] for n in firsts if state.trials.summary(n).key == key), None)


def _ask(source: Source, found: StoredRun, request: Request, message: str) -> Outcome:
    status = found.status()
    count = add_request(found.store, request, found.state.requests)
    is_taken_up = source.announce(found, count)
    messages = [message]
    if (budget := _BUDGETS.get(status.reason)) and not (request.retry and budget == "failures"):
        messages.append(f"It waits until budget.{budget} is raised.")
    elif status.phase == "Stopped" and is_taken_up:
        messages.append("It waits until the search is resumed.")
    elif not is_taken_up and (status.phase in FINAL_PHASES or status.reason == "Unattended"):
        messages.append("The search is not running. Run it again, and it takes this up.")
    return Outcome(messages)
