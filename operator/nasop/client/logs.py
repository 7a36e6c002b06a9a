"""The log of a trial, from the store or from its pod."""

import re
import time
from collections.abc import Iterator

from nasop.api.units import counted
from nasop.client.source import Source
from nasop.engine.state import NotFound
from nasop.records.lines import MAX_LINE_BYTES
from nasop.results import FINAL_PHASES, StoredRun
from nasop.store import layout

POLL_SECONDS = 1.0
_ANNOUNCEMENT = re.compile(rb"Trial (\d{1,18}), attempt (\d{1,18})\.")


def trial_log(
    source: Source, run: StoredRun, number: int, attempt: int | None, follow: bool
) -> Iterator[bytes]:
    """From the store, or while the attempt runs, from its pod. Raises NotFound."""
    trial = run.trial(number)
    while follow and not (trial.attempts or trial.outcome):
        _wait(run)
    attempt = attempt or trial.attempts
    if attempt > trial.attempts:
        raise NotFound(f"trial {number} has had only {counted(trial.attempts, 'attempt')}")
    key = layout.log_key(number, attempt) if attempt else trial.log
    if key is None:
        raise NotFound(f"trial {number} has not started. {trial.message}".strip())

    def is_open() -> bool:
        return attempt == trial.attempts and trial.worker is not None and trial.log != key

    if is_open() and trial.worker is not None:
        output = source.live_output(run.name, trial.worker, follow)
        if run.state.workers[trial.worker].reuse:
            output = _own_part(output, number, attempt)
        if first := next(output, None):
            yield first
            yield from output
            return
    while follow and is_open():
        _wait(run)
    if (log := run.store.get(key)) is None and is_open():
        raise NotFound(f"trial {number}'s log is stored when its attempt ends; --follow waits")
    if log is None:
        raise NotFound(f"attempt {attempt} of trial {number} printed nothing that could be kept")
    yield log


def _own_part(output: Iterator[bytes], trial: int, attempt: int) -> Iterator[bytes]:
    """Of a warm worker's output. A pack's trials are announced together, and share theirs."""
    rest, is_announced, has_begun = b"", False, False
    for chunk in output:
        *lines, rest = (rest[-MAX_LINE_BYTES:] + chunk).split(b"\n")
        for line in lines:
            if found := _ANNOUNCEMENT.fullmatch(line):
                if has_begun:
                    return
                is_announced |= (int(found[1]), int(found[2])) == (trial, attempt)
            has_begun |= is_announced and not found
            if is_announced:
                yield line + b"\n"


def _wait(run: StoredRun) -> None:
    status = run.status()
    if status.phase in FINAL_PHASES or status.reason == "Unattended":
        raise NotFound(f"no more of this log is to come. {status.message}")
    time.sleep(POLL_SECONDS)
    run.refresh()
