"""The one reader of what a user's program prints.

A log is read again from its start after a restart, so the same bytes must give the same updates,
however they were cut into chunks.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

from nasop.engine.runtime.formats import Patterns, UsualFormats
from nasop.engine.util import ESCAPE
from nasop.protocol import MAX_HISTOGRAMS, MAX_METRIC_NAME, MAX_METRICS, Histogram, Metrics, Update

MAX_NAMES = 1000
STOP_FLAG = "stop_flag"

# Repeats are possessive, which keeps matching linear.
_COLOUR = re.compile(r"\x1b\[[0-9;:]*+m|\x1b\(B")


class OutputParser:
    """Turns one attempt's lines into steps. A line that holds the objective is a step.

    A metric on another line belongs to the step after it, unless its name first appeared after
    the first step: then the program evidently prints it late, and it amends the step before it.
    A list of numbers in a JSON line is a tensor, which belongs to that step or the next.
    """

    def __init__(
        self, objective: str, step_metric: str | None = None, patterns: Sequence[str] = ()
    ) -> None:
        self._objective = objective
        self._step_metric = step_metric
        self._vital = [name for name in (objective, step_metric, STOP_FLAG) if name]
        self._format = Patterns(patterns) if patterns else UsualFormats(self._vital)
        self.has_patterns = bool(patterns)
        self._is_late: dict[str, bool] = {}
        self._carried: Metrics = {}
        self._tensors: dict[str, list[Any]] = {}
        self._announced_step: int | float | None = None
        self._stepped = False

    @property
    def names(self) -> list[str]:
        """The first metric names that were seen, in order."""
        return list(itertools.islice(self._is_late, MAX_METRICS))

    def parse(self, sequence: int, line: bytes) -> Update | None:
        metrics = self._read(line)
        for name in metrics:
            if len(self._is_late) < MAX_NAMES or name in self._vital:
                self._is_late.setdefault(name, self._stepped)
        if self._objective in metrics:
            return self._step(sequence, metrics)
        late: Metrics = {}
        for name, value in metrics.items():
            if self._is_late.get(name, self._stepped):
                late[name] = value
            elif name in self._is_late:
                self._carried[name] = value
                if name == self._step_metric:
                    self._announced_step = value
        return Update(sequence=sequence, metrics=self._limit(late), amends=True) if late else None

    def _step(self, sequence: int, metrics: Metrics) -> Update:
        if self._step_metric in metrics:
            number, self._announced_step = metrics[self._step_metric], None
        else:
            number = self._announced_step  # a heading such as `epoch=2` holds until the next
        for name, value in self._carried.items():
            metrics.setdefault(name, value)
        self._carried = {}
        self._stepped = True
        # At epoch 2.5, two are done: rounding up would reach maxSteps or a rung too early.
        step = int(number) if number is not None and 0 <= number < 2**53 else None
        tensors, self._tensors = self._tensors, {}
        histograms = {k: made for k, v in tensors.items() if (made := Histogram.of(_numbers(v)))}
        metrics = self._limit(metrics)
        return Update(sequence=sequence, metrics=metrics, step=step, histograms=histograms)

    def _limit(self, metrics: Metrics) -> Metrics:
        if len(metrics) <= MAX_METRICS:
            return metrics
        names = sorted(metrics, key=lambda name: name not in self._vital)
        return {name: metrics[name] for name in names[:MAX_METRICS]}

    def _read(self, line: bytes) -> Metrics:
        if not self._format.may_match(line):
            return {}
        # A colour may change within a pair; any other escape moves the cursor, and so separates.
        text = ESCAPE.sub(" ", _COLOUR.sub("", line.decode("utf-8-sig", errors="replace")))
        metrics: Metrics = {}
        for name, value, is_json in self._format.read(text):
            if not (
                name.isprintable() and (0 < len(name) <= MAX_METRIC_NAME or name in self._vital)
            ):
                continue
            if isinstance(value, list):
                if name in self._tensors or len(self._tensors) < MAX_HISTOGRAMS:
                    self._tensors[name] = value
            # Before any step, loss=None is a setting that is echoed, as by print(args).
            elif value is not None or is_json or self._stepped or name != self._objective:
                metrics[name] = value
        return metrics


def _numbers(tensor: list[Any]) -> Iterator[float]:
    lists = [tensor]
    while lists:
        for item in lists.pop():
            if isinstance(item, list):
                lists.append(item)
            elif isinstance(item, int | float):
                yield item
