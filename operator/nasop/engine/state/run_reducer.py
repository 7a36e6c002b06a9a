"""The part of the reducer that concerns the run as a whole: its spec and its stage."""

from nasop.api.spec import Spec
from nasop.engine.runtime import runtime_of
from nasop.engine.state import edit_reducer, leader_reducer
from nasop.engine.state import events as e
from nasop.engine.state.ranking import is_too_slow
from nasop.engine.state.state import State
from nasop.engine.validation import CONFIRM, RETRAIN, first_stage, spec_of
from nasop.network import ModuleInfo

MAX_PAST_OWNERS = 100


def apply_spec(state: State | None, event: e.SpecApplied) -> State:
    written = Spec.model_validate(event.spec)
    if state and event.corrects:
        state.module = None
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
            initial=list(manifest.search.initial),
        )
    old, old_trial = state.manifest, state.spec.trial
    state.written, state.manifest = written, manifest
    if event.corrects:
        enter_stage(state, first_stage(manifest))
    state.spec = spec_of(manifest, state.stage)
    if event.owner != state.owner:
        state.past_owners = [*state.past_owners, state.owner][-MAX_PAST_OWNERS:]
    state.owner, state.generation, state.applied = event.owner, event.generation, event.at
    lift_halt(state)
    if _sources(manifest) != _sources(old):
        state.warm_start = state.first_warm_start = None
    if event.corrects:
        edit_reducer.begin_again(state, old)
    else:
        edit_reducer.edit_space(state, old, event.backfill)
        edit_reducer.edit_points(state, old)
    for worker in state.workers.values():
        is_misplaced = worker.aux_task and manifest.hardware != old.hardware
        worker.outdated |= state.spec.trial != old_trial or bool(is_misplaced)
    if (manifest.objectives, manifest.confirm) != (old.objectives, old.confirm):
        leader_reducer.rank_again(state)
    if state.is_past_search:
        may_fare_better = state.stages[RETRAIN].failed > 0 and state.spec.trial != old_trial
        state.must_search_again |= may_fare_better or _reach(manifest) != _reach(old)
    return state


def note_inspection(state: State, event: e.DataInspected) -> None:
    state.data, state.has_read_data = event.info, True
    state.auxiliary.clear_retries()
    if state.runtime.module_name:
        state.module = event.module or ModuleInfo()  # the worker of an older release tells of none
        state.manifest = runtime_of(state.written).completed(state.module)
        state.spec = spec_of(state.manifest, state.stage)
        state.stale_module = 0
        edit_reducer.place_all(state)
        state.revision += 1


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
    if name == RETRAIN:
        leader_reducer.note_finalists(state)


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
                if state.trials[number].stage == CONFIRM:  # the search had the very same network
                    origin = state.origin_of(state.trials[number])
                    for trial in state.repeats_of(origin.config_number):
                        trial.timing = timing
            if any(is_too_slow(state.spec, state.trials[number]) for number in event.timings):
                leader_reducer.rank_again(state)


def _sources(manifest: Spec) -> object:
    return manifest.search.warm_start, manifest.search.members


def _reach(manifest: Spec) -> object:
    """What decides how far the search goes, and which of its configs are trained again."""
    budget = manifest.budget.model_dump(exclude={"parallel"})
    confirm = manifest.confirm and manifest.confirm.model_dump(exclude={"budget": {"parallel"}})
    return budget, manifest.objectives, confirm, manifest.retrain and manifest.retrain.top
