"""What a run asks of the GPUs that it shares with others, and what it is granted."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Demand:
    workers: tuple[float, ...] = ()  # the GPUs of each that it could use, the most wanted first
    held: float = 0  # by its workers, also those that wait or are leaving
    priority: int = 0
    gpu_seconds: float = 0.0  # all that it has spent


@dataclass(frozen=True, kw_only=True)
class Share:
    workers: int  # the first so many of its demand
    wanted: int
    free: float = math.inf  # the GPUs that it may take now, as others may be yet to give way
    reason: str = ""  # why it has no more
    message: str = ""
    is_spent: bool = False  # so even a trial that cannot pause has to stop
    exceeds_quota: bool = False  # its first worker does, whatever other experiments hold
