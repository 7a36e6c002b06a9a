"""The part of the reducer that concerns the run as a whole: its spec, its stage and its leaders."""

from nasop.api.spec import Spec
from nasop.engine.runtime import runtime_of
from nasop.engine.state import events as e
from nasop.engine.state.ranking import best_of, front_with, is_too_slow, meets_targets, result_of
from nasop.engine.state.state import State
from nasop.engine.state.work import TrialState
from nasop.engine.validation import RETRAIN, SEARCH, first_stage, spec_of
from nasop.network import ModuleInfo

MAX_PAST_OWNERS = 100


def apply_spec(state: State | None, event: e.SpecApplied) -> State:
    written = Spec.model_validate(event.spec)
    manifest = runtime_of(written).completed(state.module if state else None)
    if state is None:
        return State(
            written=written,
            manifest=manifest,
            stage=(stage := first_stage(manifest)),
            spec=spec_of(manifest, stage),
            owner=event.owner,
            generation=event.generation,
            applied=event.at,
            data=runtime_of(manifest).known_data(),
        )
    old, old_trial = state.manifest, state.spec.trial
    state.written, state.manifest = written, manifest
    state.spec = spec_of(manifest, state.stage)
    if event.owner != state.owner:
        state.past_owners = [*state.past_owners, state.owner][-MAX_PAST_OWNERS:]
    state.owner, state.generation, state.applied = event.owner, event.generation, event.at
    lift_halt(state)
    if manifest.search.warm_start != old.search.warm_start:
        state.warm_start = None
    for worker in state.workers.values():
        is_misplaced = worker.aux_task and manifest.hardware != old.hardware
        worker.outdated |= state.spec.trial != old_trial or bool(is_misplaced)
    if manifest.objectives != old.objectives:
        state.on_target = None
        for number in state.finished:
            rank_finished(state, state.trials[number])
    if state.stage == RETRAIN:
        may_fare_better = state.stages[RETRAIN].failed > 0 and state.spec.trial != old_trial
        state.must_search_again |= may_fare_better or _reach(manifest) != _reach(old)
    return state


def note_inspection(state: State, event: e.DataInspected) -> None:
    state.data = event.info
    state.auxiliary.clear_retries()
    if state.runtime.module_name:
        state.module = event.module or ModuleInfo()  # the worker of an older release tells of none
        state.manifest = runtime_of(state.written).completed(state.module)
        state.spec = spec_of(state.manifest, state.stage)


def lift_halt(state: State) -> None:
    state.halt, state.timing_problem = None, ""
    state.auxiliary.clear_retries()
    state.first_fresh_trial = len(state.trials)
    for number in state.active:
        state.trials[number].clear_retries()


def enter_stage(state: State, name: str) -> None:
    assert not state.running
    left, entered = state.stages[state.stage], state.stages[name]
    left.seconds += state.busy_seconds - sum(s.seconds for s in state.stages.values())
    left.gpu_seconds += state.gpu_seconds - sum(s.gpu_seconds for s in state.stages.values())
    left.active, left.paused = state.active, state.paused
    state.active, state.paused = entered.active, entered.paused
    entered.active, entered.paused = set(), set()
    state.stage, state.spec, state.must_search_again = name, spec_of(state.manifest, name), False
    state.first_fresh_trial = len(state.trials)


def note_timings(
    state: State, event: e.ProfileAdvanced | e.CostModelFitted | e.FinalistsTimed
) -> None:
    match event:
        case e.ProfileAdvanced():
            if event.timed > (state.profile.timed if state.profile else 0):
                state.auxiliary.clear_retries()
            state.profile, state.progressed = event, max(state.progressed, event.at)
        case e.CostModelFitted():
            state.cost_model = event
        case e.FinalistsTimed():
            state.auxiliary.clear_retries()
            state.timing_problem = event.problem
            for number, timing in event.timings.items():
                state.trials[number].timing, state.has_timings = timing, True
            if any(is_too_slow(state.spec, state.trials[number]) for number in event.timings):
                state.best_finished, state.finished_front = None, []
                for number in state.finished:
                    rank_finished(state, state.trials[number])


def rank_finished(state: State, trial: TrialState) -> None:
    for name in trial.metrics.keys() & state.metric_names.keys():
        state.metric_names[name] = True
    config = state.config_of(trial)
    if not ((result := result_of(state, config)) and result.is_final):
        return
    rivals = [] if state.best_finished is None else [state.best_finished]
    if best := best_of(state, [*rivals, config]):
        state.best_finished = best.config
    if len(state.spec.objectives) > 1:
        state.finished_front = [member.config for member in front_with(state, {config})]
    is_first = state.on_target is None and trial.stage == SEARCH
    if is_first and meets_targets(state.manifest, result.metrics):
        state.on_target = result.trial.number


def _reach(manifest: Spec) -> object:
    """What decides how far the search goes, and how many of its configs are retrained."""
    budget = manifest.budget.model_dump(exclude={"parallel"})
    return budget, manifest.objectives, manifest.retrain and manifest.retrain.top
