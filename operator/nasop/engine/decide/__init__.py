"""The pure function from a run's state and what is observed to events and actions."""

from nasop.engine.decide.auxiliary import explain_exit, is_open, read_finding
from nasop.engine.decide.decision import decide, stall_timeout
from nasop.engine.decide.desired import DesiredState, review_spec
from nasop.engine.decide.plan import Action, ReconcilePlan
from nasop.engine.decide.retention import may_have_strays, outranked, unneeded

__all__ = [
    "Action",
    "DesiredState",
    "ReconcilePlan",
    "decide",
    "explain_exit",
    "is_open",
    "may_have_strays",
    "outranked",
    "read_finding",
    "review_spec",
    "stall_timeout",
    "unneeded",
]
