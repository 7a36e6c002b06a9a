"""When the files that people read are due to be written."""

from nasop.engine.decide.plan import Action, ReconcilePlan
from nasop.engine.state import State

# Files are rewritten whole, so the larger they grow, the longer news waits for company.
LEAST_DELAY = 30.0
MOST_DELAY = 300.0
STEPS_A_SECOND = 20
LOG_BYTES_A_SECOND = 20_000


def plan_records(plan: ReconcilePlan, state: State) -> None:
    for trial in (state.trials[number] for number in sorted(state.unwritten)):
        if trial.attempt is None or (
            trial.unwritten
            and plan.is_due(_due(trial.unwritten[0].time, trial.steps_recorded / STEPS_A_SECOND))
        ):
            plan.actions.append(Action("write", trial.number))
    if state.unlogged:
        is_at_once = not state.log_size or (plan.pausing and not state.running)
        if is_at_once or plan.is_due(
            _due(state.unlogged[0].at, state.log_size / LOG_BYTES_A_SECOND)
        ):
            plan.actions.append(Action("log", 0))


def _due(since: float, for_size: float) -> float:
    return since + min(LEAST_DELAY + for_size, MOST_DELAY)
