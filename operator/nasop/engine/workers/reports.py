"""A worker's report, turned into events and judged step by step."""

from dataclasses import replace

from nasop.engine.observe import RunContext
from nasop.engine.runtime import STOP_FLAG
from nasop.engine.state import TrialState, fail, loss, meets_targets, point_of, read_ending
from nasop.engine.state import events as e
from nasop.engine.suggest import SchedulerDriver
from nasop.engine.util import last_lines, printable
from nasop.engine.validation import misfit_in_size
from nasop.protocol import MAX_METRICS, Cause, Metrics, Report, Update
from nasop.store import layout

# Once a trial has recorded this many steps, a report leaves only its best and its last.
UNTHINNED_STEPS = 256
# Each late metric records its step anew, so a program must not be able to add them for ever.
MAX_AMENDED_METRICS = 2 * MAX_METRICS


class ReportHandler:
    """Takes one report of an open attempt. Whatever it repeats is dropped."""

    def __init__(
        self, context: RunContext, scheduler: SchedulerDriver, trial: TrialState, at: float
    ) -> None:
        self._context = context
        self._scheduler = scheduler
        self._trial = trial
        self._at = at
        self._spec = context.state.spec
        self._objective = self._spec.objectives[0]
        self._held: list[e.StepReported] = []  # steps that thinning may yet drop

    def take(self, report: Report) -> None:
        trial, record = self._trial, self._context.record
        assert trial.attempt
        self._context.observer.hear(trial.attempt.instance, report.progress)
        if report.warning:
            self._context.warnings["worker"] = printable(report.warning)
        if report.dataset:
            self._take_dataset(report.dataset)
        if report.startup is not None and trial.attempt.began is None:
            began = min(trial.attempt.started + report.startup, self._at)
            record(e.TrainingBegan(at=began, trial=trial.number))
        for step, update in _numbered(trial, self._objective.metric, report.updates):
            if not (update.amends or self._context.state.runtime.speaks_protocol):
                printed = update.sequence / 1e9  # a line's number is its time
                number = None if trial.outcome else step
                self._context.observer.note_step(trial.attempt, printed, number)
            if trial.outcome and not update.amends:
                continue
            if update.metrics:
                self._take_step(step, update)
            else:
                self._take_checkpoint(step, update)
        self._record_held()
        if report.ending:
            record(e.AttemptEnded(at=self._at, trial=trial.number))
            if not trial.outcome:
                record(read_ending(self._spec, trial, report.ending, self._at))
            if (log := report.ending.log) is not None:
                shown = (
                    last_lines(log.encode(errors="replace")) if trial.outcome == "Failed" else ""
                )
                key = layout.log_key(trial.number, trial.attempts)
                record(e.LogSaved(trial=trial.number, key=key, last_lines=shown))

    def _take_dataset(self, digest: str) -> None:
        state = self._context.state
        if state.dataset is None:
            self._context.record(e.DatasetSeen(digest=digest))
        elif state.dataset != digest and not state.halt:
            message = (
                "spec.data: the dataset's contents differ from those that this run began with "
                f"(was {state.dataset:.24}, is now {printable(digest):.24}); "
                "a new spec.run starts afresh"
            )
            self._context.record(e.Halted(at=self._at, reason="DatasetChanged", message=message))

    def _take_checkpoint(self, step: int, update: Update) -> None:
        assert update.checkpoint
        self._record_held()
        self._context.record(
            e.CheckpointSaved(
                at=self._at,
                trial=self._trial.number,
                sequence=update.sequence,
                step=step,
                checkpoint=update.checkpoint,
            )
        )

    def _take_step(self, step: int, update: Update) -> None:
        trial, metrics = self._trial, finite(update.metrics)
        broken = [o.metric for o in self._spec.objectives if metrics.get(o.metric, 0) is None]
        if broken and not trial.outcome:
            self._record_held()
            name = broken[0]
            shown = "null" if update.metrics[name] is None else update.metrics[name]
            message = f"{name} was {shown} at step {step}."
            self._context.record(fail(trial, Cause.DIVERGED, message, self._at))
            return
        reported = e.StepReported(
            at=self._at,
            trial=trial.number,
            sequence=update.sequence,
            step=step,
            metrics=metrics,
            checkpoint=update.checkpoint,
            histograms=update.histograms,
        )
        self._held.append(reported)
        assert trial.attempt
        is_needed = update.checkpoint or update.amends or not trial.attempt.has_stepped
        if is_needed or trial.steps_recorded < UNTHINNED_STEPS:
            self._record_held()
        if not trial.outcome:
            self._judge(reported)

    def _judge(self, reported: e.StepReported) -> None:
        step, spec, trial = reported.step, self._spec, self._trial
        reason = self._reason_to_succeed(reported)
        goes_on = not reason and step != self._context.state.runtime.last_step(trial.config)
        point = point_of(spec, trial.standing | reported.metrics)
        judgement = self._scheduler.judge(trial.number, step, point, goes_on)
        if reason:
            self._end("Succeeded", f"{reason} at step {step}.")
        elif goes_on and (size := misfit_in_size(spec, reported.metrics)):  # a factory's network
            self._end("Pruned", f"Its network has {size}, which breaks spec.constraints.")
        elif judgement == "prune":
            self._end("Pruned", f"Pruned by {spec.scheduler.algorithm} at step {step}.")
        elif judgement == "pause" and trial.number in self._context.state.active:
            self._record_held()
            self._context.record(e.TrialPaused(at=self._at, trial=trial.number))

    def _reason_to_succeed(self, reported: e.StepReported) -> str | None:
        spec, metrics = self._spec, reported.metrics
        if metrics.get(STOP_FLAG):
            return f"Raised its {STOP_FLAG}"
        for bound in spec.trial.stop_when:
            if bound.is_met(metrics.get(bound.metric)):
                return f"Met the stopWhen bound on {bound.metric}"
        if spec.scheduler.max_steps and reported.step >= spec.scheduler.max_steps:
            return "Reached scheduler.maxSteps"
        # Otherwise the score is not known until the end.
        if self._objective.use == "best" and spec.search.repeats == 1:
            if meets_targets(spec, self._trial.standing | metrics):
                self._record_held()  # to see whether this is the step that scores the trial
            if meets_targets(spec, self._trial.metrics):
                return "Met the target"
        return None

    def _end(self, outcome: e.Outcome, message: str) -> None:
        self._record_held()
        self._context.record(
            e.TrialEnded(at=self._at, trial=self._trial.number, outcome=outcome, message=message)
        )

    def _record_held(self) -> None:
        """Keeps the best and the last."""
        held, latest = self._held, self._trial.latest
        if not held:
            return
        self._held = []
        kept = [min(held, key=self._loss), held[-1]]
        lowest = min(held, key=lambda reported: reported.step)
        if latest and lowest.step < latest.number:  # it cuts the curve back
            kept.append(lowest)
        by_sequence = {reported.sequence: reported for reported in kept}
        self._context.record(*(by_sequence[sequence] for sequence in sorted(by_sequence)))

    def _loss(self, reported: e.StepReported) -> float:
        value = reported.metrics[self._objective.metric]
        assert value is not None
        return loss(self._objective, value)


def _numbered(trial: TrialState, objective: str, updates: list[Update]) -> list[tuple[int, Update]]:
    """The new steps and checkpoints with their step numbers, and late metrics merged in."""
    assert trial.attempt
    sequence, step = trial.attempt.sequence, trial.attempt.step
    fresh: list[tuple[int, Update]] = []
    for update in updates:
        if update.sequence <= sequence:
            continue
        sequence = update.sequence
        if update.amends:
            _amend(trial, fresh, update)
            continue
        metrics = trial.size | update.metrics if update.metrics else {}
        if objective in metrics if metrics else update.checkpoint:
            step = step + bool(metrics) if update.step is None else update.step
            fresh.append((step, replace(update, metrics=metrics)))
    return fresh


def _amend(trial: TrialState, fresh: list[tuple[int, Update]], late: Update) -> None:
    """Late metrics add to the attempt's latest step, and change nothing that it holds."""
    assert trial.attempt
    if fresh:
        step, earlier = fresh[-1]
        metrics = late.metrics | earlier.metrics
        if earlier.metrics and len(metrics) <= MAX_AMENDED_METRICS:
            fresh[-1] = step, replace(earlier, metrics=metrics)
    elif (latest := trial.latest) and trial.attempt.sequence:
        metrics = late.metrics | latest.metrics
        if len(latest.metrics) < len(metrics) <= MAX_AMENDED_METRICS:
            amended = replace(late, metrics=metrics, checkpoint=latest.checkpoint)
            fresh.append((latest.number, amended))


def finite(metrics: Metrics) -> Metrics:
    """JSON has no NaN. An integer too large for a float is as useless as infinity."""
    return {
        name: value if value is not None and abs(value) < 1e308 else None
        for name, value in metrics.items()
    }
