"""What the state does not hold: the time, the workers, the stop flags, and what is spent."""

from nasop.engine.observe.budget import (
    Spend,
    auxiliary_spent,
    duration_left,
    end_of_saving,
    forecast,
    gpu_seconds_left,
    run_time_left,
    shares_left,
    spent,
    time_limit,
    timeout_left,
)
from nasop.engine.observe.conclusion import (
    STREAK,
    Conclusion,
    conclude_stage,
    has_too_many_failures,
)
from nasop.engine.observe.context import RunContext
from nasop.engine.observe.observed import ObservedState
from nasop.engine.observe.observer import Observer
from nasop.engine.observe.requests import Requests
from nasop.engine.observe.share import Demand, Share
from nasop.engine.observe.stopfiles import StopFiles
from nasop.engine.observe.waiting import (
    CLAIM_PATIENCE,
    active_work,
    last_progress,
    retry_time,
    standstill,
    waits,
)

__all__ = [
    "CLAIM_PATIENCE",
    "STREAK",
    "Conclusion",
    "Demand",
    "ObservedState",
    "Observer",
    "Requests",
    "RunContext",
    "Share",
    "Spend",
    "StopFiles",
    "active_work",
    "auxiliary_spent",
    "conclude_stage",
    "duration_left",
    "end_of_saving",
    "forecast",
    "gpu_seconds_left",
    "has_too_many_failures",
    "last_progress",
    "retry_time",
    "run_time_left",
    "shares_left",
    "spent",
    "standstill",
    "time_limit",
    "timeout_left",
    "waits",
]
