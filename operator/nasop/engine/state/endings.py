"""The events that end a trial or an auxiliary task, have it tried again, or halt a run."""

from contextlib import suppress

from nasop.api.errors import SpecError
from nasop.api.resources import Resources
from nasop.api.spec import Spec
from nasop.engine.runtime import (
    OutputSummary,
    as_quantity,
    more_memory,
    resources_of,
    runtime_of,
    without_citations,
)
from nasop.engine.state import events as e
from nasop.engine.state.work import AuxiliaryState, TrialState, Work
from nasop.engine.util import printable
from nasop.network import ModuleInfo
from nasop.protocol import Cause, Ending

MAX_MESSAGE = 1000
# One SIGKILL is bad luck. This many with no work done in between is the trial's own doing.
MAX_KILLS = 3
# An auxiliary task has no steps by which to tell that it gets anywhere.
MAX_TRIES = 5
_RESUMED_AT_END = (
    "It resumed from a save at its end. If its reports were lost with a pod, `nasop retry` helps."
)


def read_ending(spec: Spec, trial: TrialState, ending: Ending, at: float) -> e.Event:
    if ending.result == "completed":
        return finish(spec, trial, OutputSummary(), at)
    if ending.doubtful and trial.kills + 1 < MAX_KILLS:
        return retry_later(trial, "killed", ending.message, at)
    if ending.result == "failed":
        return fail(spec, trial, ending.cause or Cause.CRASHED, ending.message, at)
    if ending.message:
        return retry_later(trial, "blocked", ending.message, at)
    return retry_later(trial, "disrupted", "The worker was told to stop.", at)


def finish(spec: Spec, trial: TrialState, output: OutputSummary, at: float) -> e.Event:
    """For a trial that has run to its end."""
    if trial.no_number:
        return fail(spec, trial, Cause.DIVERGED, f"{trial.no_number} No number followed.", at)
    if trial.scored:
        return e.TrialEnded(at=at, trial=trial.number, outcome="Succeeded")
    # Only a program knows where its training ends.
    if trial.inherits and not output.has_explicit_metrics:
        message = "Its parent's checkpoint left it nothing to train."
        return e.TrialEnded(at=at, trial=trial.number, outcome="Pruned", message=message)
    seen = f"It reported {', '.join(output.names)}." if output.names else "It reported no metric."
    # The hint goes first, as a long list of names is cut short.
    parts = f'Ended without reporting "{spec.objectives[0].metric}".', output.hint, seen
    message = " ".join(filter(None, [_RESUMED_AT_END * output.resumed_at_end, *parts]))
    return fail(spec, trial, Cause.NO_OBJECTIVE, message, at)


def fail(spec: Spec, work: Work, cause: Cause, message: str, at: float) -> e.Event:
    """In a pack, where a neighbour may be to blame, a trial gets another try by itself."""
    if work.is_packed and cause in runtime_of(spec).contagious:
        message = f"It runs again alone, as its pack failed: {message}"
        return retry_later(work, "killed", message, at)
    if isinstance(work, AuxiliaryState):
        problem = f"Its worker ended without a result. {message}"
        return _without_inspection(spec, work, problem) or give_up(work, problem, at)
    assert isinstance(work, TrialState)
    if cause == Cause.OUT_OF_MEMORY and (memory := more_memory(own_resources(spec, work))):
        message = printable(f"It runs again with {as_quantity(memory)}. {message}")[:MAX_MESSAGE]
        return e.TrialSetBack(
            at=at, trial=work.number, kind="out of memory", message=message, memory=memory
        )
    message = printable(message)[:MAX_MESSAGE]
    return e.TrialEnded(at=at, trial=work.number, outcome="Failed", cause=cause, message=message)


def own_resources(spec: Spec, work: Work) -> Resources:
    """If a trial's parameters give no valid resources, it never ran, and the spec's stand in."""
    with suppress(SpecError):
        if isinstance(work, TrialState):
            return resources_of(spec.trial, work.parameters, work.memory)
    return without_citations(spec.trial.resources)


def retry_later(work: Work, kind: e.RetryKind, message: str, at: float) -> e.Event:
    if isinstance(work, AuxiliaryState) and work.retries + 1 >= MAX_TRIES:
        return give_up(work, f"It lost its worker {MAX_TRIES} times. {message}", at)
    message = printable(message)[:MAX_MESSAGE]
    return e.TrialSetBack(at=at, trial=work.number, kind=kind, message=message)


def give_up(work: AuxiliaryState, problem: str, at: float) -> e.Event:
    task, problem = work.task, printable(problem)[:MAX_MESSAGE]
    assert task
    if task.kind == "time":
        return e.FinalistsTimed(problem=problem)
    if task.trial is None:
        reason = "ProfileFailed" if task.kind == "profile" else "InvalidData"
        return e.Halted(at=at, reason=reason, message=problem)
    return e.TrialTested(trial=task.trial, checkpoint=task.checkpoint, problem=problem)


def _without_inspection(spec: Spec, work: AuxiliaryState, problem: str) -> e.Event | None:
    """A factory may crash for some arguments only, which is no reason to end a search of them."""
    module = ModuleInfo(problem=printable(problem)[:MAX_MESSAGE])
    if work.task and work.task.kind == "inspect" and (data := runtime_of(spec).known_data()):
        with suppress(SpecError):
            runtime_of(spec).check_module(module)
            return e.DataInspected(info=data, module=module)
    return None


def halt_for(reason: str, error: Exception, at: float) -> e.Halted:
    message = str(error) if isinstance(error, SpecError) else f"{type(error).__name__}: {error}"
    return e.Halted(at=at, reason=reason, message=printable(message)[:MAX_MESSAGE])
