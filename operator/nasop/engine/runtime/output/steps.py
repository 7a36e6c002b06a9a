"""Gathers the metrics of a program's lines into steps."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from nasop.engine.runtime.output.numerals import Found
from nasop.protocol import MAX_HISTOGRAMS, MAX_METRICS, Histogram, Metrics, Update

MAX_NAMES = 1000


class Steps:
    """A line that holds the objective is a step.

    A metric on another line belongs to the step after it, unless its name first appeared after
    the first step: then the program evidently prints it late, and it amends the step before it.
    A list of numbers in a JSON line is a tensor, which belongs to that step or the next.
    """

    def __init__(self, vital: Sequence[str], step_metric: str | None) -> None:
        """No limit costs a `vital` metric. The first is the objective."""
        self._objective, self._vital, self._step_metric = vital[0], vital, step_metric
        self._is_late: dict[str, bool] = {}
        self._carried: Metrics = {}
        self._tensors: dict[str, list[Any]] = {}
        self._announced_step: int | float | None = None
        self.count = 0

    @property
    def names(self) -> list[str]:
        """The first metric names that were seen, in order."""
        return list(itertools.islice(self._is_late, MAX_METRICS))

    def forget(self, name: str) -> None:
        self._is_late.pop(name, None)
        self._carried.pop(name, None)

    def take(self, sequence: int, found: Iterable[Found]) -> Update | None:
        metrics, has_stepped = self._metrics(found), self.count > 0
        for name in metrics:
            if len(self._is_late) < MAX_NAMES or name in self._vital:
                self._is_late.setdefault(name, has_stepped)
        if self._objective in metrics:
            return self._step(sequence, metrics)
        late: Metrics = {}
        for name, value in metrics.items():
            if self._is_late.get(name, has_stepped):
                late[name] = value
            elif name in self._is_late:
                self._carried[name] = value
                if name == self._step_metric:
                    self._announced_step = value
        return Update(sequence=sequence, metrics=self._limit(late), amends=True) if late else None

    def _metrics(self, found: Iterable[Found]) -> Metrics:
        metrics: Metrics = {}
        for name, value, *_ in found:
            if not isinstance(value, list):
                metrics[name] = value
            elif name in self._tensors or len(self._tensors) < MAX_HISTOGRAMS:
                self._tensors[name] = value
        return metrics

    def _step(self, sequence: int, metrics: Metrics) -> Update:
        if self._step_metric in metrics:
            number, self._announced_step = metrics[self._step_metric], None
        else:
            number = self._announced_step  # a heading such as `epoch=2` holds until the next
        for name, value in self._carried.items():
            metrics.setdefault(name, value)
        self._carried = {}
        self.count += 1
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


def _numbers(tensor: list[Any]) -> Iterator[float]:
    lists = [tensor]
    while lists:
        for item in lists.pop():
            if isinstance(item, list):
                lists.append(item)
            elif isinstance(item, int | float):
                yield item
