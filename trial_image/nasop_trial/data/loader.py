"""Data that Python code gives: a user's loader, or one of torchvision's classes."""

import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from nasop.api.data import Data
from nasop.api.errors import SpecError
from nasop.store import StoreError
from nasop_trial.data import pictures
from nasop_trial.data.arrays import as_inputs
from nasop_trial.data.source import Part, Source, Tick
from nasop_trial.errors import Invalid, TrialError
from nasop_trial.log import say
from nasop_trial.user_code import import_named


def read_loader(data: Data, path: Path | None, tick: Tick) -> Source:
    given = _call(data, path)
    test = given.get("test")
    return Source(
        as_part(given["train"], data, data.title, tick),
        None if test is None else partial(as_part, test, data, f"{data.title} (test)", tick),
    )


def read_loader_test(data: Data, path: Path, tick: Tick) -> Part:
    given = _call(data, path)
    test = given["train"] if given.get("test") is None else given["test"]
    return as_part(test, data, f"{data.title} ({data.test})", tick)


def _call(data: Data, path: Path | None) -> Mapping[str, Any]:
    function: Any = import_named(data.title, "spec.data.loader")
    with blamed_on(data.title):
        given = function(**({"path": str(path)} if path else {}) | (data.args or {}))
    if not isinstance(given, Mapping):
        return {"train": given}
    if "train" not in given or given.keys() - {"train", "test"}:
        raise Invalid(
            f"{data.title} returned a dict with the keys {list(given)};"
            ' it must have "train", and may have "test"'
        )
    return given


@contextmanager
def blamed_on(origin: str) -> Iterator[None]:
    """A fault in the code that makes the data would be the same in every trial."""
    try:
        yield
    except (MemoryError, StoreError, TrialError):
        raise
    except Exception as error:
        say(traceback.format_exc())
        raise Invalid(f"{origin} raised {type(error).__name__}: {error}") from error


def as_part(given: Any, data: Data, origin: str, tick: Tick) -> Part:
    """From a tuple of all inputs and all targets, or from a map-style dataset of such pairs."""
    if isinstance(given, tuple) and len(given) == 2:
        _refuse_resize(data, origin)
        inputs, targets = (_array(half, origin) for half in given)
        return Part(as_inputs(inputs, data.shape, origin), targets, origin)
    indexed = hasattr(given, "__len__") and hasattr(given, "__getitem__")
    if not indexed or isinstance(given, tuple | str):
        raise Invalid(
            f"{origin} gave a {type(given).__name__}; expected a tuple (inputs, targets),"
            " or a dataset with __len__ and __getitem__"
        )
    return _collect(given, data, origin, tick)


def _collect(dataset: Any, data: Data, origin: str, tick: Tick) -> Part:
    inputs: list[NDArray[Any]] = []
    targets: list[NDArray[Any]] = []
    with blamed_on(origin):
        size = len(dataset)
    if not size:
        raise Invalid(f"{origin} has no samples")
    for index in range(size):
        where = f"{origin}, sample {index}"
        with blamed_on(where):
            item = dataset[index]
            if not isinstance(item, tuple | list) or len(item) != 2:
                raise Invalid(f"{where} is a {type(item).__name__}, not a pair (input, target)")
            if is_picture := isinstance(item[0], Image.Image):
                inputs.append(pictures.pixels(item[0], data.resize, where))
                pictures.check_size(inputs[-1], inputs[0], where)
        if not is_picture:
            _refuse_resize(data, origin)
            _append(inputs, item[0], where, "input")
        _append(targets, item[1], where, "target")
        tick()
    stacked = (
        pictures.stack(inputs) if is_picture else as_inputs(np.stack(inputs), data.shape, origin)
    )
    return Part(stacked, np.stack(targets), origin)


def _append(arrays: list[NDArray[Any]], value: Any, where: str, role: str) -> None:
    array = _array(value, where).copy()  # a dataset may fill the same buffer again
    if arrays and array.shape != arrays[0].shape:
        shapes = f"{list(array.shape)}, but the first has {list(arrays[0].shape)}"
        raise Invalid(f"{where}: the {role} has the shape {shapes}")
    arrays.append(array)


def _array(value: Any, where: str) -> NDArray[Any]:
    try:
        if hasattr(value, "detach"):  # a tensor, told without importing torch
            value = value.detach().cpu()
            value = (value.float() if value.is_floating_point() else value).numpy()
        array = np.asarray(value)
        # pandas keeps text, and columns of mixed types, as objects.
        return np.array(array.tolist()) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise Invalid(f"{where}: cannot make an array of this: {error}") from None


def _refuse_resize(data: Data, origin: str) -> None:
    if data.resize:
        raise SpecError("spec.data.resize", f"is for Pillow images, and {origin} gives arrays")
