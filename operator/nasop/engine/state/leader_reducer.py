"""The part of the reducer that keeps the leaders, and counts the trials that have beaten none."""

from nasop.engine.state.ranking import (
    Result,
    best_of,
    finalists,
    front_with,
    is_feasible,
    losses,
    meets_targets,
    result_of,
)
from nasop.engine.state.state import State
from nasop.engine.state.work import Point, TrialState
from nasop.engine.validation import SEARCH


def rank_finished(state: State, trial: TrialState) -> None:
    for name in trial.metrics.keys() & state.metric_names.keys():
        state.metric_names[name] = True
    config = trial.config_number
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


def rank_again(state: State) -> None:
    state.best_finished, state.finished_front, state.on_target = None, [], None
    with state.trials.only_reading():
        for number in state.finished:
            rank_finished(state, state.trials[number])


def reconsider(state: State, config: int) -> None:
    """Its trials have changed, so a lead that it had may be gone."""
    on_target = None if state.on_target is None else state.trials[state.on_target].config_number
    if config in (state.best_finished, on_target, *state.finished_front):
        rank_again(state)
        leaders = (result_of(state, each) for each in state.searched)
        state.record_losses = []
        with state.trials.only_reading():
            for result in filter(None, leaders):
                if result.is_final:
                    _sets_record(state, result)


def note_seed(state: State, trial: TrialState) -> None:
    """One of `confirm` has ended, which can also cost a config its lead."""
    if all(each.outcome for each in state.repeats_of(trial.config_number)):
        state.complete_confirmations.add(trial.config_number)
    if trial.config_number in state.complete_confirmations:
        rank_again(state)


def withdraw_confirmation(state: State, config: int) -> None:
    """A retry has replaced the config's result, as after a mended bug, so it is confirmed anew."""
    if state.confirmations.pop(config, None) is not None:
        rank_again(state)


def note_finalists(state: State) -> None:
    """As retraining begins. With `confirm`, an earlier finalist that it has rejected cannot win."""
    retrain, before = state.manifest.retrain, state.finalists
    assert retrain
    chosen = finalists(state, retrain.top) if state.manifest.confirm else None
    state.finalists = (
        None if chosen is None else {state.origin_of(r.trial).config_number for r in chosen}
    )
    if state.finalists != before:
        rank_again(state)


def note_rest(state: State, trial: TrialState) -> None:
    """It has ended or been paused. Each config counts against `budget.patience` once."""
    repeats = state.repeats_of(trial.config_number)
    if trial.stage != SEARCH or any(each.number in state.active for each in repeats):
        return
    if (result := result_of(state, trial.config_number)) and _sets_record(state, result):
        state.without_gain = 0
    elif not repeats[0].has_rested:
        state.without_gain += 1
    repeats[0].has_rested = True


def _sets_record(state: State, result: Result) -> bool:
    """With several objectives, any that moves the front does."""
    point = losses(state.spec, result.metrics)
    if not is_feasible(state.spec, result.metrics) or None in point:
        return False
    if any(_is_as_good(record, point) for record in state.record_losses):
        return False
    standing = (record for record in state.record_losses if not _is_as_good(point, record))
    state.record_losses = [*standing, point]
    return True


def _is_as_good(left: Point, right: Point) -> bool:
    return all((a or 0) <= (b or 0) for a, b in zip(left, right, strict=True))
