"""What is known of a config's size before it is trained."""

from collections.abc import Callable
from typing import Any

from nasop.api.datasets import DatasetInfo
from nasop.api.errors import SpecError
from nasop.api.goals import LATENCY
from nasop.api.spec import Spec
from nasop.engine.runtime import runtime_of
from nasop.engine.validation.stages import RETRAIN, spec_of
from nasop.network import Graph, ModuleInfo, ModuleSize
from nasop.protocol import Metrics
from nasop.space import Candidate, Space
from nasop.space.decision import Decision


class Sizer:
    """Knows a config's size before training. With `retrain`, it is that of the final network."""

    def __init__(
        self,
        spec: Spec,
        data: DatasetInfo | None,
        latency: Callable[[Graph | ModuleSize], float] | None = None,
        module: ModuleInfo | None = None,
    ) -> None:
        self._spec, self._data, self._latency, self._module = spec, data, latency, module
        self._final = spec_of(spec, RETRAIN) if spec.retrain else None
        self._final_space = self._final and Space(self._final)
        self._latest: tuple[Candidate, Metrics] | None = None

    def final(self, decisions: dict[str, Any]) -> Candidate:
        """The config that retrains the one with these decisions. Raises SpecError."""
        assert self._final_space

        def choose(decision: Decision) -> Any:
            if decision.path not in decisions:
                raise SpecError(decision.field, "would be a decision that the search never made")
            return decisions[decision.path]

        return self._final_space.resolve(choose)

    def size_of(self, candidate: Candidate) -> Metrics:
        """Raises SpecError if the config cannot be trained."""
        if self._latest and self._latest[0] is candidate:  # it is asked again as it is admitted
            return dict(self._latest[1])
        size = self._size(self._spec, candidate)
        try:
            size = self._size(self._final, self.final(candidate.decisions)) if self._final else size
        except SpecError as error:
            raise type(error)("spec.retrain", f"with its values, {error}") from None
        self._latest = candidate, size
        return dict(size)

    def latency_of(self, candidate: Candidate) -> float:
        return self.size_of(candidate)[LATENCY] or 0.0

    def _size(self, spec: Spec, candidate: Candidate) -> Metrics:
        is_final = spec is (self._final or self._spec)
        network: Graph | ModuleSize | None = runtime_of(spec).network_of(candidate, self._data)
        if is_final and self._module and self._module.amounts:
            network = ModuleSize(self._module, candidate.config["model"])
        if network is None:
            return {}
        size: Metrics = {"parameters": network.parameters, "flops": network.flops}
        if self._latency and is_final:
            size[LATENCY] = self._latency(network)
        return size


def misfit_in_size(spec: Spec, size: Metrics) -> str | None:
    """Such as "650 parameters", if that breaks a constraint."""
    metrics = runtime_of(spec).size_metrics
    for bound in spec.constraints:
        value = size.get(bound.metric)
        if bound.metric in metrics and value is not None and not bound.is_met(value):
            is_time = bound.metric == LATENCY
            return f"a latency of {value:g} ms" if is_time else f"{value:.0f} {bound.metric}"
    return None
