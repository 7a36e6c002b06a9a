"""Shares out this machine's cores and GPUs."""

import math
import os
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Need:
    cores: float = 0.0  # 0: an even part of the machine
    gpus: int = 0
    ranks: int = 1  # the processes that these are for
    parallel: int = 1  # how many with such a need may run at once


@dataclass(frozen=True)
class Share:
    cores: float  # what it keeps from others
    threads: int  # for each rank
    gpus: list[str]
    owns_gpus: bool


class Machine:
    """A request that is larger than the machine gets all of it, so that any file runs here."""

    def __init__(self, cores: int, gpus: list[str]) -> None:
        self.cores = cores
        self.gpus = gpus
        self._shares: list[Share] = []

    @classmethod
    def detect(cls) -> "Machine":
        affinity = getattr(os, "sched_getaffinity", None)
        cores = len(affinity(0)) if affinity else os.cpu_count() or 1
        return cls(min(cores, _core_quota() or cores), _visible_gpus())

    def take(self, need: Need) -> Share | None:
        """None if it has to wait for another share to be given back."""
        cores = min(need.cores, self.cores)
        if cores + sum(share.cores for share in self._shares) > self.cores + 1e-9:
            return None
        owned = {gpu for share in self._shares if share.owns_gpus for gpu in share.gpus}
        free = [gpu for gpu in self.gpus if gpu not in owned]
        wanted = min(need.gpus, len(self.gpus))
        if wanted > len(free):
            return None
        # A trial that asks for no GPU still gets to use one, along with others.
        free.sort(key=lambda gpu: sum(gpu in share.gpus for share in self._shares))
        threads = max(1, (math.ceil(cores) or self.cores // need.parallel) // need.ranks)
        share = Share(cores, threads, free[: wanted or need.ranks], owns_gpus=wanted > 0)
        self._shares.append(share)
        return share

    def give_back(self, share: Share) -> None:
        self._shares.remove(share)


def _core_quota() -> int | None:
    """A container sees all of its host's cores, whatever it may use of them."""
    with suppress(OSError, ValueError):
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return math.ceil(quota / period)
    return None


def _visible_gpus() -> list[str]:
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        names = [name.strip() for name in visible.split(",")]
        return [name for name in names if name and not name.startswith("-")]
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, timeout=20, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    return answer.stdout.split()
