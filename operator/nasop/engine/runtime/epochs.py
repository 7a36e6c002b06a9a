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
_BATCH = re.compile(r"\b(?:batch|iter|iteration|step)[ :=\[#]{1,3}+\d|\[ *+\d++/\d", re.IGNORECASE)
_EPOCH_OF = re.compile(r"epoch[ :]{0,2}+\[\d++/", re.IGNORECASE)
_MEAN = re.compile(r"\b(?:mean|average|avg|overall)\b", re.IGNORECASE)
_ENDED = re.compile(r"\b(?:done|end|ended|finished|completed?|took|saved|saving)\b", re.IGNORECASE)
_NAMES = "epoch", "Epoch"


def epoch_in(text: str) -> int | None:
    return int(found[1] or found[2]) if (found := _EPOCH.search(text)) else None


def names_batch(text: str) -> bool:
    return bool(_BATCH.search(_EPOCH_OF.sub("", text)))


class Epochs:
    def __init__(self, objective: Objective, step_metric: str | None) -> None:
        self._objective = objective
        self._names = [step_metric, *_NAMES] if step_metric else list(_NAMES)
        self._heading: float | None = None
        self._heading_begins = False  # its epoch, and is not printed after it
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
        self._has_trained_between = False  # the first two reports
        self.began_unnumbered = False  # one report came before those that name their epoch

    def see(self, text: str) -> None:
        """Each line."""
        if (epoch := epoch_in(text)) is not None and not _BEST_EPOCH.search(text):
            self._heading, self._heading_begins = epoch, not _ENDED.search(text)
        if fold := _FOLD.search(text):
            self._fold_heading = int(fold[1])

    def report(self, metrics: Metrics, step: int | None, is_copy: bool) -> str | None:
        """If this report begins another fold, what shows that."""
        value, before = metrics[self._objective.metric], self.current
        given = [metrics[name] for name in self._names if name in metrics]
        if step is not None and self._names[0] not in metrics:
            given = [step]
        epoch = given[0] if given else self._heading
        epoch = epoch if epoch is not None and math.isfinite(epoch) else None
        fold = metrics.get("fold", self._fold_heading)
        sign = None
        self.began_unnumbered |= (
            (bool(given) or self._heading_begins) and before is None and self._counts == [1]
        )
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
        if self._counts == [1] and self._batch and batch != self._batch:
            self._has_trained_between = True
        self._batch = batch
        if self._counts == [1] and epoch == before and value == self._value and not is_copy:
            self._has_trained_between = True  # a check would have had another value
        if epoch != before or not self._counts:
            self._counts += [1] if len(self._counts) < 3 else []
        elif len(self._counts) < 3 and not is_copy:  # another rank's
            self._counts[-1] += 1
        self.current, self._fold, self._value = epoch, fold, value
        self._fold_has_score &= not sign
        if value is not None and math.isfinite(value):
            self._score(value)
        return sign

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
    def begins_first(self) -> bool:
        """Whether the first epoch has begun, and the few reports so far came before it."""
        is_few = len(self._counts) == 1 and self._counts[0] <= MAX_PREAMBLE
        return is_few and self.current is None and self._heading in (0, 1) and self._heading_begins

    @property
    def has_finished_one(self) -> bool:
        """Whether the reports have gone on from one numbered epoch to another."""
        return len(self._counts) > 1 and self.current is not None

    def repeats_score(self, value: float | None) -> bool:
        """It may be rounded otherwise."""
        if value is None or not self._scores:
            return False
        return math.isclose(value, self._scores[-1], rel_tol=1e-4)

    def has_extra_first_report(self, has_ended: bool) -> bool:
        """Whether the first epoch had two and the second one, as a check before training gives."""
        counts = self._counts
        is_known = len(counts) == 3 or (has_ended and self.current is not None)
        return is_known and counts[:2] in ([2], [2, 1]) and not self._has_trained_between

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
