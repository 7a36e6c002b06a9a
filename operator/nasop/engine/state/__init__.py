"""A run's events, the state that they give, and the journal that stores them."""

from nasop.engine.state import events
from nasop.engine.state.endings import (
    MAX_KILLS,
    fail,
    finish,
    give_up,
    halt_for,
    own_resources,
    read_ending,
    retry_later,
)
from nasop.engine.state.events import WarmStarted
from nasop.engine.state.lookup import (
    NotFound,
    NotStarted,
    check_store_exists,
    find_earlier,
    find_state,
    list_runs,
    read_versions,
)
from nasop.engine.state.ranking import (
    Result,
    Standing,
    best_result,
    excesses,
    finalists,
    is_feasible,
    is_too_slow,
    loss,
    losses,
    meets_targets,
    pareto_front,
    point_of,
    rank,
    result_of,
    to_confirm,
)
from nasop.engine.state.reducer import apply_event
from nasop.engine.state.state import State, Worker
from nasop.engine.state.step_reducer import MAX_METRIC_NAMES
from nasop.engine.state.store import Outdated, StateStore, append_events, catch_up, read_state
from nasop.engine.state.usage import split
from nasop.engine.state.work import Attempt, AuxiliaryState, Point, Span, TrialState, Work

__all__ = [
    "MAX_KILLS",
    "MAX_METRIC_NAMES",
    "Attempt",
    "AuxiliaryState",
    "NotFound",
    "NotStarted",
    "Outdated",
    "Point",
    "Result",
    "Span",
    "Standing",
    "State",
    "StateStore",
    "TrialState",
    "WarmStarted",
    "Work",
    "Worker",
    "append_events",
    "apply_event",
    "best_result",
    "catch_up",
    "check_store_exists",
    "events",
    "excesses",
    "fail",
    "finalists",
    "find_earlier",
    "find_state",
    "finish",
    "give_up",
    "halt_for",
    "is_feasible",
    "is_too_slow",
    "list_runs",
    "loss",
    "losses",
    "meets_targets",
    "own_resources",
    "pareto_front",
    "point_of",
    "rank",
    "read_ending",
    "read_state",
    "read_versions",
    "result_of",
    "retry_later",
    "split",
    "to_confirm",
]
