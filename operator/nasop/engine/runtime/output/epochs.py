"""Follows a program's own count of epochs and folds, whether or not that numbers its steps."""

import math
import re
from statistics import fmean

from nasop.api.goals import Objective
from nasop.protocol import Metrics

# More reports than this before the first epoch are a phase of training.
MAX_PREAMBLE = 3

# Keras's and Lightning's headings, pairs, and the rounds of XGBoost and LightGBM.
_EPOCH = re.compile(r"(?<![\w/=-])epoch[ :=\[#]{1,3}+(\d{1,9}+)(?![\w.-])|^\[(\d{1,9})\]\t", re.I)
_FOLD = re.compile(
    r"(?:(?<![\w/-])(?:fold[ :=\[#]{1,3}+|split[ :=]{1,3}+(?=\d++(?![.\w])))|\[CV )(\d{1,9})",
    re.IGNORECASE,
)
_BEST_EPOCH = re.compile(r"best.{0,30}epoch", re.IGNORECASE)
_BATCH = re.compile(
    r"(?:\b(?:batch|iter|iteration|step)[ :=\[#]{1,3}+|\[ *+(?=\d++/\d))(\d{1,18})", re.IGNORECASE
)
_EPOCH_OF = re.compile(r"epoch[ :]{0,2}+\[\d++/", re.IGNORECASE)
_MEAN = re.compile(r"\b(?:mean|average|avg|overall)\b", re.IGNORECASE)
_ENDED = re.compile(
    r"\b(?:done|end|ended|finished|completed?|took|saved|saving|checkpoint)\b", re.I
)
_FINAL = re.compile(r"\b(?:final|best)\b", re.IGNORECASE)
_FIGURE = re.compile(r"\d\.\d|\d ?(?:m?s|sec|seconds|min)\b")
_NAMES = "epoch", "Epoch"


def epoch_in(text: str) -> int | None:
    return int(found[1] or found[2]) if (found := _EPOCH.search(text)) else None


def names_batch(text: str) -> bool:
    return _batch_in(text) is not None


def _batch_in(text: str) -> int | None:
    return int(found[1]) if (found := _BATCH.search(_EPOCH_OF.sub("", text))) else None


def _rounds_to(exact: float | None, shown: float | None) -> bool:
    return exact is not None and shown in (exact, *(round(exact, n) for n in range(2, 9)))


class Epochs:
    def __init__(self, objective: Objective, step_metric: str | None) -> None:
        self._objective = objective
        self._names = [step_metric, *_NAMES] if step_metric else list(_NAMES)
        self._heading: float | None = None
        self._heading_begins = False  # its epoch, and is not printed after it
        self._has_open_heading = False  # that no report has followed
        self._fold_heading: object = None
        self.start_again()

    def start_again(self) -> None:
        """Forgets the reports so far."""
        self.current: float | None = None  # as of the last report
        self._fold: object = None
        self._value: float | None = None
        self._counts: list[int] = []  # of the reports in each of the first three epochs
        self._scores: list[float] = []  # of the folds
        self._fold_has_score = False
        self._named_fold = self._was_numbered = False  # the last report's own line
        self._averages_within_folds = False
        self._batch: float | None = None
        self._begins_with_check = True  # until the first two reports show otherwise
        self._first_line_has_epoch = False
        self._unnumbered_first: float | None = None  # its value
        self._has_report_for_each_heading = False  # and one before them
        self.began_unnumbered = False  # one report came before those that name their epoch

    def see(self, text: str, is_amid_epoch: bool) -> None:
        """Each line. `is_amid_epoch`: it is a bar or a report."""
        if (epoch := epoch_in(text)) is not None and not _BEST_EPOCH.search(text):
            # `Epoch 1 time 3.2s` may as well follow its epoch's report.
            is_heading = is_amid_epoch or names_batch(text) or not _FIGURE.search(text)
            self._has_open_heading |= epoch != self._heading
            self._heading, self._heading_begins = epoch, is_heading and not _ENDED.search(text)
        if fold := _FOLD.search(text):
            self._fold_heading = int(fold[1])

    def report(self, metrics: Metrics, step: int | None, text: str, is_copy: bool) -> str | None:
        """If this report begins another fold, what shows that."""
        value, before = metrics[self._objective.metric], self.current
        given = [metrics[name] for name in self._names if name in metrics]
        if step is not None and self._names[0] not in metrics:
            given = [step]
        epoch = given[0] if given else self._heading
        epoch = epoch if epoch is not None and math.isfinite(epoch) else None
        fold = metrics.get("fold", self._fold_heading)
        sign = None
        self._note_start(metrics, epoch, text, bool(given), is_copy)
        if epoch is not None and before is not None and epoch < before:
            if self.repeats_score(value):  # a summary that names the best epoch
                return None
            sign = f"went back from step {before:g} to {epoch:g}"
        elif self._fold is not None and fold is not None and fold != self._fold:
            sign = f"went from fold {self._fold} to fold {fold}"
        batch = metrics.get("step", metrics.get("global_step"))
        may_go_back = not sign and epoch is None and not self.repeats_score(value)
        if may_go_back and batch is not None and self._batch is not None and batch < self._batch:
            sign = f"went back from step {self._batch:g} to {batch:g}"
        self._batch = batch
        if epoch != before or not self._counts:
            self._counts += [1] if len(self._counts) < 3 else []
        elif len(self._counts) < 3 and not is_copy:  # another rank's
            self._counts[-1] += 1
        self.current, self._fold, self._value = epoch, fold, value
        self._fold_has_score &= not sign
        if value is not None and math.isfinite(value):
            self._score(value)
        return sign

    def _note_start(
        self, metrics: Metrics, epoch: float | None, text: str, is_given: bool, is_copy: bool
    ) -> None:
        """What a report shows of whether the first was a check before training."""
        has_epoch = epoch_in(text) is not None
        self._has_open_heading = False
        if not self._counts:
            self._first_line_has_epoch = has_epoch
            batch = metrics.get("step", metrics.get("global_step", _batch_in(text)))
            self._begins_with_check = not batch
            if epoch is None and batch is None:
                self._unnumbered_first = metrics[self._objective.metric]
        elif self._counts == [1] and self.current is None:
            is_numbered = (is_given or self._heading_begins) and not _FINAL.search(text)
            self.began_unnumbered |= is_numbered and epoch is not None
            self._has_report_for_each_heading = epoch is not None
        elif self._counts == [1] and epoch == self.current and not is_copy:
            is_summary = _FINAL.search(text) or (self._first_line_has_epoch and not has_epoch)
            value = metrics[self._objective.metric]
            self._begins_with_check &= not (is_summary or _rounds_to(self._value, value))
        elif epoch == self.current and not is_copy:
            self._has_report_for_each_heading = False
        if epoch is not None and epoch % 1:  # rounded, so that two reports can share one
            self._begins_with_check = False

    @property
    def had_report_before_epochs(self) -> bool:
        """At the end. Had each epoch been named after its report, the last would have none."""
        is_one_more = self._has_report_for_each_heading and not self._has_open_heading
        return is_one_more and len(self._counts) == 3

    @property
    def is_scored_by_first(self) -> bool:
        """Whether the score is that of a first report which came in no epoch."""
        return self._unnumbered_first is not None and self._scores == [self._unnumbered_first]

    def is_mean_of_folds(self, text: str, value: float | None) -> bool:
        """Each line with the objective: whether it is the program's own summary."""
        names_fold, says_mean = bool(_FOLD.search(text)), bool(_MEAN.search(text))
        is_numbered = names_fold or epoch_in(text) is not None
        if not is_numbered and self._scores and self._fold_heading == self._fold:
            has_several = len(self._scores) > 1
            if says_mean and (self._named_fold or has_several) and not self._averages_within_folds:
                return True
            is_equal = value is not None and math.isclose(value, fmean(self._scores), rel_tol=1e-3)
            if is_equal and has_several and self._was_numbered:
                return True
        self._averages_within_folds |= says_mean and not is_numbered
        self._named_fold, self._was_numbered = names_fold, is_numbered
        return False

    @property
    def has_begun(self) -> bool:
        return self._heading is not None

    @property
    def begins_first(self) -> bool:
        """Whether the first epoch has begun, and the few reports so far came before it."""
        is_few = len(self._counts) == 1 and self._counts[0] <= MAX_PREAMBLE
        return is_few and self.current is None and self._heading in (0, 1) and self._heading_begins

    @property
    def has_finished_one(self) -> bool:
        """Whether the reports have gone on from one numbered epoch to another."""
        return len(self._counts) > 1 and self.current is not None

    def restates(self, value: float | None) -> bool:
        """Whether it is the last report's value or the score."""
        return any(_rounds_to(old, value) for old in (self._value, *self._scores[-1:]))

    def repeats_score(self, value: float | None) -> bool:
        """It may be rounded otherwise."""
        if value is None or not self._scores:
            return False
        return math.isclose(value, self._scores[-1], rel_tol=1e-4)

    def has_extra_first_report(self, has_ended: bool) -> bool:
        """Whether the first epoch had two and the second one, as a check before training gives."""
        counts = self._counts
        is_known = len(counts) == 3 or (has_ended and self.current is not None)
        return is_known and counts[:2] in ([2], [2, 1]) and self._begins_with_check

    def mean_with(self, value: float) -> float:
        """Of the earlier folds' scores and this value."""
        return fmean([*self._scores[:-1], value]) if math.isfinite(value) else value

    def _score(self, value: float) -> None:
        if self._fold_has_score:
            old = self._scores.pop()
            if self._objective.use == "best":
                value = (max if self._objective.direction == "maximize" else min)(old, value)
        self._scores.append(value)
        del self._scores[:-1000]
        self._fold_has_score = True
