"""The processes that train one trial data-parallel. Each takes its shard of every batch."""

import os
import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

import torch
from torch import Tensor, distributed, nn
from torch.distributed import TCPStore  # type: ignore[attr-defined]

from nasop.protocol import ADDRESS_VARIABLE
from nasop.store import StoreError, layout
from nasop_trial.errors import Blocked, RankLost
from nasop_trial.log import say
from nasop_trial.worker import Attempt

# Pods may wait for a node or an image. Meanwhile those that run hold their GPUs for nothing.
RENDEZVOUS_PATIENCE = 600.0
# Longer than the first rank waits for a store that is down.
_STEP_PATIENCE = timedelta(minutes=30)
_SIGNS_OF_LOSS = ("gloo", "Gloo", "NCCL", "by peer")


class ProcessGroup:
    """One process alone."""

    rank, size = 0, 1

    def shard(self, values: Tensor) -> Tensor:
        return values

    def unshard(self, values: Tensor, rows: int) -> Tensor:
        """Puts each rank's `shard` of so many rows together again."""
        return values

    def wrap(self, network: nn.Module, may_idle: bool) -> nn.Module:
        """After a backward pass through the result, all have the mean of their gradients.

        `may_idle`: some of its weights may get no gradient.
        """
        return network

    def mean(self, values: Tensor) -> Tensor:
        return values

    def reduce_sum(self, values: Tensor) -> None:
        """Leaves the first rank with the sum of all, and the others with zeros."""

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        """Gives all the first rank's values."""

    def gather(self, tensor: Tensor) -> list[Tensor]:
        return [tensor]

    def max(self, number: int) -> int:
        return number


class _Distributed(ProcessGroup):
    def __init__(self) -> None:
        self.rank, self.size = distributed.get_rank(), distributed.get_world_size()

    def shard(self, values: Tensor) -> Tensor:
        return values[self.rank :: self.size].contiguous()

    def unshard(self, values: Tensor, rows: int) -> Tensor:
        whole = values.new_zeros(rows, *values.shape[1:])  # all_gather needs shards of one size
        whole[self.rank :: self.size] = values
        distributed.all_reduce(whole)
        return whole

    def wrap(self, network: nn.Module, may_idle: bool) -> nn.Module:
        return nn.parallel.DistributedDataParallel(network, find_unused_parameters=may_idle)

    def mean(self, values: Tensor) -> Tensor:
        distributed.all_reduce(shares := values / self.size)
        return shares

    def reduce_sum(self, values: Tensor) -> None:
        distributed.all_reduce(values)
        if self.rank:
            values.zero_()

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors:
            distributed.broadcast(tensor, 0)

    def gather(self, tensor: Tensor) -> list[Tensor]:
        gathered = [torch.empty_like(tensor) for _ in range(self.size)]
        distributed.all_gather(gathered, tensor)
        return gathered

    def max(self, number: int) -> int:
        numbers = torch.tensor([number])  # on the CPU, so that no GPU is waited for
        distributed.all_reduce(numbers, distributed.ReduceOp.MAX)
        return int(numbers)


@contextmanager
def join_process_group(attempt: Attempt, devices: list[torch.device]) -> Iterator[ProcessGroup]:
    """Waits for all ranks. Raises Blocked if they do not come, and RankLost if one goes."""
    assignment = attempt.assignment
    if assignment.ranks == 1:
        yield ProcessGroup()
        return
    if assignment.pods == 1:
        os.environ.setdefault("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))  # loopback
    backend = "gloo"
    if devices[0].type == "cuda":
        torch.cuda.set_device(devices[attempt.rank % len(devices)])
        if len(devices) * assignment.pods >= assignment.ranks:
            backend = "cpu:gloo,cuda:nccl"
        else:
            say("Ranks share a GPU, which NCCL forbids: using gloo.")
    try:
        store = _rendezvous(attempt)
        distributed.init_process_group(
            backend,
            store=store,
            rank=attempt.rank,
            world_size=assignment.ranks,
            timeout=_STEP_PATIENCE,
        )
        yield _Distributed()
    except RuntimeError as error:
        if isinstance(error, distributed.DistError) or any(s in str(error) for s in _SIGNS_OF_LOSS):
            raise RankLost(f"Lost touch with another of the trial's workers: {error}") from error
        raise


def _rendezvous(attempt: Attempt) -> TCPStore:
    """The first rank's address goes through the run's store, so pods need no Service."""
    ranks, deadline = attempt.assignment.ranks, time.monotonic() + RENDEZVOUS_PATIENCE
    key = layout.meeting_key(attempt.task.trial, attempt.task.attempt)

    def wait() -> None:
        if attempt.has_lost_a_rank():
            raise RankLost("Another of the trial's workers ended before they had met.")
        if time.monotonic() > deadline:
            raise Blocked(f"The trial's {ranks} workers did not all start within ten minutes.")
        attempt.tick()
        time.sleep(0.1)

    if attempt.rank:
        while (address := attempt.store.get(key)) is None:
            wait()
        host, port = address.decode().split()
        store = TCPStore(host, int(port))
    else:
        host = os.environ[ADDRESS_VARIABLE] if attempt.assignment.pods > 1 else "127.0.0.1"
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, 0), family=family)  # torch's takes every address
        number = listener.getsockname()[1]
        store = TCPStore(
            host, number, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
        )
        attempt.store.put(key, f"{host} {number}".encode())
    store.add("present", 1)
    while store.add("present", 0) < ranks:
        wait()
    with suppress(StoreError):  # a worker needs no right to delete
        attempt.store.delete([] if attempt.rank else [key])
    return store
