"""The part of the reducer that takes in a trial's steps."""

from nasop.engine.state import checkpoint_reducer, leader_reducer, usage
from nasop.engine.state import events as e
from nasop.engine.state.ranking import outscores, point_of
from nasop.engine.state.state import State
from nasop.engine.state.work import Checkpoint, Step, TrialState
from nasop.records import Row

# A curve keeps its first half this long, and is thinned after that. The journal keeps the rest.
MAX_CURVE = 512
MAX_RECORDS = 64
MAX_METRIC_NAMES = 500


def note_progress(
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


def skip(trial: TrialState, event: e.StepSkipped) -> None:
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


def add(state: State, trial: TrialState, event: e.StepReported) -> None:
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
    note_progress(state, trial, event)
    if trial.outcome:  # metrics that came late for its last step
        state.results.append(trial.number)
        leader_reducer.rank_finished(state, trial)


def _keep_row(state: State, trial: TrialState, event: e.StepReported) -> None:
    count, attempt = trial.steps_recorded, trial.attempts
    row = Row(count, event.step, attempt, event.at, event.metrics, event.histograms)
    trial.unwritten.append(row)
    state.unwritten[trial.number] = None


def forget_rows(state: State, trial: TrialState, steps: int) -> None:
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
