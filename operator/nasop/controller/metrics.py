"""The operator's Prometheus metrics, read when they are scraped. docs/monitoring.md lists them."""

from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version
from weakref import WeakKeyDictionary

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from nasop.controller.readings import Reader, Reading
from nasop.controller.supervisor import Supervisor
from nasop.controller.timings import LABELS, merged

# Each with its help, and then any labels of its own.
_GAUGES = {
    "experiment_phase": ["1 for the phase that it is in.", "phase"],
    "trials": ["Trials by state.", "state"],
    "failed_trials": ["Failed trials by cause.", "cause"],
    "waiting_trials": ["Trials that something keeps from running."],
    "best_objective": ["The best trial's first objective."],
    "gpu_use_seconds": ["GPU time by what it went on.", "use"],
    "budget_left_ratio": ["The share of each budget that is left.", "budget"],
    "time_left_seconds": ["The forecast of the running time that is left."],
    "last_progress_timestamp_seconds": ["When a trial last got any work done."],
    "store_up": ["0 while its store fails."],
    "slot_trial": ["The number of the trial in a slot.", "slot"],
    "slot_step": ["That trial's latest step.", "slot"],
    "slot_objective": ["The first objective at that step.", "slot"],
    "slot_steps_per_second": ["The pace of that step.", "slot"],
}


class ExperimentCollector(Collector):
    def __init__(self, name: str, supervisors: Callable[[], Iterable[Supervisor]]) -> None:
        self._supervisors = supervisors
        self._readers: WeakKeyDictionary[Supervisor, Reader] = WeakKeyDictionary()
        self._info = GaugeMetricFamily(
            "nasop_operator_info", "1 while the operator runs.", labels=["operator", "version"]
        )
        self._info.add_metric([name, version("nasop")], 1)

    def collect(self) -> Iterator[Metric]:
        families: dict[str, GaugeMetricFamily | CounterMetricFamily] = {
            name: GaugeMetricFamily(f"nasop_{name}", text, labels=[*LABELS, *labels])
            for name, (text, *labels) in _GAUGES.items()
        }
        families["gpu_seconds"] = CounterMetricFamily(
            "nasop_gpu_seconds", "GPU time of all attempts.", labels=LABELS
        )
        supervisors = list(self._supervisors())
        for supervisor in supervisors:
            whose = [supervisor.namespace, supervisor.name]
            for name, labels, value in self._read(supervisor):
                families[name].add_metric([*whose, *labels], value)
        yield from (self._info, *families.values())
        yield from merged(supervisor.timings for supervisor in supervisors)

    def _read(self, supervisor: Supervisor) -> Iterator[Reading]:
        status, reader = supervisor.status(), self._readers.get(supervisor)
        if reader is None or reader.storage != status.storage:
            reader = self._readers[supervisor] = Reader(status.storage)
        yield from reader.read_status(status)
        if supervisor.run:
            yield from reader.read_run(supervisor.run)
