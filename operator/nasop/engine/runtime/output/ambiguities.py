"""Warnings about output that can be read in two ways. Each names the setting that settles it."""

import re
from collections.abc import Iterable, Sequence

from nasop.engine.runtime.output.hints import excerpt
from nasop.engine.runtime.output.numerals import Found
from nasop.engine.runtime.output.wording import Wording

FIRST_REPORT = "first report"

_SPLITS = {"tra": "training", "val": "validation", "eva": "validation", "tes": "test"}
_SPLIT = r"train(?:ing)?|val(?:id(?:ation)?)?|eval(?:uation)?|test"
_SPLIT_WORD = re.compile(rf"(?<![\w/.-])(?:{_SPLIT})(?![\w/.=-])", re.IGNORECASE)
_BEST = re.compile(r"\bbest\b", re.IGNORECASE)
_CHECK = re.compile(
    r"(?<![\w/=.-])(?:sanity|before training|untrained|initial\b(?! lr| learning))", re.IGNORECASE
)
# These may also name a model or a task, and are then on every line.
_REFERENCE = re.compile(r"\bbaseline\b|zero.shot", re.IGNORECASE)


class Ambiguities:
    """`found` holds one message of each kind, to follow the words "Trial 3"."""

    def __init__(self, names: Sequence[str]) -> None:
        """The metrics that steer the search, the objective first."""
        self.found: dict[str, str] = {}
        self.units: dict[str, str] = {}  # the first of each metric
        self._names, self._objective = names, names[0]
        self._names_its_split = bool(re.search(_SPLIT, names[0], re.IGNORECASE))
        self._split: str | None = None
        self._has_unlabelled = False  # a report that names no split
        self._reference: str | None = None  # the first report, until the second
        self._wording = Wording(names[0])

    def check_line(self, found: Iterable[Found], text: str) -> None:
        values: dict[str, object] = {}
        for name, value, *_ in (each for each in found if each.name in self._names):
            first = values.setdefault(name, value)
            if first != value and repr(first) != repr(value) and "same name" not in self.found:
                self.found["same name"] = (
                    f'printed "{name}" twice on a line, as {first} and {value}, and the last '
                    f"counts: {excerpt(text, text.find(name))}. {_how_to_choose(name, text)}"
                )

    def check_units(self, found: Iterable[Found]) -> None:
        for each in found:
            if each.unit and each.name in self._names:
                first = self.units.setdefault(each.name, each.unit)
                if first != each.unit:
                    self.found.setdefault("units", mixed_units(each.name, first, each.unit))

    def check_step(self, text: str, is_first: bool) -> None:
        is_reference = _REFERENCE.search(text)
        if is_first and _CHECK.search(text):
            self.first_report(f"began with {excerpt(text)}")
        elif self._reference and not is_reference:
            self.first_report(f"began with {self._reference}")
        self._reference = excerpt(text) if is_first and is_reference else None
        if self._names_its_split or "same name" in self.found:
            return
        splits = {_SPLITS.get(word[:3].lower()) for word in _SPLIT_WORD.findall(text)}
        self._has_unlabelled |= not (splits or is_reference or _CHECK.search(text))
        if len(splits) == 1 and not (self._has_unlabelled and _BEST.search(text)):
            split = splits.pop()
            if self._has_unlabelled and split != "training":
                self._split = "training"  # which scripts commonly leave unsaid
            if self._split not in (None, split):
                self.found["same name"] = (
                    f'printed "{self._objective}" for both {self._split} and {split}, and all '
                    f"count: {excerpt(text)}. {_how_to_choose(self._objective, text)}"
                )
            self._split = split

    def check_wording(self, text: str, value: float | None) -> None:
        """Each report that is printed, and does not restate an earlier one."""
        self._wording.see(text, value)
        if _CHECK.search(text) or _REFERENCE.search(text):
            return  # which have warnings of their own
        if labels := self._wording.other_label(text):
            self.found.setdefault(
                "same name",
                f'printed both "{labels[0]}" and "{labels[1]}", and all count: {excerpt(text)}. '
                "Choose one with trial.metrics.patterns, or give each its own name.",
            )

    @property
    def odd_first_line(self) -> str | None:
        """Unless a warning covers it."""
        is_covered = self.found.keys() & {"same name", FIRST_REPORT}
        return None if is_covered else self._wording.odd_first_line

    def setting(self, line: str) -> None:
        self.found.setdefault(
            "setting",
            f"takes its score from {line}, which is unlike its later reports and may be a setting. "
            "trial.metrics.patterns says which to read.",
        )

    def first_report(self, sign: str) -> None:
        self.found.setdefault(
            FIRST_REPORT,
            f"{sign}, which looks like a check before training. Schedulers now pass over a "
            "trial's first report, but it can still be the score. "
            "trial.metrics.skipFirst: 1 leaves it out.",
        )

    def hidden_reports(self) -> None:
        name = self._objective
        self.found.setdefault(
            "hidden reports",
            f'printed a line such as "{name}=0.5" only once, at its start, and that is its '
            f'score: the later ones, such as "{name}: 0.5", do not count beside it. '
            "trial.metrics.patterns says which to read.",
        )

    def folds(self, sign: str) -> None:
        self.found.setdefault(
            "folds",
            f"{sign}, so one fold or phase alone gives its score. trial.metrics.folds: true "
            "scores it by the mean of its folds. Or print the score under a name of its own.",
        )

    def batches(self) -> None:
        self.found.setdefault(
            "bar",
            f'shows "{self._objective}" in a progress bar, where it changes with each batch. Each '
            "change is a step, so a lucky batch can be the score. Print a value for each epoch "
            "under another name, and make that spec.objectives[0].metric.",
        )

    def last_frame_only(self) -> None:
        self.found.setdefault(
            "bar",
            f'showed "{self._objective}" only in the last drawing of a progress bar, as Rich does '
            "without a terminal. So its last epoch is its score, and schedulers see no other. "
            "Set trial.metrics.file to a log of every epoch, such as Lightning's metrics.csv.",
        )


def mixed_units(name: str, first: str, second: str) -> str:
    return (
        f'printed "{name}" in {second}, which was in {first} before. Units are left off, so these '
        "do not compare. Print one unit, or choose one with trial.metrics.patterns."
    )


def _how_to_choose(name: str, text: str) -> str:
    words = text[: text.find(f" {name}") + 1][-40:].split()[-1:]
    if words and re.match(_SPLIT, words[0], re.IGNORECASE):
        longer = f'the word before it in the metric\'s name, as in "{words[0]} {name}"'
        return f"Choose one with trial.metrics.patterns, or with {longer}."
    return "Give each its own name, or choose one with trial.metrics.patterns."
