"""From a latency table to the latency of any network."""

import numpy as np
from threadpoolctl import threadpool_limits

from nasop.cost.features import Description
from nasop.cost.models import MODELS, Evidence, held_out_error
from nasop.cost.table import Table
from nasop.network import Graph, ModuleSize, graph_for

DIGITS = 4


class Predictor:
    """The same table gives the same predictions, so a fit is never stored."""

    def __init__(self, table: Table, name: str) -> None:
        with threadpool_limits(1):  # on matrices this small, further threads only spin
            self._model = MODELS[name](evidence_of(table))

    def latency(self, network: Graph | ModuleSize) -> float:
        described = Description(network if isinstance(network, Graph) else network.amounts)
        return float(f"{self._model.predict([described])[0]:.{DIGITS}g}")


def evidence_of(table: Table) -> Evidence:
    return Evidence(
        networks=[Description(n.amounts or graph_for(n.model, table.data)) for n in table.networks],
        latencies=np.array([each.timing.milliseconds for each in table.networks]),
        primitives={key: timing.milliseconds for key, timing in table.primitives.items()},
    )


def errors_of(table: Table) -> dict[str, float]:
    """Of each cost model that the table is enough for, on networks that it has not seen."""
    evidence = evidence_of(table)
    with threadpool_limits(1):
        return {
            name: round(held_out_error(model, evidence), DIGITS)
            for name, model in MODELS.items()
            if len(table.networks) > 1 and (name != "table" or table.primitives)
        }
