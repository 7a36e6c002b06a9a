"""An experiment's timings since the operator started, as Prometheus histograms."""

from collections.abc import Iterable, Iterator
from typing import get_args

from prometheus_client import Histogram, Metric, disable_created_metrics

from nasop.engine.util import Timing

LABELS = ["namespace", "experiment"]

disable_created_metrics()  # type: ignore[no-untyped-call]


class Timings:
    """In no registry, so that an experiment's series go when the experiment does."""

    def __init__(self, namespace: str, name: str) -> None:
        self.histograms = queue, operations = _histograms()
        self._series = {
            timing: queue.labels(namespace, name)
            if timing == "queue"
            else operations.labels(namespace, name, timing)
            for timing in get_args(Timing)
        }

    def meter(self, timing: Timing, seconds: float) -> None:
        self._series[timing].observe(seconds)


def merged(timings: Iterable[Timings]) -> Iterator[Metric]:
    """One family for each histogram, with the series of all these experiments."""
    for empty, *histograms in zip(_histograms(), *(t.histograms for t in timings), strict=True):
        [family] = empty.collect()
        family.samples = [s for each in histograms for own in each.collect() for s in own.samples]
        yield family


def _histograms() -> tuple[Histogram, Histogram]:
    queue = Histogram(
        "nasop_queue_wait_seconds",
        "How long attempts waited for a worker.",
        LABELS,
        buckets=(1, 5, 15, 60, 300, 1800, 7200),
        registry=None,
    )
    operations = Histogram(
        "nasop_operation_seconds",
        "The time to suggest, to reconcile, and to write to the store.",
        [*LABELS, "operation"],
        buckets=(0.003, 0.01, 0.03, 0.1, 0.3, 1, 10),
        registry=None,
    )
    return queue, operations
