"""Building networks only to look at them."""

from collections.abc import Callable
from typing import TypeVar

import torch

T = TypeVar("T")


class Builder:
    """A network that is far too large costs nothing on torch's meta device, which has no values.

    Some modules do need their values, and are then built on the CPU.
    """

    def __init__(self) -> None:
        self._needs_values = False

    def run(self, build: Callable[[], T]) -> T:
        if not self._needs_values:
            try:
                with torch.device("meta"):
                    return build()
            except Exception:
                pass
        built = build()
        self._needs_values = True
        return built
