"""From a config's `model` to its graph."""

from collections.abc import Sequence
from typing import Any

from nasop.api.datasets import DataKind, DatasetInfo
from nasop.api.errors import SpecError
from nasop.network.categories import embed_categories
from nasop.network.graph import INPUT, Graph, Shape, ShapeError, Tensor, describe
from nasop.network.kinds import KINDS, misfits_for
from nasop.network.model import model_fields
from nasop.network.modules import ModuleInfo, ModuleSize
from nasop.network.reader import Reader, Step

_LAYERS = "spec.model.layers"


def graph_for(model: dict[str, Any], data: DatasetInfo, layer_fields: Sequence[str] = ()) -> Graph:
    return build_graph(
        model,
        data.shape,
        data.outputs,
        is_text=data.task == "language",
        embeddings=data.embeddings,
        layer_fields=layer_fields,
    )


def network_for(
    model: dict[str, Any], data: DatasetInfo, module: ModuleInfo | None
) -> Graph | ModuleSize:
    return ModuleSize(module, model) if module and module.amounts else graph_for(model, data)


def build_graph(
    model: dict[str, Any],
    input_shape: Shape,
    outputs: int | None = None,
    *,
    is_text: bool = False,
    embeddings: tuple[int, ...] = (),
    layer_fields: Sequence[str] = (),
) -> Graph:
    """Raises ShapeError if this draw does not fit, and SpecError for a mistake in any draw.

    With a candidate's `layer_fields`, errors point into the manifest, not the flattened list.
    """
    given = model_fields(model)
    for field in given.keys() & {"factory", "pretrained"}:
        raise SpecError(f"spec.model.{field}", "has no graph: that takes a model made of layers")
    step = _read(given["layers"], layer_fields, "text" if is_text else "other", outputs or 0)
    x = step(embed_categories(Tensor([], INPUT, tuple(input_shape)), embeddings))
    graph = Graph(tuple(x.nodes), tuple(input_shape))
    if is_text:
        _check_predicts_tokens(graph)
    elif outputs is not None:
        _check_trainable(graph, outputs)
    return graph


def check_model(
    model: dict[str, Any], data: DataKind | None = None, *, layer_fields: Sequence[str] = ()
) -> None:
    """Raises SpecError for what is wrong with layers or a factory, whatever the input's shape.

    As in `build_graph`, it is a ShapeError if another draw may do better, as with 0 units.
    """
    given = model_fields(model)
    if "layers" in given:
        _read(given["layers"], layer_fields, data, 0)


def _read(layers: Any, layer_fields: Sequence[str], data: DataKind | None, vocabulary: int) -> Step:
    reader = Reader(KINDS, misfits_for(data), layer_fields, vocabulary)
    step = reader.layers(layers, _LAYERS)
    if reader.misfits:
        raise reader.misfits[0]
    return step


def _check_predicts_tokens(graph: Graph) -> None:
    if not graph.nodes or (graph.nodes[0].kind, graph.nodes[-1].kind) != ("embedding", "dense"):
        raise ShapeError(_LAYERS, "a network for text starts with embedding and ends with decoder")


def _check_trainable(graph: Graph, outputs: int) -> None:
    if graph.output_shape != (outputs,):
        raise ShapeError(
            _LAYERS,
            f"the network gives {describe(graph.output_shape)} outputs but the data needs "
            f"{outputs}; end it with {{dense: {{units: {outputs}}}}}",
        )
    if not graph.parameters:
        raise ShapeError(_LAYERS, "the network has no parameters to train")
