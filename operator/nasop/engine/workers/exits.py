"""What it means for a trial or a task that its worker ended without a last report."""

import signal

from nasop.api.spec import Spec
from nasop.engine.observe import RunContext
from nasop.engine.runtime import Exited, OutputSummary, runtime_of
from nasop.engine.state import (
    MAX_KILLS,
    AuxiliaryState,
    TrialState,
    Work,
    fail,
    finish,
    own_resources,
    retry_later,
)
from nasop.engine.state import events as e
from nasop.protocol import EXIT_INTERRUPTED, Cause

_OUTSIDE_SIGNALS = (9, 15, 1, 2)  # KILL, TERM, HUP and INT, not all of which Windows has names for
_GPU_MEMORY_ERRORS = (
    "CUDA out of memory",
    "CUDA error: out of memory",
    "RESOURCE_EXHAUSTED",
    "CUBLAS_STATUS_ALLOC_FAILED",
    "cudaErrorMemoryAllocation",
)
_HOST_MEMORY_ERRORS = ("MemoryError", "std::bad_alloc", "allocate memory")
_MAY_LACK_STEPS = (
    "resumed from a save at its end. If its last reports were lost with a pod, its score is that "
    "of an earlier step. `nasop retry` trains it again."
)


def record_exit(
    context: RunContext, work: Work, exited: Exited | None, output: OutputSummary, tail: str
) -> None:
    state, now = context.state, context.now()
    if not state.is_done(work) and (event := explain(state.spec, work, exited, output, tail, now)):
        context.record(event)
        if isinstance(event, e.TrialEnded):
            _warn_of_output(context, event, output)


def _warn_of_output(context: RunContext, ended: e.TrialEnded, output: OutputSummary) -> None:
    """Of what shows only once a program has run to its end."""
    if ended.outcome == "Succeeded":
        for kind, message in output.warnings.items():
            context.warn(kind, f"Trial {ended.trial} {message}")
        if output.resumed_at_end and not _are_saves_matched(context.state.trials[ended.trial]):
            context.warn("lost steps", f"Trial {ended.trial} {_MAY_LACK_STEPS}")
    elif ended.cause == Cause.NO_OBJECTIVE and output.hint and not output.resumed_at_end:
        name = context.state.spec.objectives[0].metric
        context.warn("unread", f'Trial {ended.trial} never reported "{name}". {output.hint}')


def _are_saves_matched(trial: TrialState) -> bool:
    """Whether each that it may have resumed from is known to be of a reported step."""
    return bool(trial.checkpoints) and all(each.step is not None for each in trial.checkpoints)


def explain(
    spec: Spec,
    work: Work,
    exited: Exited | None,
    output: OutputSummary,
    tail: str,
    at: float,
) -> e.Event | None:
    """`exited` is None if the worker vanished. `tail` is the end of its log."""
    if exited is None:
        return retry_later(work, "disrupted", "The worker is gone.", at)
    if exited.how == "stopped":
        return None
    if exited.how == "disrupted":
        return retry_later(work, "disrupted", exited.message, at)
    if isinstance(work, AuxiliaryState) and exited.code == EXIT_INTERRUPTED:  # it has no report
        return retry_later(work, "disrupted", f"It was interrupted. {exited.message}", at)
    if exited.how == "unstarted":
        return retry_later(work, "blocked", exited.message, at)
    if exited.how == "out of memory":
        limit = own_resources(spec, work).memory
        beyond = f"trial.resources.memory, {limit}" if limit else "there was"
        return fail(
            spec, work, Cause.OUT_OF_MEMORY, f"Ran out of memory: used more than {beyond}.", at
        )

    how = f"{_describe(exited.code)} {exited.message}".strip()
    if exited.how == "killed" or _signal(exited.code) in _OUTSIDE_SIGNALS:
        if work.kills + 1 < MAX_KILLS:
            return retry_later(work, "killed", how, at)
        return fail(spec, work, Cause.CRASHED, f"{how} That is {MAX_KILLS} times in a row.", at)
    if isinstance(work, TrialState) and runtime_of(spec).has_completed(exited):
        return finish(spec, work, output, at)
    if any(text in tail for text in _GPU_MEMORY_ERRORS):
        return fail(spec, work, Cause.GPU_OUT_OF_MEMORY, how, at)
    if any(text in tail for text in _HOST_MEMORY_ERRORS):
        return fail(spec, work, Cause.OUT_OF_MEMORY, how, at)
    if spec.trial.image and spec.trial.restricted and "ermission denied" in tail + exited.message:
        how += " On a cluster it runs as user 10001, unless trial.restricted is false."
    return fail(spec, work, Cause.CRASHED, how, at)


def _signal(code: int | None) -> signal.Signals | None:
    return next((found for found in signal.Signals if code == 128 + found), None)


def _describe(code: int | None) -> str:
    if code is None:
        return ""
    return f"Ended by {found.name}." if (found := _signal(code)) else f"Exited with status {code}."
