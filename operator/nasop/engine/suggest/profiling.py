"""What the engine does with `spec.hardware`: its pod, its table and its cost model."""

from statistics import median
from typing import Any

from nasop.api.datasets import DatasetInfo
from nasop.api.errors import SpecError, show
from nasop.api.spec import Spec
from nasop.api.trial import TrialSpec
from nasop.cost.primitives import primitives_of
from nasop.cost.survey import draw_networks
from nasop.cost.table import Table, read_table, setup_of
from nasop.engine.runtime import runtime_of, without_citations
from nasop.engine.state import State, find_earlier
from nasop.engine.state import events as e
from nasop.engine.util import printable
from nasop.engine.validation import Sizer, final_spec
from nasop.network import graph_for
from nasop.space.choices import module_name
from nasop.store import Store, layout

_TABLE = "spec.hardware.table"
_PROBES = 20


def timing_settings(manifest: Spec) -> TrialSpec:
    """Those of the worker that runs on the target."""
    trial, hardware = manifest.trial, manifest.hardware
    assert hardware
    template = trial.pod_template if hardware.pod_template is None else hardware.pod_template
    if hardware.node_selector:
        pod = {key: value for key, value in template.get("spec", {}).items() if key != "affinity"}
        template = template | {"spec": pod | {"nodeSelector": hardware.node_selector}}
    changes = {
        "image": hardware.image or trial.image,
        "resources": without_citations(hardware.resources or trial.resources),
        "pod_template": template,
    }
    return trial.model_copy(update=changes)


def fit_cost_model(state: State, root: Store, folder: str) -> e.Event:
    """`folder` is this run's, and gets a copy of another's table. Raises StoreError, SpecError."""
    from nasop.cost.predictor import errors_of  # scipy is slow to import

    manifest, data, hardware = state.manifest, state.data, state.manifest.hardware
    assert hardware
    assert data
    own = root.child(folder)
    if earlier := hardware.table:
        journal, _ = find_earlier(root, folder, earlier.name, earlier.run, _TABLE)
        table = load_table(journal.store, _TABLE)
        _check_suits(table, manifest, data)
        own.put(layout.LATENCY_TABLE, table.to_bytes())
    else:
        table = load_table(own)
    errors, name = errors_of(table), str(hardware.cost_model)
    if name == "auto":
        name = min(errors, key=errors.__getitem__, default="linear")
    if name == "table" and not table.primitives:
        raise SpecError("spec.hardware.costModel", "the table has no primitives to add up")
    spreads = (each.timing.spread / each.timing.milliseconds for each in table.networks)
    return e.CostModelFitted(
        name=name,
        errors=errors,
        device=printable(table.device)[:200],
        spread=round(median(spreads), 4),
        timed=len(table.networks) + len(table.primitives),
    )


def sizer_of(state: State, run: Store) -> Sizer:
    """It knows `latency` too, if the run has a cost model. Raises StoreError or SpecError."""
    if not state.cost_model:
        return Sizer(state.manifest, state.data, module=state.module)
    from nasop.cost.predictor import Predictor

    predictor = Predictor(load_table(run), state.cost_model.name)
    return Sizer(state.manifest, state.data, predictor.latency, state.module)


def load_table(run: Store, field: str = "spec.hardware") -> Table:
    """Of a finished profile. Raises StoreError, or SpecError that blames `field`."""
    url = f"{run.url}/{layout.LATENCY_TABLE}"
    if (data := run.get(layout.LATENCY_TABLE)) is None:
        raise SpecError(field, f"there is no latency table at {url}")
    try:
        table = read_table(data)
    except ValueError as error:
        raise SpecError(field, f"{url} is no latency table: {error}") from None
    if not (table.complete and table.networks):
        raise SpecError(field, f"the profile in {url} is not finished")
    return table


def _check_suits(table: Table, manifest: Spec, data: DatasetInfo) -> None:
    assert manifest.hardware

    def conditions(setup: dict[str, Any], info: DatasetInfo) -> dict[str, Any]:
        return setup | {"input's shape": list(info.shape), "number of outputs": info.outputs}

    timed = conditions(table.setup, table.data)
    for name, value in conditions(setup_of(manifest.hardware), data).items():
        if timed.get(name) != value:
            cause = f"its {name} is {show(timed.get(name))}, and this experiment's {show(value)}"
            raise SpecError(_TABLE, cause)
    ours, theirs = runtime_of(manifest).module_name, module_name(table.networks[0].model)
    if ours != theirs:
        cause = f"is of another model: {theirs or 'layers'}, and not {ours or 'layers'}"
        raise SpecError(_TABLE, cause)
    if ours:
        return
    known = [graph_for(each.model, data) for each in table.networks]
    kinds = {node.kind for graph in known for each in primitives_of(graph) for node in each.nodes}
    flops = [graph.flops for graph in known]
    drawn = draw_networks(final_spec(manifest), data, min(_PROBES, len(known)))
    probes = [graph_for(each.model, data) for each in drawn]
    for each in (each for probe in probes for each in primitives_of(probe)):
        if not kinds.issuperset(node.kind for node in each.nodes):
            raise SpecError(_TABLE, f"is of another space: none of its networks has {each.family}")
    if probes and not min(flops) <= (usual := median(p.flops for p in probes)) <= max(flops):
        cause = f"its networks have {min(flops):,} to {max(flops):,} FLOPs, and ours {usual:,.0f}"
        raise SpecError(_TABLE, f"is of another space: {cause}")
