"""What the reader of any format hands on."""

from collections.abc import Callable
from dataclasses import dataclass, field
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


@dataclass(frozen=True)
class Source:
    train: Part
    test: Callable[[], Part] | None = None
    classes: int | None = None  # if the format fixes them, whether or not all occur
    names: dict[str, Any] = field(default_factory=dict)
    unlabelled: NDArray[Any] | None = None  # more inputs
    vocabulary: int = 0  # of a pretrained tokenizer
