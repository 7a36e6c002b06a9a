"""The part of the reducer that begins and ends trials, and keeps track of those of each config."""

from nasop.engine.state import checkpoint_reducer, edit_reducer, leader_reducer, node_reducer, usage
from nasop.engine.state import events as e
from nasop.engine.state.state import State
from nasop.engine.state.work import TrialState
from nasop.engine.validation import CONFIRM, SEARCH, STAGES
from nasop.store import layout


def create(state: State, event: e.TrialCreated) -> None:
    assert event.trial == len(state.trials)
    in_a_row = event.trial // state.spec.trials_per_config
    trial = TrialState(
        number=event.trial,
        seed=event.seed,
        stage=event.stage,
        parents=event.parents,
        decisions=event.decisions,
        parameters=event.parameters,
        config=event.config,
        size=event.size,
        inherits=event.inherits and layout.full_name(event.parents[0], event.inherits),
        start=event.start,
        value_format=event.value_format,
        config_number=in_a_row if event.config_number is None else event.config_number,
        retry_of=event.retry_of,
        space=len(state.earlier_manifests),
    )
    state.trials.append(trial)
    is_due = event.stage == state.stage
    (state.active if is_due else state.stages[event.stage].active).add(trial.number)
    state.must_search_again |= STAGES.index(event.stage) < STAGES.index(state.stage)
    if event.inherits or (event.start and event.parents):
        state.children.add(trial.number)
    if event.stage == SEARCH and (event.is_added or event.retry_of is not None):
        state.requested.add(trial.number)
    if event.retry_of is None:
        _join(state, trial, event.is_added)
        source = state.origin_of(trial)
    else:
        source = state.trials[event.retry_of]
        source.retried_by, trial.repeat = trial.number, source.repeat
        if not state.holder_of(trial).has_result:
            _take_over(state, trial)
    trial.space, trial.memory = source.space, source.memory
    edit_reducer.place(state, [trial])
    leader_reducer.reconsider(state, trial.config_number)


def pause(state: State, trial: TrialState, message: str) -> None:
    state.active.remove(trial.number)
    state.requested.discard(trial.number)
    state.paused.add(trial.number)
    trial.message = message
    state.results.append(trial.number)
    leader_reducer.note_rest(state, trial)
    node_reducer.note_rest(state, trial)


def resume(state: State, trial: TrialState) -> None:
    state.paused.remove(trial.number)
    state.active.add(trial.number)
    trial.clear_retries()
    trial.message = ""


def end(state: State, trial: TrialState, event: e.TrialEnded) -> None:
    assert trial.outcome is None
    trial.outcome, trial.cause, trial.message = event.outcome, event.cause, event.message
    trial.ended = event.at
    trial.clear_retries()
    del trial.records[:-1]
    if event.outcome == "Succeeded":
        trial.inherited = None
    for numbers in state.active, state.paused, state.children, state.requested:
        numbers.discard(trial.number)
    if trial.inherits:
        checkpoint_reducer.mark_unswept(state, state.trials[trial.parents[0]])
    state.results.append(trial.number)
    state.finished.append(trial.number)
    state.finished_seconds += trial.seconds
    usage.settle_trial(state, trial)
    if not trial.steps_recorded:
        state.unwritten[trial.number] = None  # it gets its files all the same
    state.outcomes[event.outcome] = state.outcomes.get(event.outcome, 0) + 1
    if event.cause:
        state.failures.setdefault(event.cause, []).append(trial.number)
    if not state.counts(trial) and _supersedes(trial, state.holder_of(trial)):
        _take_over(state, trial)
        leader_reducer.reconsider(state, trial.config_number)
    if state.counts(trial):
        state.stages[trial.stage].failed += event.outcome == "Failed"
    if trial.stage == CONFIRM:
        leader_reducer.note_seed(state, trial)
    leader_reducer.rank_finished(state, trial)
    leader_reducer.note_rest(state, trial)
    node_reducer.note_rest(state, trial)
    checkpoint_reducer.offer_for_sweeping(state, trial)


def _join(state: State, trial: TrialState, is_added: bool) -> None:
    stage = state.stages[trial.stage]
    if trial.config_number == len(state.repeats):
        if is_added:
            point, place = state.points.pop(0), len(stage.configs)
            if place < len(state.initial):  # those that are still to come move up
                state.initial.insert(place, point)
            state.skipped_point = ""
        state.repeats.append([])
        stage.configs.append(trial.config_number)
        if trial.stage == CONFIRM:
            state.confirmations[state.origin_of(trial).config_number] = trial.config_number
    repeats = state.repeats[trial.config_number]
    trial.repeat = len(repeats)
    repeats.append(trial.number)
    stage.trials += 1


def _take_over(state: State, retry: TrialState) -> None:
    repeats = state.repeats[retry.config_number]
    earlier, repeats[retry.repeat] = state.trials[repeats[retry.repeat]], retry.number
    state.stages[retry.stage].failed -= earlier.outcome == "Failed"
    state.results.append(retry.number)
    retry.has_rested = earlier.has_rested
    if earlier.has_result:
        state.revision += 1  # or a scheduler would go on measuring others by it
        leader_reducer.withdraw_confirmation(state, retry.config_number)


def _supersedes(retry: TrialState, earlier: TrialState) -> bool:
    """A retry replaces a result if it succeeded, or got as far as an earlier pruned trial."""
    if retry.outcome == "Succeeded" or not (retry.has_result and retry.latest and earlier.latest):
        return retry.outcome == "Succeeded"
    return earlier.outcome == "Pruned" and retry.latest.number >= earlier.latest.number
