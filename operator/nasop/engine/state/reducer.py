"""How each event changes the state."""

from typing import assert_never

from nasop.engine.state import (
    checkpoint_reducer,
    edit_reducer,
    leader_reducer,
    node_reducer,
    run_reducer,
    trial_reducer,
    usage,
    worker_reducer,
)
from nasop.engine.state import events as e
from nasop.engine.state.ranking import outscores, point_of
from nasop.engine.state.state import State
from nasop.engine.state.work import Checkpoint, Step, TrialState
from nasop.records import Row
from nasop.store import layout

# A curve keeps its first half this long, and is thinned after that. The journal keeps the rest.
MAX_CURVE = 512
MAX_RECORDS = 64
MAX_METRIC_NAMES = 500

_PROGRESS = (
    e.SpecApplied,
    e.Requested,
    e.StopChanged,
    e.StepReported,
    e.CheckpointSaved,
    e.TrialEnded,
)


def apply_event(state: State | None, event: e.Event) -> State:
    """Changes `state` in place. It is None before a run's first event."""
    if isinstance(event, e.SpecApplied):
        state = run_reducer.apply_spec(state, event)
    assert state, "a journal starts with its spec"
    if isinstance(event, e.Notable):
        state.unlogged.append(event)
    if isinstance(event, _PROGRESS):
        state.progressed = max(state.progressed, event.at)
    match event:
        case e.SpecApplied():
            pass
        case e.Requested():
            state.requests += 1
            run_reducer.lift_halt(state)
            edit_reducer.add_points(state, [] if event.point is None else [event.point])
        case e.PointSkipped():
            del state.points[0]
            state.skipped_point = event.message
        case e.Notified():
            state.notified["stall" if event.event == "stalled" else "end"] = event
        case e.StopChanged():
            state.stopped_by = event.flags
            if not event.flags:
                run_reducer.lift_halt(state)
        case e.Halted():
            state.halt = event
        case e.Warned():
            state.warnings.setdefault(event.kind, event.message)
        case e.NodeAvoided():
            node_reducer.avoid(state, event)
        case e.NodeReadmitted():
            node_reducer.readmit(state, event.node)
        case e.DatasetSeen():
            state.dataset = event.digest
        case e.DataInspected():
            run_reducer.note_inspection(state, event)
        case e.TrialTested():
            state.trials[event.trial].tested = event
            state.auxiliary.clear_retries()
        case e.ProfileAdvanced() | e.CostModelFitted() | e.FinalistsTimed():
            run_reducer.note_timings(state, event)
        case e.SpaceUsedUp():
            state.used_up = event
        case e.WarmStarted():
            state.warm_start = event
        case e.CheckpointFound():
            state.loaded = event.start
            state.warnings |= {"load": event.warning} if event.warning else {}
        case e.StageEntered():
            run_reducer.enter_stage(state, event.stage)
        case e.TrialCreated():
            trial_reducer.create(state, event)
        case e.TrialPaused():
            trial_reducer.pause(state, state.trials[event.trial], event.message)
        case e.TrialResumed():
            trial_reducer.resume(state, state.trials[event.trial])
        case e.WorkerLaunched():
            worker_reducer.launch(state, event)
        case e.CodeSeen():
            worker_reducer.note_code(state, state.workers[event.worker], event.version)
        case e.WorkerAssigned():
            worker_reducer.assign(state, state.workers[event.worker], event)
        case e.AttemptStarted():
            worker_reducer.start_attempt(state, state.work(event.trial), event)
        case e.NothingRestored():
            worker_reducer.start_from_nothing(state, state.trials[event.trial])
        case e.TrainingBegan():
            usage.begin_training(state, state.trials[event.trial], event.at)
        case e.StepReported():
            _add_step(state, state.trials[event.trial], event)
        case e.StepSkipped():
            _skip_step(state.trials[event.trial], event)
        case e.CheckpointSaved():
            _note_progress(state, state.trials[event.trial], event)
        case e.CheckpointUploaded():
            uploaded = Checkpoint(event.checkpoint, event.step, is_reported=False)
            checkpoint_reducer.add(state, state.trials[event.trial], uploaded)
        case e.FolderSaved():
            state.trials[event.trial].checkpoints.clear()
            saved = Checkpoint(layout.full_name(event.trial, event.save), None, is_reported=False)
            checkpoint_reducer.add(state, state.trials[event.trial], saved)
        case e.StillRunning():
            for work, attempt in state.all_open_attempts():
                if work.number in event.trials:
                    attempt.seen = event.at
        case e.AttemptEnded():
            worker_reducer.end_attempt(state, state.work(event.trial), event)
        case e.TrialSetBack():
            worker_reducer.note_retry(state, state.work(event.trial), event)
        case e.TrialEnded():
            trial_reducer.end(state, state.trials[event.trial], event)
        case e.LogSaved():
            trial = state.trials[event.trial]
            trial.log = event.key
            if event.last_lines:
                trial.message += f"\n{event.last_lines}"
        case e.WorkerEnded():
            worker_reducer.release(state, state.workers.pop(event.worker))
        case e.CheckpointsSwept():
            checkpoint_reducer.forget(state, state.trials[event.trial], event)
        case e.RecordsFiled():
            _forget_rows(state, state.trials[event.trial], event.steps)
        case e.RunLogged():
            del state.unlogged[: event.events]
            state.log_size = event.size
        case _:
            assert_never(event)
    return state


def _note_progress(
    state: State, trial: TrialState, event: e.StepReported | e.CheckpointSaved
) -> None:
    assert trial.attempt
    trial.attempt.sequence, trial.attempt.step = event.sequence, event.step
    trial.attempt.seen = max(trial.attempt.seen, event.at)
    # A program that is killed at the same step each time repeats its steps, and gets nowhere.
    if event.checkpoint:
        trial.attempt.saved = trial.attempt.gpu_seconds(event.at)
        checkpoint_reducer.add(state, trial, Checkpoint(event.checkpoint, event.step))
    elif event.step > trial.furthest_step:
        trial.clear_retries()
    trial.furthest_step = max(trial.furthest_step, event.step)


def _skip_step(trial: TrialState, event: e.StepSkipped) -> None:
    assert trial.attempt
    trial.attempt.sequence, trial.attempt.step = event.sequence, event.step
    trial.attempt.seen = max(trial.attempt.seen, event.at)
    trial.attempt.skipped += 1
    trial.no_number = trial.no_number or event.message


def _withdraw_steps(trial: TrialState, event: e.StepReported) -> None:
    """Those of its own attempt that a step replaces."""
    attempt = trial.attempt
    assert attempt
    if event.replaces == "step" and attempt.has_stepped and trial.records[-1] == trial.latest:
        trial.records.pop()
    elif event.replaces == "attempt" and attempt.has_stepped:
        trial.records = [step for step in trial.records if step.number <= attempt.after_step]
        trial.curve = [entry for entry in trial.curve if entry[0] <= attempt.after_step]
    attempt.after_step = min(attempt.after_step, event.step - 1)


def _add_step(state: State, trial: TrialState, event: e.StepReported) -> None:
    objective = state.spec.objectives[0]
    assert event.metrics[objective.metric] is not None
    _withdraw_steps(trial, event)
    trial.no_number = ""
    if not trial.steps_recorded:
        trial.first_epoch = event.first_epoch
    further = state.spec.steering_metrics[1:]
    trial.standing |= {name: event.metrics[name] for name in further if name in event.metrics}
    while trial.curve and trial.curve[-1][0] >= event.step:
        trial.curve.pop()
    trial.curve.append((event.step, point_of(state.spec, trial.standing | event.metrics)))
    if len(trial.curve) > MAX_CURVE:
        del trial.curve[MAX_CURVE // 2 : -1 : 2]

    trial.steps_recorded += 1
    _keep_row(state, trial, event)
    _measure_pace(trial, event)
    usage.time_step(trial, event)
    step = Step(event.step, event.metrics, event.checkpoint)
    if trial.latest and step.number <= trial.latest.number and not _amends(step, trial.latest):
        checkpoint_reducer.forget_steps(trial, step.number)
    _drop_replaced_records(trial, step)
    trial.latest = step
    if not trial.records or outscores(objective, step, trial.records[-1]):
        trial.records.append(step)
        del trial.records[:-MAX_RECORDS]
    if (old := trial.inherited) and (
        step.number >= old.number or (objective.use == "best" and outscores(objective, step, old))
    ):
        trial.inherited = None
    for name in step.metrics:
        if len(state.metric_names) < MAX_METRIC_NAMES:
            state.metric_names.setdefault(name, False)
    _note_progress(state, trial, event)
    if trial.outcome:  # metrics that came late for its last step
        state.results.append(trial.number)
        leader_reducer.rank_finished(state, trial)


def _keep_row(state: State, trial: TrialState, event: e.StepReported) -> None:
    count, attempt = trial.steps_recorded, trial.attempts
    row = Row(count, event.step, attempt, event.at, event.metrics, event.histograms)
    trial.unwritten.append(row)
    state.unwritten[trial.number] = None


def _forget_rows(state: State, trial: TrialState, steps: int) -> None:
    trial.unwritten = [row for row in trial.unwritten if row.report > steps]
    if not trial.unwritten:
        state.unwritten.pop(trial.number, None)


def _measure_pace(trial: TrialState, event: e.StepReported) -> None:
    attempt = trial.attempt
    assert attempt
    step, since = attempt.paced or (event.step - 1, attempt.began or attempt.started)
    if event.at > since and event.step != step:
        attempt.pace = (event.step - step) / (event.at - since) if event.step > step else None
        attempt.paced = event.step, event.at


def _drop_replaced_records(trial: TrialState, step: Step) -> None:
    """An attempt replaces what earlier ones reported. All of its own reports count."""
    assert trial.attempt
    scored = trial.scored
    if not trial.attempt.has_stepped:
        trial.attempt.has_stepped = True
        # Nothing goes back past a checkpoint that is whole, and a score must not outlive its own.
        if scored and scored.number > step.number and not scored.checkpoint:
            trial.inherited = scored
        trial.records = [record for record in trial.records if record.number < step.number]
    elif trial.records and (last := trial.records[-1]) == trial.latest and _amends(step, last):
        trial.records.pop()


def _amends(step: Step, earlier: Step) -> bool:
    """Whether it is the same report again, with metrics that came late."""
    return step.number == earlier.number and step.metrics.items() >= earlier.metrics.items()
