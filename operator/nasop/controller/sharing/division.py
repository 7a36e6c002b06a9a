"""Max-min fair shares of GPUs, in whole workers."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Claim:
    namespace: str
    workers: tuple[float, ...]  # the GPUs of each
    priority: int = 0
    recent: float = 0.0  # its use of late. Of two with equal shares, the one with less goes first.


def divide(
    claims: Sequence[Claim], total: float, caps: Mapping[str, float], weight: Callable[[str], float]
) -> list[int]:
    """How many workers each claim gets. One whose next worker does not fit makes way for others."""
    granted, gpus = [0] * len(claims), defaultdict[str, float](float)
    queues: dict[str, list[tuple[int, float, float, int]]] = defaultdict(list)
    recent: dict[str, float] = defaultdict(float)
    for index, claim in enumerate(claims):
        recent[claim.namespace] += claim.recent / weight(claim.namespace)
        if claim.workers:
            heapq.heappush(queues[claim.namespace], (-claim.priority, 0, claim.recent, index))
    turns = sorted((0.0, recent[namespace], namespace) for namespace in queues)
    while turns:
        namespace = heapq.heappop(turns)[2]
        rank, own, use, index = heapq.heappop(queue := queues[namespace])
        workers = claims[index].workers
        size = workers[granted[index]]
        if size <= total and gpus[namespace] + size <= caps[namespace]:
            granted[index] += 1
            gpus[namespace] += size
            total -= size
            if granted[index] < len(workers):
                heapq.heappush(queue, (rank, own + size, use, index))
        if queue:
            heapq.heappush(
                turns, (gpus[namespace] / weight(namespace), recent[namespace], namespace)
            )
    return granted
