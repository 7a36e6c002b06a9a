"""What it means for a trial that its worker ended without a last word."""

import signal

from nasop.api.spec import Spec
from nasop.engine.runtime import Exited
from nasop.engine.state import MAX_KILLS, TrialState, fail, finish, retry_later
from nasop.engine.state import events as e
from nasop.protocol import Cause

_OUTSIDE_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
_GPU_MEMORY_ERRORS = ("CUDA out of memory", "CUDA error: out of memory", "RESOURCE_EXHAUSTED")
_HOST_MEMORY_ERRORS = ("MemoryError", "std::bad_alloc", "allocate memory")


def explain(
    spec: Spec,
    trial: TrialState,
    exited: Exited | None,
    names_seen: list[str],
    tail: str,
    at: float,
) -> e.Event | None:
    """`exited` is None if the worker vanished. `tail` is the end of its log."""
    if exited is None:
        return retry_later(trial, "disrupted", "The worker is gone.", at)
    if exited.how == "stopped":
        return None
    if exited.how == "disrupted":
        return retry_later(trial, "disrupted", exited.message, at)
    if exited.how == "unstarted":
        return retry_later(trial, "blocked", exited.message, at)
    if exited.how == "out of memory":
        limit = spec.trial.resources.memory
        beyond = f" than trial.resources.memory, {limit}" if limit else " than there was"
        return fail(trial, Cause.OUT_OF_MEMORY, f"Killed for using more memory{beyond}.", at)

    how = f"{_describe(exited.code)} {exited.message}".strip()
    if exited.how == "killed" or _signal(exited.code) in _OUTSIDE_SIGNALS:
        if trial.kills + 1 < MAX_KILLS:
            return retry_later(trial, "killed", how, at)
        return fail(trial, Cause.CRASHED, f"{how} That is {MAX_KILLS} times in a row.", at)
    if exited.code == 0 and not spec.model:
        return finish(spec, trial, names_seen, at)
    if any(text in tail for text in _GPU_MEMORY_ERRORS):
        return fail(trial, Cause.GPU_OUT_OF_MEMORY, how, at)
    if any(text in tail for text in _HOST_MEMORY_ERRORS):
        return fail(trial, Cause.OUT_OF_MEMORY, how, at)
    if spec.trial.image and spec.trial.restricted and "ermission denied" in tail + exited.message:
        how += " On a cluster it runs as user 10001, unless trial.restricted is false."
    return fail(trial, Cause.CRASHED, how, at)


def _signal(code: int | None) -> signal.Signals | None:
    return next((found for found in signal.Signals if code == 128 + found), None)


def _describe(code: int | None) -> str:
    if code is None:
        return ""
    return f"Ended by {found.name}." if (found := _signal(code)) else f"Exited with status {code}."
