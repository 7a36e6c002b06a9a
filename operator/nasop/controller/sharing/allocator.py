"""Tells each run its share. All runs ask on one loop, so no two can take the same GPU."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from nasop.api.units import counted
from nasop.controller.settings import Sharing
from nasop.controller.sharing.division import Claim, divide
from nasop.controller.sharing.quotas import Quota
from nasop.controller.sharing.usage import Usage
from nasop.engine.observe import Demand, Share

FADE = 0.8  # in each turn


@dataclass(kw_only=True)
class Member:
    namespace: str
    run: str
    gpus_in_pods: Callable[[], float]  # known also while its journal is not
    wake: Callable[[], None] = lambda: None
    demand: Demand = field(default_factory=Demand)
    held: float = 0.0
    granted: int = 0
    # The GPUs that it held at the ends of turns, fading with age. A newcomer goes first.
    recent: float = 0.0
    is_waiting: bool = False  # for GPUs that are its due


class Allocator:
    def __init__(self, sharing: Sharing) -> None:
        self._sharing = sharing
        self.members: dict[str, Member] = {}  # by run, the oldest first
        self.quotas: dict[str, Quota] = {}  # by namespace
        self.usage = Usage()
        self.unknown = ""  # what has yet to be read before GPUs can be given out
        self._capped: set[str] = set()  # namespaces, as of the last refresh
        self._held: Counter[str] = Counter()  # by namespace

    def join(self, member: Member) -> None:
        self.leave(member.run)
        for other in self.members.values():  # so that it need not wait for the end of a turn
            other.recent = max(other.recent, other.held)
        self.members[member.run] = member
        self._note_held(member, member.gpus_in_pods())

    def leave(self, run: str) -> None:
        if member := self.members.pop(run, None):
            self._note_held(member, 0)
            self.redivide()

    def ask(self, member: Member, demand: Demand) -> Share | None:
        """None if nothing limits it."""
        before, member.demand = member.demand, demand
        if not (demand.gpu_seconds or member.held or any(demand.workers) or any(before.workers)):
            return None
        if not self.unknown:
            self.usage.count(member.namespace, member.run, demand.gpu_seconds)
        namespace, is_capped = member.namespace, self._is_capped(member.namespace)
        self._note_held(member, max(demand.held, member.gpus_in_pods() if is_capped else 0))
        if not is_capped:
            return None
        if (before.workers, before.priority) != (demand.workers, demand.priority):
            self.redivide()
        if not any(demand.workers):
            return None
        due = sum(demand.workers[: member.granted]) - member.held
        left = min(self._total - self._held.total(), self._cap(namespace) - self._held[namespace])
        free = 0 if self.unknown else max(0, min(due, left))
        member.is_waiting = free < due
        reason, message = self._explain(member)
        quota = self.quotas.get(namespace)
        return Share(
            workers=member.granted,
            wanted=len(demand.workers),
            free=free,
            reason=reason,
            message=message,
            is_spent=bool(self._spent_monthly_cap(namespace)),
            exceeds_quota=quota is not None and demand.workers[0] > quota.gpus,
        )

    def redivide(self) -> None:
        """Wakes those whose share has changed."""
        members = [each for each in self.members.values() if any(each.demand.workers)]
        claims = [
            Claim(
                namespace=m.namespace,
                workers=m.demand.workers,
                priority=m.demand.priority,
                recent=m.recent,
            )
            for m in members
        ]
        namespaces = {member.namespace for member in members}
        caps = {
            name: 0 if self._spent_monthly_cap(name) else self._cap(name) for name in namespaces
        }
        shares = divide(claims, self._total, caps, lambda name: self._sharing.of(name).weight or 1)
        for member, granted in zip(members, shares, strict=True):
            if granted != member.granted:
                member.granted = granted
                member.wake()

    def refresh(self) -> None:
        """For when a quota or the usage may have changed. A run then tells its latest spend too."""
        self.redivide()
        capped = set(filter(self._is_capped, {each.namespace for each in self.members.values()}))
        awake, self._capped = capped | self._capped, capped
        for member in self.members.values():
            if member.namespace in capped:
                self._note_held(member, max(member.demand.held, member.gpus_in_pods()))
            if (member.held or any(member.demand.workers)) and member.namespace in awake:
                member.wake()

    def next_turn(self) -> None:
        for member in self.members.values():
            member.recent = member.recent * FADE + member.held

    @property
    def _total(self) -> float:
        return math.inf if self._sharing.gpus is None else self._sharing.gpus

    def _cap(self, namespace: str) -> float:
        own, quota = self._sharing.of(namespace).gpus, self.quotas.get(namespace)
        return min(math.inf if own is None else own, quota.gpus if quota else math.inf)

    def _is_capped(self, namespace: str) -> bool:
        hours = self._sharing.gpu_hours_per_month, self._sharing.of(namespace).gpu_hours_per_month
        return min(self._total, self._cap(namespace)) < math.inf or hours != (None, None)

    def _spent_monthly_cap(self, namespace: str) -> str:
        """In words, if it or all namespaces have used up this month's."""
        for whose, caps in (namespace, self._sharing.of(namespace)), (None, self._sharing):
            if (hours := caps.gpu_hours_per_month) is not None and self.usage.hours(whose) >= hours:
                who = f"Namespace {whose} has" if whose else "All namespaces together have"
                return f"{who} spent the {hours:g} GPU hours of {self.usage.month} (UTC)."
        return ""

    def _explain(self, member: Member) -> tuple[str, str]:
        namespace, workers = member.namespace, member.demand.workers
        if member.granted == len(workers) and not member.is_waiting:
            return "", ""
        if message := self._spent_monthly_cap(namespace):
            return "MonthlyCapSpent", message
        if member.granted == len(workers):
            return "GPUCap", self.unknown or "Other experiments' trials have yet to give way."
        own, size = sum(workers[: member.granted]), workers[member.granted]
        peers = (each for each in self.members.values() if each.namespace == namespace)
        taken, cap = sum(sum(m.demand.workers[: m.granted]) for m in peers), self._cap(namespace)
        quota = self.quotas.get(namespace)
        if taken + size <= cap:
            reason, limit = (
                "GPUCap",
                f"All namespaces together may hold {counted(int(self._total), 'GPU')}",
            )
        elif quota and quota.gpus == cap:
            reason, limit = "QuotaExceeded", quota.description
        else:
            reason, limit = "GPUCap", f"Namespace {namespace} may hold {counted(int(cap), 'GPU')}"
        return (
            reason,
            f"{limit}. This experiment's share is {own:g}, and a further trial needs {size:g}.",
        )

    def _note_held(self, member: Member, held: float) -> None:
        has_freed = held < member.held
        self._held[member.namespace] += int(held - member.held)
        member.held = held
        for other in self.members.values() if has_freed else []:
            if other.is_waiting and other is not member:
                other.wake()
