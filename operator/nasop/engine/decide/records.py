"""When the files that people read are due to be written."""

from itertools import islice

from nasop.engine.decide.plan import Action, ReconcilePlan
from nasop.engine.state import State, TrialState

# Files are rewritten whole, so the larger one grows, the less often it is written.
MIN_DELAY = 30.0
MAX_DELAY = 300.0
STEPS_A_SECOND = 20
LOG_BYTES_A_SECOND = 20_000
MAX_WRITES = 12  # that one pass asks for, so that a backlog does not slow it
MAX_UNLOGGED = 5000  # events, which take room in memory and in each snapshot


def plan_records(plan: ReconcilePlan, state: State) -> None:
    trials = (state.trials[number] for number in state.unwritten)
    due = (trial for trial in trials if _are_rows_due(plan, trial))
    plan.actions += [Action("write", trial.number) for trial in islice(due, MAX_WRITES)]
    if state.unlogged:
        is_at_once = not state.log_size or (plan.pausing and not state.running)
        is_at_once |= len(state.unlogged) >= MAX_UNLOGGED
        if is_at_once or plan.is_due(
            _due(state.unlogged[0].at, state.log_size / LOG_BYTES_A_SECOND)
        ):
            plan.actions.append(Action("log", 0))


def _are_rows_due(plan: ReconcilePlan, trial: TrialState) -> bool:
    if trial.attempt is None or not trial.unwritten:
        return trial.attempt is None
    return plan.is_due(_due(trial.unwritten[0].time, trial.steps_recorded / STEPS_A_SECOND))


def _due(since: float, for_size: float) -> float:
    return since + min(MIN_DELAY + for_size, MAX_DELAY)
