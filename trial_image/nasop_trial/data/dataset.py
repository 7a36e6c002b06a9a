"""A dataset, split for training and validation, and its test set."""

import hashlib
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nasop.api.data import Data
from nasop.api.datasets import DatasetInfo, check_data, check_stated
from nasop.store import FolderStore, Store
from nasop_trial.data.classes import positive_class, require_two_classes, require_two_test_classes
from nasop_trial.data.formats import read_source
from nasop_trial.data.places import Access
from nasop_trial.data.source import Part, Source, Tick
from nasop_trial.data.spellings import label_warnings
from nasop_trial.data.splits import choose_split
from nasop_trial.data.targets import Coding, choose_coding
from nasop_trial.errors import Invalid
from nasop_trial.log import say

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
    positive: int | None = None  # of two classes


class Unsplit:
    """A dataset with all its samples in one place, from which each fold's are taken.

    With `class_metrics`, it refuses data on which ROC AUC and the like are undefined.
    """

    def __init__(
        self, data: Data, access: Access, tokenizer: str | None, class_metrics: bool = False
    ) -> None:
        with _opened(data, access, tokenizer) as (source, coding, self._info):
            self._inputs = np.ascontiguousarray(source.train.inputs)
            self._targets = targets = coding.encode(source.train)
            # So that its faults show now, and not after the search.
            test = _test_samples(source, coding) if data.test else None
        self._split = choose_split(data, targets, source.split_keys)
        if class_metrics and coding.classes:
            require_two_classes(data, coding.classes, targets, self._split)
            if test:
                require_two_test_classes(coding.classes, test.targets)
        self._positive = positive_class(data, coding.classes, targets)
        self._preprocessor, self._unlabelled = source.preprocessor, source.unlabelled
        self._names = source.names | ({"classes": coding.classes} if coding.classes else {})
        if coding.classes and (spellings := _by_class(source.train)):
            # Beside `classes`, which stay as stored runs have them.
            self._names["labels"] = [spellings.get(name, name) for name in coding.classes]
        # On another core, while the first fold's samples are made.
        self._digest = (pool := ThreadPoolExecutor(1)).submit(_digest, source, targets, self._info)
        pool.shutdown(wait=False)
        self._warnings = label_warnings(coding.classes, source.train.origin) + source.warnings
        for warning in self._warnings:
            say(warning)

    def dataset(self, fold: int = -1) -> Dataset:
        inputs, targets, rows = self._inputs, self._targets, self._split.rows(fold)
        fitted = self._preprocessor.fitted(inputs, rows[0])
        train, validation = (
            Samples(fitted.apply(inputs.take(part, 0)), targets[part]) for part in rows
        )
        return Dataset(
            info=self._info,
            train=train,
            validation=validation,
            digest=self._digest.result(),
            names={**self._names, **fitted.names},
            unlabelled=self._unlabelled,
            warnings=self._warnings,
            positive=self._positive,
        )


def load_dataset(
    data: Data,
    tick: Tick = lambda: None,
    *,
    endpoint: str | None = None,
    region: str | None = None,
    tokenizer: str | None = None,
    run: Store | None = None,
    fold: int = -1,
) -> Dataset:
    """Raises SpecError, Invalid or StoreError. Calls `tick` as the reading advances."""
    return Unsplit(data, access_for(tick, endpoint, region, run), tokenizer).dataset(fold)


def load_test(
    data: Data,
    tick: Tick = lambda: None,
    *,
    endpoint: str | None = None,
    region: str | None = None,
    tokenizer: str | None = None,
    run: Store | None = None,
    fold: int = -1,
) -> Samples | None:
    """Encoded as the fold's training set is, which it therefore reads too. None without one."""
    with _opened(data, access_for(tick, endpoint, region, run), tokenizer) as (source, coding, _):
        test, targets = _test_samples(source, coding), coding.encode(source.train)
    trained = choose_split(data, targets, source.split_keys).rows(fold)[0]
    fitted = source.preprocessor.fitted(source.train.inputs, trained)
    return test and Samples(fitted.apply(test.inputs), test.targets)


def access_for(tick: Tick, endpoint: str | None, region: str | None, run: Store | None) -> Access:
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
    digest, inputs = hashlib.sha256(), source.train.inputs
    for start in range(0, len(inputs), _DIGESTED_AT_ONCE):
        piece = source.preprocessor.apply(inputs[start : start + _DIGESTED_AT_ONCE])
        digest.update(np.ascontiguousarray(piece).data)
    # Stored runs rely on this: a label that fits in a byte is hashed as one.
    fits = info.task == "classification" and info.outputs <= 256
    digest.update((targets.astype(np.uint8) if fits else targets).tobytes())
    for more in source.unlabelled, source.split_keys:
        digest.update(b"" if more is None else more.tobytes())
    return f"sha256:{digest.hexdigest()}"


def _by_class(part: Part) -> dict[str, str]:
    found: dict[str, str] = {}
    for code in part.spellings:
        name = str(int(float(code)))
        if int(other := found.get(name, code)) != int(code):
            cause = f"the labels {other} and {code} have too many digits to be told apart"
            raise Invalid(f"{part.origin}: {cause}; list the target in spec.data.categorical")
        found[name] = code
    return found
