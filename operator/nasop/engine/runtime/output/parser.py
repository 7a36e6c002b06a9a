"""The one reader of what a user's program prints.

A log is read again from its start after a restart, so the same bytes must give the same updates,
however they were cut into chunks.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

from nasop.api.goals import Objective
from nasop.api.spec import Spec
from nasop.engine.runtime.output.ambiguities import Ambiguities
from nasop.engine.runtime.output.bars import (
    MIN_CHANGES,
    Bars,
    Frame,
    Redraw,
    ends_keras_epoch,
    frame_in,
)
from nasop.engine.runtime.output.echoes import Echoes
from nasop.engine.runtime.output.epochs import Epochs, epoch_in, names_batch
from nasop.engine.runtime.output.formats import Patterns, UsualFormats
from nasop.engine.runtime.output.hints import NearestLine
from nasop.engine.runtime.output.numerals import Found
from nasop.engine.runtime.output.remarks import Remarks
from nasop.engine.runtime.output.steps import Steps
from nasop.engine.util import ESCAPE
from nasop.protocol import MAX_METRIC_NAME, Update
from nasop.records.lines import Redrawn

STOP_FLAG = "stop_flag"

# Repeats are possessive, which keeps matching linear.
_COLOUR = re.compile(r"\x1b\[[0-9;:]*+m|\x1b\(B")
_BEST = re.compile(r"\bbest\b", re.IGNORECASE)

_Place = Literal["batch", "epoch", "whole epoch"] | None


@dataclass(frozen=True)
class OutputSummary:
    """What the whole of an attempt's output showed."""

    names: list[str] = field(default_factory=list)  # of the first metrics
    has_explicit_metrics: bool = False
    hint: str = ""  # if it had no step
    warnings: dict[str, str] = field(default_factory=dict)  # that hold if it ran to its end
    resumed_at_end: bool = False  # it found a checkpoint, and reported no step after that


class OutputParser:
    """Turns one attempt's lines into steps.

    Informal forms, such as `loss: 0.3`, give steps until the objective comes in an explicit one,
    such as `loss=0.3`. That replaces them: the program evidently reports in this way.
    """

    def __init__(
        self,
        objective: str | Objective,
        step_metric: str | None = None,
        patterns: Sequence[str] = (),
        *,
        others: Sequence[str] = (),
        skip_first: int = 0,
        resumes: bool = False,
        folds: bool = False,
        source: str | None = None,
        path: str = "",
    ) -> None:
        """`others` are further metrics that the spec names, and `source` its setting for `path`."""
        if isinstance(objective, str):
            objective = Objective(metric=objective, direction="minimize")
        self._objective, self._step_metric = objective.metric, step_metric
        self._skip_first, self._folds, self._source = skip_first, folds, source
        self._resumes = resumes
        self._path = path
        steering = list(dict.fromkeys([objective.metric, *others]))
        self._vital = [*steering, *filter(None, [step_metric]), STOP_FLAG]
        self.has_patterns = bool(patterns)
        self._format = (
            Patterns(patterns, steering) if patterns else UsualFormats(self._vital, step_metric)
        )
        self._steering = steering
        self._explicit = Steps(self._vital, step_metric)
        self._informal = Steps(self._vital, step_metric)
        self._explicit_names: set[str] = set()  # of the vital ones
        self._bars, self._nearest = Bars(), NearestLine(objective.metric)
        self._epochs, self._ambiguities = Epochs(objective, step_metric), Ambiguities(steering)
        self._last_found: list[Found] = []  # on the last step's line
        self._last_text = ""  # that line
        self._is_redrawn = False  # the line at hand
        self._hides_reports = False  # an explicit one, by coming before informal ones
        self._place: _Place = None  # of the last step
        self._rich_epochs: set[int] = set()
        self._reports = self._sent = self._redrawn_batches = 0
        self._echoes = Echoes(objective.metric)
        self._remarks = Remarks(objective.metric)

    @classmethod
    def of(cls, spec: Spec, resumes: bool = False) -> Self:
        """`resumes`: the program has found a checkpoint, so its first report is no check."""
        trial, source = spec.trial, spec.trial.metrics
        return cls(
            spec.objectives[0],
            trial.step_metric,
            source.patterns,
            others=[*spec.steering_metrics, *(bound.metric for bound in trial.stop_when)],
            skip_first=0 if resumes else source.skip_first,
            resumes=resumes,
            folds=source.folds,
            source="file" if source.file else "tensorBoard" if source.tensor_board else None,
            path=source.path or "",
        )

    @property
    def names(self) -> list[str]:
        """The first metric names that were seen, in order."""
        return (self._explicit if self._explicit.count else self._informal).names

    @property
    def warnings(self) -> dict[str, str]:
        """So far, by kind. Each follows the words "Trial 3"."""
        return self._ambiguities.found

    @property
    def units(self) -> dict[str, str]:
        """Those that were left off the metrics that steer the search."""
        return self._ambiguities.units

    def summary(self) -> OutputSummary:
        """Once the output has ended."""
        closing = Ambiguities(self._steering)
        self._check_first_report(closing, has_ended=True)
        if self._informal.count == 1 and not self._explicit.count and min(self._rich_epochs or {0}):
            closing.last_frame_only()
        if self._hides_reports and self._explicit.count == 1:
            closing.hidden_reports()
        may_be_setting = self._epochs.is_scored_by_first and not closing.found
        if may_be_setting and (line := self._ambiguities.odd_first_line):
            closing.setting(line)
        if self._bars.ends_with_batches:
            closing.batches()
        hint = ""
        if self._reports and not self._sent:
            hint = "trial.metrics.skipFirst left out all of its reports."
        elif not self._sent:
            hint = self._nearest.hint(self.names, self._source, self._path)
        at_end = self._resumes and not self._reports
        return OutputSummary(self.names, bool(self._explicit.names), hint, closing.found, at_end)

    def parse(self, sequence: int, line: bytes) -> Update | None:
        if self._echoes.is_echo(line):
            return None
        # A colour may change within a pair; any other escape moves the cursor, and so separates.
        text, moves = ESCAPE.subn(" ", _COLOUR.sub("", line.decode("utf-8-sig", errors="replace")))
        if not self._sent:
            self._nearest.see(text)
        text = self._without_remarks(text)
        frame = frame_in(text)
        self._is_redrawn = isinstance(line, Redrawn) or moves > 0 or "\b" in text
        # A file's lines come without their carriage returns.
        self._is_redrawn |= self._source == "file" and frame is not None
        self._bars.see(frame, text)
        if frame and frame.epoch is not None and "━" in text and len(self._rich_epochs) < 2:
            self._rich_epochs.add(frame.epoch)
        found, drawn = self._read(text, frame)
        self._epochs.see(text, bool(frame) or any(map(self._is_report, found)))
        self._ambiguities.check_units(found)
        if self._explicit.count == 1:
            self._hides_reports |= any(map(self._is_hidden, found))
        found = self._choose(found, text, drawn)
        report = next((each for each in reversed(found) if self._is_report(each)), None)
        redraw = self._compare(report, found, text, drawn) if report else "stale"
        if redraw == "stale":
            found = [each for each in found if not self._is_report(each)]
        update = self._gather(sequence, found)
        if update is None or update.amends:
            return update if self._sent else None
        self._ambiguities.check_line(found, text)
        is_copy = text == self._last_text
        self._last_found, self._last_text = found, text
        return self._review(update, frame.rest if frame and not drawn else text, redraw, is_copy)

    def _is_report(self, found: Found) -> bool:
        return found.name == self._objective and not isinstance(found.value, list)

    def _without_remarks(self, text: str) -> str:
        if self.has_patterns:
            return text
        has_begun = self._reports or self._epochs.has_begun or epoch_in(text) is not None
        return self._remarks.cut(text, may_be_labelled=not (has_begun or names_batch(text)))

    def _is_hidden(self, found: Found) -> bool:
        """Whether it would be a step, but for the one explicit report before it."""
        if not self._is_report(found) or isinstance(found.value, list):
            return False
        is_new = not (self._informal.count or self._epochs.restates(found.value))
        return self._epochs.begins_first or (is_new and self._epochs.is_scored_by_first)

    def _read(self, text: str, frame: Frame | None) -> tuple[list[Found], Frame | None]:
        """A line's metrics, and the bar if that is where its objective is."""
        if not (frame and frame.rest.strip()):
            return self._format.read(text), frame
        printed, whole = self._format.read(frame.rest), self._format.read_alone(text)
        if not any(map(self._is_report, printed)):
            return whole, frame
        names = {each.name for each in printed}
        return [each for each in whole if each.name not in names] + printed, None

    def _choose(self, found: list[Found], text: str, drawn: Frame | None) -> list[Found]:
        """Less what is no metric, and what is informal where it need not be."""
        found = [each for each in found if self._is_metric(each)]
        explicit = {each.name for each in found if not each.is_informal}
        for each in found:
            is_new = each.name in self._vital and each.name not in self._explicit_names
            if is_new and not (each.is_informal or isinstance(each.value, list)):
                self._explicit_names.add(each.name)
                if each.name != self._objective:
                    self._explicit.forget(each.name)
        if self._explicit.count:
            explicit.add(self._objective)
        found = [each for each in found if not (each.is_informal and each.name in explicit)]
        name = self._step_metric
        is_wanted = name in ("epoch", "Epoch") and not (drawn or self.has_patterns)
        if name and is_wanted and name not in self._explicit_names:
            epoch = epoch_in(text)  # a heading, such as Keras's "Epoch 2/10"
            if epoch is not None and all(each.name != name for each in found):
                found.append(Found(name, epoch, is_informal=True))
        return found

    def _is_metric(self, found: Found) -> bool:
        name = found.name
        if not (name.isprintable() and (0 < len(name) <= MAX_METRIC_NAME or name in self._vital)):
            return False
        if found.value is not None or name != self._objective:
            return True
        # Before any step, loss=None is a setting that is echoed, as by print(args).
        return not found.is_informal and (found.is_json or self._explicit.count > 0)

    def _compare(self, report: Found, found: list[Found], text: str, drawn: Frame | None) -> Redraw:
        """How a line with the objective relates to the last report."""
        assert not isinstance(report.value, list)
        if self._bars.is_sanity_check:
            self._bars.is_sanity_check = False  # in case no other bar follows
            return "stale"
        if self._folds and not drawn and self._epochs.is_mean_of_folds(text, report.value):
            return "stale"
        if drawn:
            step = [each.value for each in found if each.name == self._step_metric]
            redraw = self._bars.drawn(drawn, report.value, step, self._is_redrawn)
            if self._bars.shows_batches:
                self._ambiguities.batches()
            return redraw
        if self._is_redrawn and names_batch(text) and found != self._last_found:
            self._redrawn_batches += 1
            if self._redrawn_batches > MIN_CHANGES:
                self._ambiguities.batches()
        if report.is_informal:
            is_summary = self._epochs.repeats_score(report.value) and _BEST.search(text)
            return "stale" if is_summary else "new"
        # A line that is drawn again after \r, or that each rank prints.
        is_copy = found == self._last_found and epoch_in(text) == self._epochs.current
        is_copy &= self._is_redrawn or text == self._last_text
        if is_copy and not self._step_metric and self._epochs.current is not None:
            return "stale"
        return self._bars.printed(report.value)

    def _gather(self, sequence: int, found: list[Found]) -> Update | None:
        if not found:
            return None
        had_explicit = self._explicit.count > 0
        update = self._explicit.take(sequence, filter(self._goes_with_explicit, found))
        if not self._explicit.count:
            update = self._informal.take(sequence, found)
            return update and replace(update, is_tentative=True, place=self._place)
        if update and not had_explicit and self._informal.count:
            self._start_again()
        return update

    def _start_again(self) -> None:
        self._epochs.start_again()
        self._ambiguities, self._reports = Ambiguities(self._steering), 0

    def _goes_with_explicit(self, found: Found) -> bool:
        """Of informal metrics, only those that the spec names and that come in no other way."""
        is_needed = found.name in self._vital and found.name not in (self._objective, STOP_FLAG)
        return not found.is_informal or (is_needed and found.name not in self._explicit_names)

    def _review(self, update: Update, text: str, redraw: Redraw, is_copy: bool) -> Update | None:
        """A step, in the light of those before it."""
        if update.is_tentative and self._epochs.begins_first and not self._skip_first:
            self._start_again()  # what came before was a setting or a remark
        is_correction = redraw == "corrected" and self._reports > 0
        self._reports += not is_correction
        if self._reports <= self._skip_first:
            return None
        is_first = self._reports == self._skip_first + 1 and not is_correction
        self._ambiguities.check_step(text, is_first and not self._skip_first)
        new_fold = None
        if not is_correction:
            self._check_wording(text, update.metrics[self._objective])
            new_fold = self._epochs.report(update.metrics, update.step, text, is_copy)
        self._check_first_report(self._ambiguities, has_ended=False)
        # Hugging Face's epochs count what is done, so only `eval_on_start` reports at 0.
        if is_first and update.metrics.get("epoch") == 0 and "eval_runtime" in update.metrics:
            self._ambiguities.first_report("was evaluated at epoch 0")
        if is_first:
            update = replace(update, first_epoch=self._epochs.current)
            update = replace(update, replaces="attempt") if self._sent else update
        elif is_correction:
            update = replace(update, replaces="step")
        if self._folds and (value := update.metrics[self._objective]) is not None:
            mean = {self._objective: self._epochs.mean_with(value)}
            update = replace(update, metrics=update.metrics | mean)
            update = replace(update, replaces="attempt") if new_fold else update
        elif new_fold:
            self._ambiguities.folds(new_fold)
        if update.is_tentative:
            self._place = self._place_of(text)
            update = replace(update, place=self._place)
        self._sent += 1
        return update

    def _check_wording(self, text: str, value: float | None) -> None:
        if not (self.has_patterns or frame_in(text) or self._epochs.restates(value)):
            self._ambiguities.check_wording(text, value)

    def _place_of(self, text: str) -> _Place:
        is_row = not re.search("[:=]", text) and re.search(r"\d[,;\t]|[,;\t]\d", text)
        if is_row or ends_keras_epoch(text):
            return "whole epoch"
        if names_batch(text):
            return "batch"
        if self._epochs.has_finished_one:
            return "whole epoch"
        return None if self._epochs.current is None else "epoch"

    def _check_first_report(self, ambiguities: Ambiguities, has_ended: bool) -> None:
        if self._skip_first:
            return
        if self._epochs.has_extra_first_report(has_ended):
            ambiguities.first_report(f'reported "{self._objective}" once more at its first step')
        elif self._epochs.began_unnumbered or (has_ended and self._epochs.had_report_before_epochs):
            ambiguities.first_report(f'reported "{self._objective}" before its first epoch')
        elif self._reports == 1 and (epoch := self._epochs.current or 0) < 0:
            ambiguities.first_report(f"began at step {epoch:g}")
