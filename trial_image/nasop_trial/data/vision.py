"""torchvision's datasets, by name."""

import importlib
import inspect
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock

from nasop.api.data import Data
from nasop.api.errors import SpecError, did_you_mean
from nasop_trial.data.files import CACHE_VARIABLE, cache_folder
from nasop_trial.data.loader import as_part, blamed_on
from nasop_trial.data.source import Part, Source, Tick
from nasop_trial.errors import Invalid

# Their test labels are not published, so it is the custom to report on the split `val`.
_TESTED_ON_VAL = ("ImageNet", "Imagenette", "Places365")


def read_torchvision(name: str, data: Data, root: Path | None, tick: Tick) -> Source:
    kind = _find(name)
    takes = _parameters(kind)
    folder = root or cache_folder() / "datasets" / "torchvision"
    defaults = {"root": str(folder), "download": root is None}
    arguments = {key: value for key, value in defaults.items() if key in takes} | (data.args or {})

    def read(origin: str, **split: Any) -> Part:
        with ExitStack() as stack:
            if root is None and arguments.get("download"):
                stack.enter_context(_alone_in(folder, name))
            with blamed_on(origin):
                dataset = kind(**arguments | split)
        return as_part(dataset, data, origin, tick)

    origin = f"torchvision's {name}"
    test = partial(read, f"{origin} (test)")
    if "train" in takes:  # first, as EMNIST has both, and means something else by `split`
        return Source(read(origin, train=True), partial(test, train=False))
    if "split" in takes:
        split = "val" if name in _TESTED_ON_VAL else "test"
        if arguments.get("split") == split:
            raise SpecError("spec.data.args.split", f'"{split}" is kept for the test set')
        # The one class whose default split has the test set in it.
        train = {"split": "train"} if name == "LFWPeople" else {}
        return Source(read(origin, **train), partial(test, split=split))
    return Source(read(origin))


def _find(name: str) -> type:
    try:
        module = importlib.import_module("torchvision.datasets")
    except ModuleNotFoundError:
        raise Invalid(f'{name} comes from torchvision: install "nasop[torchvision]"') from None
    except (ImportError, RuntimeError, OSError) as error:
        raise Invalid(f"cannot import torchvision; is it built for this torch? {error}") from None
    classes = {key: value for key, value in vars(module).items() if isinstance(value, type)}
    if name not in classes:
        hint = did_you_mean(name, classes)
        raise SpecError("spec.data.name", f'torchvision has no dataset "{name}"{hint}')
    return classes[name]


def _parameters(kind: type) -> set[str]:
    """With those that it passes on to its base class."""
    names: set[str] = set()
    for base in kind.__mro__[:-1]:
        parameters = inspect.signature(vars(base).get("__init__", base)).parameters
        names |= parameters.keys()
        if all(p.kind is not p.VAR_KEYWORD for p in parameters.values()):
            break
    return names


@contextmanager
def _alone_in(folder: Path, name: str) -> Iterator[None]:
    """torchvision downloads in place, so workers that race would read each other's halves."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / f".{name}.lock").acquire()
    except OSError as error:
        raise Invalid(
            f"cannot download {name} to {folder}: {error.strerror};"
            f" set {CACHE_VARIABLE} to a writable folder, or data.path to one with the dataset"
        ) from None
    with lock:
        yield
