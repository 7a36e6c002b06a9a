"""The part of the reducer that takes in an edit of the space or of its points, or a correction."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

from nasop.api.errors import SpecError
from nasop.api.spec import Spec
from nasop.engine.state import events as e
from nasop.engine.state.state import Stage, State
from nasop.engine.state.work import TrialState
from nasop.engine.validation import SUPERNET, changes_space
from nasop.space import Candidate, Space
from nasop.space.edits import Migration, Placement, changes_model


def edit_space(state: State, old: Spec, backfill: dict[str, Any]) -> None:
    """`old` is the manifest that the state has just replaced."""
    new, earlier_backfill = state.manifest, state.backfill
    state.backfill = earlier_backfill | backfill
    if changes_space(old, new) or (old.forbid or []) != (new.forbid or []):
        if state.warm_start and not state.first_warm_start:
            state.first_warm_start = state.warm_start, len(state.earlier_manifests)
        state.earlier_manifests.append(old)
        state.used_up, state.without_gain = None, 0
        state.must_search_again |= state.is_past_search
    elif state.backfill == earlier_backfill:
        return
    state.revision += 1
    if state.module and changes_model(old, new):
        state.stale_module = state.revision
    place_all(state)


def edit_points(state: State, old: Spec) -> None:
    """A point that is new runs next, and one that is gone never does."""
    added, removed = list(state.manifest.search.initial), []
    for point in old.search.initial:
        if point in added:
            added.remove(point)
        else:
            removed.append(point)
    due = len(state.searched)
    state.initial[due:] = [point for point in state.initial[due:] if point not in removed]
    state.points = [point for point in state.points if point not in removed]
    add_points(state, added)


def add_points(state: State, points: list[dict[str, Any]]) -> None:
    state.points += points
    state.must_search_again |= bool(points) and state.is_past_search


def begin_again(state: State, old: Spec) -> None:
    """For a corrected spec. The trials so far stay on record, and count for nothing but time."""
    new = state.manifest
    state.earlier_manifests.append(old)
    state.revision += 1
    state.first_valid_trial, state.is_corrected = len(state.trials), True
    state.stages = {
        name: Stage(seconds=stage.seconds, gpu_seconds=stage.gpu_seconds)
        for name, stage in state.stages.items()
    }
    state.initial, state.without_gain = list(new.search.initial), 0
    state.warnings, state.code_versions, state.metric_names = {}, {}, {}
    state.nodes, state.streaks, state.avoided = {}, {}, {}
    state.warm_start = state.first_warm_start = None
    state.used_up = state.loaded = state.dataset = None
    state.stale_module = state.revision if state.runtime.module_name else 0
    state.data, state.has_read_data = state.runtime.known_data(), False
    if changes_space(old, new) or (old.hardware, old.data, old.retrain) != (
        new.hardware,
        new.data,
        new.retrain,
    ):
        state.profile = state.cost_model = None
    place_all(state)


def place_all(state: State) -> None:
    place(state, state.trials)
    if state.first_warm_start:
        with suppress(SpecError):
            _move_warm_start(state)


def place(state: State, trials: Iterable[TrialState]) -> None:
    """In today's space, those that are of an earlier one. They gain the parameters added since."""

    @cache
    def migration_from(space: int) -> Migration:
        return Migration(state.earlier_manifests[space], state.manifest, state.backfill)

    for trial in trials:
        if trial.space < len(state.earlier_manifests) and trial.stage != SUPERNET:
            trial.placement = Placement({}, fits=False)
            with suppress(SpecError):  # a journal must open, whatever a later release refuses
                _place(state, trial, migration_from(trial.space))


def _place(state: State, trial: TrialState, migration: Migration) -> None:
    trial.parameters = migration.filled(Candidate(trial.decisions, trial.parameters, {}))
    if "parameters" in trial.config:
        trial.config = trial.config | {"parameters": trial.parameters}
    if (origin := state.origin_of(trial)) is trial:
        trial.placement = migration.place(
            Candidate(trial.decisions, trial.parameters, trial.config)
        )
    else:
        trial.placement = origin.placement


def _move_warm_start(state: State) -> None:
    """It is not read again, as the earlier runs may be gone."""
    assert state.first_warm_start
    start, version = state.first_warm_start
    old = state.earlier_manifests[version]
    space, migration = Space(old), Migration(old, state.manifest, state.backfill)

    def moved(result: e.ConfigResult) -> e.ConfigResult:
        with suppress(SpecError):
            found = space.replay(result.decisions)
            placed = migration.place(replace(found, parameters=migration.filled(found)))
            return replace(result, decisions=placed.decisions, fits=placed.fits and result.fits)
        return replace(result, fits=False)

    state.warm_start = replace(start, trials=list(map(moved, start.trials)))
