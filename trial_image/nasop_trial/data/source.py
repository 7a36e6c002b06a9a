"""What the reader of any format hands on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any

from numpy.typing import NDArray

Tick = Callable[[], None]


def by_index(sample: int) -> str:
    return f"sample {sample}"


@dataclass(frozen=True)
class Part:
    """The training set or the test set, before its targets are encoded."""

    inputs: NDArray[Any]
    targets: NDArray[Any]  # numbers or text, as in the files
    origin: str
    locate: Callable[[int], str] = by_index  # where in `origin` a sample's target lies
    labels: list[str] = field(default_factory=list)  # if there are any, `targets` index them
    spellings: list[str] = field(default_factory=list)  # of numbers that a float changes, as 007


class Preprocessor:
    """From a part's inputs to a model's. They differ for a table alone."""

    names: Mapping[str, Any] = MappingProxyType({})  # what a checkpoint must record of it
    embeddings: tuple[int, ...] = ()  # as in DatasetInfo

    def fitted(self, inputs: NDArray[Any], rows: NDArray[Any]) -> "Preprocessor":
        """With the fill values of the training `rows`. Before that, a missing value stays NaN."""
        return self

    def apply(self, inputs: NDArray[Any]) -> NDArray[Any]:
        return inputs


@dataclass(frozen=True)
class Source:
    train: Part
    test: Callable[[], Part] | None = None
    classes: int | None = None  # if the format fixes them, whether or not all occur
    names: dict[str, Any] = field(default_factory=dict)
    unlabelled: NDArray[Any] | None = None  # more inputs
    vocabulary: int = 0  # of a pretrained tokenizer
    preprocessor: Preprocessor = field(default_factory=Preprocessor)
    warnings: list[str] = field(default_factory=list)  # reading the test set adds to them
    # For each training sample, a number for its `data.group` or its `data.time`.
    split_keys: NDArray[Any] | None = None
