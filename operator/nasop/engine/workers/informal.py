"""Whether a step in an informal form, such as `loss: 0.3`, may end its trial.

Such a line can be a report or a mere remark. The run's other trials show which.
"""

from nasop.engine.observe import RunContext
from nasop.engine.state import TrialState
from nasop.engine.suggest import SchedulerDriver
from nasop.protocol import Update

# How far informal steps may go past maxSteps before they count, as the program may be endless.
INFORMAL_OVERRUN = 100
BATCH_OVERRUN = 10_000


class InformalSteps:
    def __init__(self, context: RunContext, scheduler: SchedulerDriver, trial: TrialState) -> None:
        self._context = context
        self._scheduler = scheduler
        self._trial = trial
        self._spec = context.state.spec
        self._objective = self._spec.objectives[0]

    def may_be_remark(self, step: int, update: Update) -> bool:
        """An informal step decides nothing until the run has shown that no other form follows."""
        observer, trial = self._context.observer, self._trial
        if not update.is_tentative:
            observer.informal_trials.discard(trial.number)
            return False
        observer.informal_trials.add(trial.number)
        observer.has_informal_epochs |= update.place == "whole epoch"
        if observer.replaces_tentative_steps or (
            observer.has_informal_preamble and not update.place
        ):
            return True
        if observer.has_informal_epochs and update.place in ("epoch", "whole epoch"):
            return False
        if self._has_ended_informally():
            return False
        overrun = step - (self._spec.scheduler.max_steps or step)
        if overrun > 0 and update.place != "batch":
            self._warn("went on past scheduler.maxSteps with lines")
        return overrun < (BATCH_OVERRUN if update.place == "batch" else INFORMAL_OVERRUN)

    def _has_ended_informally(self) -> bool:
        """Only a trial that ran to its end succeeds without a message."""
        known = self._context.state.trials
        trials = (known[number] for number in self._context.observer.informal_trials)
        return any(trial.outcome == "Succeeded" and not trial.message for trial in trials)

    def warn_if_ended(self, update: Update) -> None:
        is_epoch = update.place in ("epoch", "whole epoch")
        if is_epoch or not (self._trial.outcome and update.is_tentative):
            return
        if update.place == "batch" or not self._has_ended_informally():
            self._warn("was ended on a line")

    def _warn(self, what: str) -> None:
        self._context.warn(
            "informal steps",
            f'Trial {self._trial.number} {what} such as "{self._objective.metric}: 0.5", which '
            "can be a report or a mere remark. trial.metrics.patterns says which to read.",
        )

    def note_replacement(self, update: Update) -> None:
        """The program's `name: value` lines, or the like, have turned out not to be its reports."""
        observer = self._context.observer
        if update.is_tentative:  # only those before the first epoch
            observer.has_informal_preamble = True
            return
        if not observer.replaces_tentative_steps:
            self._scheduler.forget()
        observer.replaces_tentative_steps = True
        if self._trial.outcome:
            name = self._objective.metric
            self._context.warn(
                "two forms",
                f'Trial {self._trial.number} was ended on a line such as "{name}: 0.5", and then '
                f'printed one such as "{name}=0.5", which would have replaced it. '
                "trial.metrics.patterns says which to read.",
            )
