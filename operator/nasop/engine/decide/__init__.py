"""The pure function from a run's state and what is observed to events and actions."""

from nasop.engine.decide.auxiliary import due_task
from nasop.engine.decide.deadlines import stall_deadline, stall_timeout
from nasop.engine.decide.decision import decide
from nasop.engine.decide.desired import DesiredState, abandon_trials, review_spec
from nasop.engine.decide.placement import never_resumed
from nasop.engine.decide.plan import Action, ReconcilePlan
from nasop.engine.decide.retention import Retention, outranked, retention_of
from nasop.engine.decide.slots import demand_of

__all__ = [
    "Action",
    "DesiredState",
    "ReconcilePlan",
    "Retention",
    "abandon_trials",
    "decide",
    "demand_of",
    "due_task",
    "never_resumed",
    "outranked",
    "retention_of",
    "review_spec",
    "stall_deadline",
    "stall_timeout",
]
