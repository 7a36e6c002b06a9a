"""Work on many rows at once. Arrow and NumPy let other threads run meanwhile."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

T = TypeVar("T")
R = TypeVar("R")


def in_threads(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """With as many as Arrow has, which OMP_NUM_THREADS limits."""
    if len(items) < 2:
        return list(map(work, items))
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        return list(pool.map(work, items))


def by_rows(work: Callable[[slice], R], count: int, size: int = 8192) -> list[R]:
    """In pieces that stay in the CPU's cache."""
    return in_threads(work, [slice(at, at + size) for at in range(0, count, size)])
