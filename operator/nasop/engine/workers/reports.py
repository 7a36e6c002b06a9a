"""A worker's report, turned into events and judged step by step."""

from nasop.engine.observe import RunContext
from nasop.engine.runtime import FIRST_REPORT, STOP_FLAG
from nasop.engine.state import TrialState, fail, loss, meets_targets, point_of, read_ending
from nasop.engine.state import events as e
from nasop.engine.suggest import SchedulerDriver
from nasop.engine.util import last_lines, printable
from nasop.engine.validation import misfit_in_size
from nasop.engine.workers.informal import InformalSteps
from nasop.engine.workers.numbering import numbered, starts_again
from nasop.protocol import Cause, Metrics, Report, Update
from nasop.store import layout

# Once a trial has recorded this many steps, a report leaves only its best and its last.
UNTHINNED_STEPS = 256
MAX_DATASET_WARNINGS = 12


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
        self._informal = InformalSteps(context, scheduler, trial)
        self._held: list[e.StepReported] = []  # steps that thinning may yet drop

    def take(self, report: Report) -> None:
        trial, record = self._trial, self._context.record
        assert trial.attempt
        self._context.observer.hear(trial.attempt.instance, report.progress)
        if report.warning:
            self._context.warnings["worker"] = printable(report.warning)
        if report.dataset:
            self._take_dataset(report.dataset)
        for index, warning in enumerate(report.dataset_warnings[:MAX_DATASET_WARNINGS]):
            self._context.warn(f"dataset {index}", warning)
        if report.startup is not None and trial.attempt.began is None:
            began = min(trial.attempt.started + report.startup, self._at)
            record(e.TrainingBegan(at=began, trial=trial.number))
        self.take_updates(report.updates)
        if report.ending:
            # Only a worker that ends by itself, or as it was told, has waited for its uploads.
            is_orderly = report.ending.result == "completed" or trial.outcome in (
                "Succeeded",
                "Pruned",
            )
            is_tidy = (
                self._context.observer.is_tidy(trial) and is_orderly and not report.ending.message
            )
            record(e.AttemptEnded(at=self._at, trial=trial.number, is_tidy=is_tidy))
            if not trial.outcome:
                record(read_ending(self._spec, trial, report.ending, self._at))
            if (log := report.ending.log) is not None:
                shown = (
                    last_lines(log.encode(errors="replace")) if trial.outcome == "Failed" else ""
                )
                key = layout.log_key(trial.number, trial.attempts)
                record(e.LogSaved(trial=trial.number, key=key, last_lines=shown))

    def take_updates(self, updates: list[Update]) -> None:
        trial = self._trial
        for step, update in numbered(trial, self._spec.steering_metrics, updates):
            if not (update.amends or self._context.state.runtime.speaks_protocol):
                printed = update.sequence / 1e9  # a line's number is its time
                number = None if trial.outcome else step
                self._context.observer.note_step(trial, printed, number)
            if update.replaces == "attempt" and not self._spec.trial.metrics.folds:
                self._informal.note_replacement(update)
            if trial.outcome and not update.amends:
                if update.checkpoint:
                    self._context.observer.unrecorded_uploads.add(trial.number)
                continue
            if update.metrics:
                self._take_step(step, update)
            else:
                self._take_checkpoint(step, update)
        self._record_held()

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
        is_remark = self._informal.may_be_remark(step, update)
        broken = [o.metric for o in self._spec.objectives if metrics.get(o.metric, 0) is None]
        if broken and not trial.outcome:
            self._record_held()
            name = broken[0]
            shown = "null" if update.metrics[name] is None else update.metrics[name]
            message = f"{name} was {shown} at step {step}."
            if is_remark:
                self._skip(step, update, message)
            else:
                self._take_no_number(step, update, message)
                self._informal.warn_if_ended(update)
            return
        assert trial.attempt
        if not trial.attempt.has_stepped:
            self._check_resumption(update)
        if update.replaces:
            self._record_held()
        is_check = not trial.steps_recorded and FIRST_REPORT in self._context.state.warnings
        reported = e.StepReported(
            at=self._at,
            trial=trial.number,
            sequence=update.sequence,
            step=step,
            metrics=metrics,
            checkpoint=update.checkpoint,
            histograms=update.histograms,
            replaces=update.replaces,
            first_epoch=update.first_epoch,
        )
        self._held.append(reported)
        is_needed = update.checkpoint or update.amends or not trial.attempt.has_stepped
        if is_needed or update.replaces or trial.steps_recorded < UNTHINNED_STEPS:
            self._record_held()
        if not trial.outcome and (metrics.get(STOP_FLAG) or not (is_check or is_remark)):
            self._judge(reported)
            if not metrics.get(STOP_FLAG):
                self._informal.warn_if_ended(update)

    def _take_no_number(self, step: int, update: Update, message: str) -> None:
        """Before a program's first number, NaN means that it has nothing to report yet."""
        trial, spec = self._trial, self._spec
        assert trial.attempt
        may_wait = not (self._context.state.runtime.speaks_protocol or trial.attempt.has_stepped)
        if may_wait and trial.attempt.skipped >= spec.trial.metrics.nan_patience:
            message = (
                f"{trial.no_number or message} It gave no number up to step {step}; "
                "trial.metrics.nanPatience waits longer for the first."
            )
        elif may_wait and not (spec.scheduler.max_steps and step >= spec.scheduler.max_steps):
            self._skip(step, update, message)
            return
        self._context.record(fail(spec, trial, Cause.DIVERGED, message, self._at))

    def _skip(self, step: int, update: Update, message: str) -> None:
        self._context.record(
            e.StepSkipped(
                at=self._at,
                trial=self._trial.number,
                sequence=update.sequence,
                step=step,
                message=message,
            )
        )

    def _check_resumption(self, first: Update) -> None:
        """Files in a program's folder do not prove that it goes on from them."""
        trial = self._trial
        assert trial.attempt
        if first.step is not None or trial.attempt.after_step <= 0:
            return
        if starts_again(trial, first):
            self._context.warn(
                "started again",
                f"Trial {trial.number} started from its beginning although its checkpoint folder "
                "held files, so its steps start again. To lose less, have the program load what "
                "it finds in ${trial.checkpointDir}.",
            )
        elif self._beats_all_before(first):
            return  # which a new start would not
        elif first.first_epoch in (None, trial.first_epoch) or trial.first_epoch is None:
            self._context.warn(
                "counted on",
                f"Trial {trial.number} found files in its checkpoint folder, so its steps are "
                f"counted on from {trial.attempt.after_step}. That is wrong if it started from its "
                "beginning. Print its epoch, and name that in trial.metrics.step.",
            )

    def _beats_all_before(self, update: Update) -> bool:
        if (value := update.metrics.get(self._objective.metric)) is None:
            return False
        earlier = (point[0] for _, point in self._trial.curve)
        return all(old is None or loss(self._objective, value) < old for old in earlier)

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
            self._end("Pruned", self._scheduler.explain(trial.number, "Pruned", step))
        elif judgement == "pause" and trial.number in self._context.state.active:
            self._record_held()
            why = self._scheduler.explain(trial.number, "Paused", step)
            self._context.record(e.TrialPaused(at=self._at, trial=trial.number, message=why))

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
        is_mean = spec.trials_per_config > 1 or spec.trial.metrics.folds
        if self._objective.use == "best" and not is_mean:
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


def finite(metrics: Metrics) -> Metrics:
    """JSON has no NaN. An integer too large for a float is as useless as infinity."""
    return {
        name: value if value is not None and abs(value) < 1e308 else None
        for name, value in metrics.items()
    }
