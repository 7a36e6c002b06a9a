"""Reads what a worker sends, and checks it. What is malformed raises ValueError."""

import base64
import logging
from collections.abc import Callable
from typing import TypeVar

from nasop.protocol import (
    MAX_HISTOGRAMS,
    MAX_METRIC_NAME,
    MAX_METRICS,
    Claim,
    Output,
    Report,
    Update,
    decode,
)
from nasop.store import Store, layout

M = TypeVar("M", Report, Output)

MAX_VERSIONS = 10
# A worker that was cut off can have much to tell.
MAX_UNDELIVERED_BYTES = 16 << 20
_MAX_AGE = 1e9

log = logging.getLogger(__name__)


def read_claim(data: bytes) -> Claim:
    claim = decode(Claim, data)
    if not (claim.instance and _is_name(claim.instance) and 0 <= claim.age < _MAX_AGE):
        raise ValueError("its instance or age is out of range")
    texts = [*claim.versions, *claim.versions.values()]
    if len(claim.versions) > MAX_VERSIONS or not all(map(_is_name, texts)):
        raise ValueError("its versions are too many, too long or not printable")
    return claim


def read_report(data: bytes) -> Report:
    report = decode(Report, data)
    are_ages = all(0 <= age < _MAX_AGE for age in (report.age, report.startup or 0))
    if report.trial < 0 or len(report.dataset or "") > 256 or not are_ages:
        raise ValueError("its trial, dataset or age is out of range")
    # The journal is UTF-8, so it could never store half a surrogate pair.
    if not (report.dataset or "").isprintable():
        raise ValueError("its dataset is not printable")
    for update in report.updates:
        _check_update(update)
        own = layout.checkpoint_folder(report.trial, report.attempt, update.sequence)
        if update.checkpoint not in (None, own):
            raise ValueError(f"this update's checkpoint belongs in {own}")
    return report


def read_output(data: bytes) -> Output:
    output = decode(Output, data)
    if output.trial < 0 or not 0 <= output.age < _MAX_AGE:
        raise ValueError("its trial or age is out of range")
    before = 0
    for chunk in output.chunks:
        if not before + len(base64.b64decode(chunk.base64)) < chunk.time < 2**63:
            raise ValueError("a chunk's time is out of order or of range")
        before = chunk.time
    return output


def read_undelivered(run: Store, trial: int, attempt: int, read: Callable[[bytes], M]) -> M | None:
    """None if there is none, or a malformed one. Raises StoreError."""
    key = layout.undelivered_key(trial, attempt)
    if (data := run.get(key, MAX_UNDELIVERED_BYTES)) is None:
        return None
    try:
        if ((report := read(data)).trial, report.attempt) != (trial, attempt):
            raise ValueError("it is of another attempt")
    except ValueError as error:
        log.warning("%s/%s is passed over: %s", run.url, key, error)
        return None
    return report


def _check_update(update: Update) -> None:
    names = [*update.metrics, *update.histograms]
    if len(update.metrics) > MAX_METRICS or any(len(name) > MAX_METRIC_NAME for name in names):
        raise ValueError(
            f"a step holds at most {MAX_METRICS} metrics, with names of {MAX_METRIC_NAME}"
        )
    if not all(map(str.isprintable, names)):
        raise ValueError("a metric's name is not printable")
    histograms = update.histograms.values()
    if len(histograms) > MAX_HISTOGRAMS or not all(each.is_sound for each in histograms):
        raise ValueError(f"a step holds at most {MAX_HISTOGRAMS} histograms, of finite numbers")
    if not (0 < update.sequence < 2**63 and 0 <= (update.step or 0) < 2**63):
        raise ValueError("a step or sequence number is out of range")


def _is_name(text: str) -> bool:
    return len(text) <= 128 and text.isprintable()
