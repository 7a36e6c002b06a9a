"""A dataset, split for training and validation, and its test set."""

import hashlib
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nasop.api.data import Data
from nasop.api.datasets import DatasetInfo, check_data, check_stated, validation_size
from nasop.store import FolderStore, Store
from nasop_trial.data.formats import read_source
from nasop_trial.data.places import Access
from nasop_trial.data.source import Part, Source, Tick
from nasop_trial.data.spellings import label_warnings
from nasop_trial.data.targets import Coding, choose_coding
from nasop_trial.errors import Invalid
from nasop_trial.log import say
from nasop_trial.shuffle import permutation

_DIGESTED_AT_ONCE = 4096


@dataclass(frozen=True)
class Samples:
    """In the files' own units: a model normalises them itself."""

    inputs: NDArray[Any]  # uint8 for images, int64 for text, else float32; (samples, *info.shape)
    # int64 (samples,) for classes, like the inputs for text, else float32 (samples, info.outputs)
    targets: NDArray[Any]


@dataclass(frozen=True)
class Dataset:
    info: DatasetInfo
    train: Samples
    validation: Samples
    digest: str  # of the training set's contents, so the same however the files were packed
    names: dict[str, Any]  # JSON: `classes` or `tokens`, and for a table `features` and `targets`
    unlabelled: NDArray[Any] | None = None  # inputs like the others
    warnings: list[str] = field(default_factory=list)


def load_dataset(
    data: Data,
    tick: Tick = lambda: None,
    *,
    endpoint: str | None = None,
    region: str | None = None,
    tokenizer: str | None = None,
    run: Store | None = None,
) -> Dataset:
    """Raises SpecError, Invalid or StoreError. Calls `tick` as the reading advances."""
    with _opened(data, _access(tick, endpoint, region, run), tokenizer) as (source, coding, info):
        inputs, targets = np.ascontiguousarray(source.train.inputs), coding.encode(source.train)
        if data.test:
            _test_samples(source, coding)  # so that its faults show now, and not after the search

    rows = _split(data, len(targets))
    fitted = source.preprocessor.fitted(inputs, rows[0])
    train, validation = (Samples(fitted.apply(inputs[part]), targets[part]) for part in rows)
    names = {**source.names, **fitted.names}
    names |= {"classes": coding.classes} if coding.classes else {}
    digest = _digest(source, targets, info)
    warnings = label_warnings(coding.classes, source.train.origin) + source.warnings
    for warning in warnings:
        say(warning)
    return Dataset(info, train, validation, digest, names, source.unlabelled, warnings)


def _split(data: Data, samples: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """The rows to train on, and those to validate on."""
    held_out, order = validation_size(data, samples), permutation(samples, "split", data.seed)
    return order[held_out:], order[:held_out]


def load_test(
    data: Data,
    tick: Tick = lambda: None,
    *,
    endpoint: str | None = None,
    region: str | None = None,
    tokenizer: str | None = None,
    run: Store | None = None,
) -> Samples | None:
    """Encoded as the training set is, which it therefore reads too. None if there is none."""
    with _opened(data, _access(tick, endpoint, region, run), tokenizer) as (source, coding, _):
        test, inputs = _test_samples(source, coding), source.train.inputs
    fitted = source.preprocessor.fitted(inputs, _split(data, len(inputs))[0])
    return test and Samples(fitted.apply(test.inputs), test.targets)


def _access(tick: Tick, endpoint: str | None, region: str | None, run: Store | None) -> Access:
    # The workers of a run in a folder share a machine, and so its cache.
    return Access(tick, endpoint, region, None if isinstance(run, FolderStore) else run)


@contextmanager
def _opened(
    data: Data, access: Access, tokenizer: str | None
) -> Iterator[tuple[Source, Coding, DatasetInfo]]:
    check_data(data)
    with ExitStack() as stack:

        def scratch() -> Path:
            return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="nasop-data-")))

        source = read_source(data, access, scratch, tokenizer)
        _check_counts(source.train)
        coding = choose_coding(source.train, data, source.classes)
        shape = source.preprocessor.apply(source.train.inputs[:1]).shape[1:]
        sizes = source.vocabulary, source.preprocessor.embeddings
        info = DatasetInfo(shape, coding.outputs, coding.task, source.test is not None, *sizes)
        check_stated(data, info)
        yield source, coding, info


def _check_counts(part: Part) -> None:
    inputs, targets = len(part.inputs), len(part.targets) if part.targets.ndim else 0
    if inputs != targets:
        raise Invalid(f"{part.origin}: {inputs} inputs but {targets} targets")
    if not part.inputs.size:
        raise Invalid(f"{part.origin} has no samples")


def _test_samples(source: Source, coding: Coding) -> Samples | None:
    if source.test is None:
        return None
    test, like = source.test(), source.train.inputs
    _check_counts(test)
    inputs = test.inputs
    if inputs.dtype == np.uint8 and inputs.shape[1] == 1 and like.shape[1] == 3:
        inputs = inputs.repeat(3, axis=1)  # as grey pictures in the training set are
    if (inputs.shape[1:], inputs.dtype) != (like.shape[1:], like.dtype):
        raise Invalid(
            f"{test.origin}: the inputs are {inputs.dtype} {list(inputs.shape[1:])},"
            f" but those of the training set are {like.dtype} {list(like.shape[1:])}"
        )
    # Copied, as an array over a file's bytes is read-only, and torch warns of those.
    return Samples(np.array(inputs, order="C"), np.array(coding.encode(test), order="C"))


def _digest(source: Source, targets: NDArray[Any], info: DatasetInfo) -> str:
    digest, inputs, more = hashlib.sha256(), source.train.inputs, source.unlabelled
    for start in range(0, len(inputs), _DIGESTED_AT_ONCE):
        piece = source.preprocessor.apply(inputs[start : start + _DIGESTED_AT_ONCE])
        digest.update(np.ascontiguousarray(piece).data)
    # Stored runs rely on this: a label that fits in a byte is hashed as one.
    fits = info.task == "classification" and info.outputs <= 256
    digest.update((targets.astype(np.uint8) if fits else targets).tobytes())
    digest.update(b"" if more is None else more.tobytes())
    return f"sha256:{digest.hexdigest()}"
