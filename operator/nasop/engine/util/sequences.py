"""Thins out a sequence."""

from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


def evenly(items: Sequence[T], limit: int) -> list[T]:
    """No more than `limit`, at even distances from the first to the last."""
    if len(items) <= limit:
        return list(items)
    return [items[round(index * (len(items) - 1) / max(1, limit - 1))] for index in range(limit)]
