"""The decision function: from a state and what is observed to events and actions. It is pure."""

from nasop.engine.decide.auxiliary import due_task
from nasop.engine.decide.deadlines import watch_attempts, watch_last_tasks, watch_run
from nasop.engine.decide.lifecycle import next_steps
from nasop.engine.decide.nodes import watch_nodes
from nasop.engine.decide.placement import Fill, fill_slots, free_workers, idle_workers, place_task
from nasop.engine.decide.plan import Action, ReconcilePlan
from nasop.engine.decide.records import plan_records
from nasop.engine.decide.retention import outranked
from nasop.engine.decide.slots import wanted_trials
from nasop.engine.observe import ObservedState
from nasop.engine.state import State
from nasop.engine.state import events as e
from nasop.engine.suggest import conclude, enter


def decide(state: State, observed: ObservedState, fill: Fill) -> ReconcilePlan:
    """With events, there are no actions: record the events and ask again."""
    conclusion, next_stage = conclude(state, observed)
    pausing = bool(observed.stopped_by or conclusion or next_stage)
    plan = ReconcilePlan(observed.now, conclusion, pausing, due_task(state, observed, conclusion))
    if observed.stopped_by != state.stopped_by:
        plan.events.append(e.StopChanged(at=observed.now, flags=observed.stopped_by))
        return plan

    if stopped_trials := sorted(observed.stopped_trials & (state.active | state.paused)):
        plan.events += [
            e.TrialEnded(at=plan.now, trial=number, outcome="Pruned", message="Stopped by hand.")
            for number in stopped_trials
        ]
        return plan

    watch_nodes(plan, state, observed)
    if plan.events:
        return plan

    if next_stage and not state.workers:
        plan.events += enter(state, next_stage, observed.now)
        return plan
    trials = [] if plan.pausing else wanted_trials(state, observed)
    watch_attempts(plan, state, observed)
    if not plan.pausing:
        watch_run(plan, state, observed)
    if not plan.events:
        free_workers(plan, state, observed)
    if not plan.events:
        watch_last_tasks(plan, state, observed)
        place_task(plan, state, observed)
    if not (plan.events or plan.pausing or state.preparation):
        fill_slots(plan, state, observed, trials, fill)
    if plan.events:
        plan.actions.clear()
        return plan

    wanted: set[e.WorkId] = {trial.number for trial in trials if not trial.is_leaving_pack}
    if plan.aux_task and plan.aux_task == state.auxiliary.task:
        wanted.add(state.auxiliary.number)
    kept = idle_workers(state, observed) if plan.expects_trials else []
    for worker in state.workers.values():
        if worker not in kept:
            verbs = next_steps(plan, state, observed, worker, wanted)
            plan.actions += [Action(verb, worker.number) for verb in verbs]
    for number, view in observed.workers.items():
        if number not in state.workers and not view.stopping:
            plan.actions.append(Action("remove", number))
    plan.actions += [Action("sweep", number) for number in state.unswept | outranked(state)]
    plan_records(plan, state)
    return plan
