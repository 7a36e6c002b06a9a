"""How each event changes the state."""

from typing import assert_never

from nasop.engine.state import (
    checkpoint_reducer,
    edit_reducer,
    node_reducer,
    run_reducer,
    step_reducer,
    trial_reducer,
    usage,
    worker_reducer,
)
from nasop.engine.state import events as e
from nasop.engine.state.state import State
from nasop.engine.state.work import Checkpoint
from nasop.store import layout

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
            step_reducer.add(state, state.trials[event.trial], event)
        case e.StepSkipped():
            step_reducer.skip(state.trials[event.trial], event)
        case e.CheckpointSaved():
            step_reducer.note_progress(state, state.trials[event.trial], event)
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
            trial.log = event.key or trial.log
            if not trial.message.endswith(event.last_lines):
                trial.message += f"\n{event.last_lines}"
        case e.WorkerEnded():
            worker_reducer.release(state, state.workers.pop(event.worker))
        case e.CheckpointsSwept():
            checkpoint_reducer.forget(state, state.trials[event.trial], event)
        case e.RecordsFiled():
            step_reducer.forget_rows(state, state.trials[event.trial], event.steps)
        case e.RunLogged():
            del state.unlogged[: event.events]
            state.log_size = event.size
        case _:
            assert_never(event)
    return state
