"""What one pass of the loop decides."""

import math
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from nasop.engine.observe import Conclusion
from nasop.engine.state import events as e

Verb = Literal[
    "suggest",
    "fork",
    "catch up",
    "start",
    "read",
    "stop",
    "collect",
    "remove",
    "check",
    "sweep",
    "write",
    "log",
]


class Action(NamedTuple):
    """See reconcile/actions.py. It is decided on every pass until it has had its effect."""

    verb: Verb
    # A worker; for fork, sweep and write a trial; for suggest how many.
    subject: int


@dataclass
class ReconcilePlan:
    now: float
    conclusion: Conclusion | None
    pausing: bool
    aux_task: e.AuxiliaryTask | None  # that is due
    events: list[e.Event] = field(default_factory=list)
    actions: list[Action] = field(default_factory=list)
    next_deadline: float = math.inf

    @property
    def expects_trials(self) -> bool:
        return any(action.verb in ("suggest", "fork", "catch up") for action in self.actions)

    def is_due(self, deadline: float) -> bool:
        """If it is not, the loop is woken when it is."""
        if self.now < deadline:
            self.next_deadline = min(self.next_deadline, deadline)
        return self.now >= deadline
