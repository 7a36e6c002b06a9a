"""A module as an ONNX file, whose `input` and `output` take a batch of any size.

Our own networks are written straight from their graphs. torch's exporter, which serves all others,
takes seconds for each, and a profile compiles hundreds.
"""

import ast
import logging
import warnings
from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import helper
from torch import Tensor, nn

from nasop.network import INPUT
from nasop_trial.export.onnx_layers import LAYERS
from nasop_trial.export.onnx_writer import BATCH, Writer, batch_of
from nasop_trial.model import Model, Network, Tokens

OUTPUT = "output"
# The layers around a model's network, by their names in it.
SCALERS = BEFORE, AFTER = "inputs", "targets"
OPSET, _IR_VERSION = 17, 8  # old enough for vendors' tool chains

NodeNames = dict[str, list[str]]  # by layer


def write_onnx(module: nn.Module, example: Tensor, path: Path) -> NodeNames:
    """Writes `module` to `path` as ONNX, and returns the names of each layer's nodes.

    `module` must be in eval mode. `example` is one batch of its inputs.
    """
    model = module if isinstance(module, Model) else None
    if not isinstance(network := model.network if model else module, Network):
        batch = torch.cat([example, example])  # a size of 1 would be taken as fixed
        return trace(module, {INPUT: batch}, {0: torch.export.Dim(BATCH)}, OUTPUT, path)
    out, values = Writer(), {INPUT: INPUT}
    if model and not isinstance(scaler := model.inputs, Tokens):
        out.layer = BEFORE
        values[INPUT] = out.add("Mul", out.add("Sub", INPUT, scaler.mean), 1 / scaler.deviation)
    for node, layer in zip(network.graph.nodes, network.layers, strict=True):
        out.layer, inputs = node.name, [values[name] for name in node.inputs]
        last = values[node.name] = LAYERS[node.kind](out, node, layer, inputs)
    if model and model.targets:
        out.layer = AFTER
        last = out.add("Add", out.add("Mul", last, model.targets.deviation), model.targets.mean)
    out.nodes.append(helper.make_node("Identity", [last], [OUTPUT], OUTPUT))
    with torch.no_grad():
        result = batch_of(OUTPUT, module(example[:1]).shape[1:])
    given = batch_of(INPUT, example.shape[1:], example.is_floating_point())
    graph = helper.make_graph(out.nodes, "nasop", [given], [result], out.constants)
    opsets = [helper.make_opsetid("", OPSET)]
    made = helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
    made.producer_name = "nasop"
    onnx.save(made, path)
    return out.names


def trace(
    module: nn.Module, inputs: dict[str, Tensor], axes: dict[int, Any], output: str, path: Path
) -> NodeNames:
    """`axes` are those of each input that may have any size."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists each library that is absent
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            tuple(inputs.values()),
            input_names=[*inputs],
            output_names=[output],
            dynamic_shapes=(axes,) * len(inputs),
            dynamo=True,
            optimize=False,  # which would blur the layers
            verbose=False,
        )
    assert program
    program.save(path)
    names: NodeNames = {}
    for node in program.model.graph:
        scopes = ast.literal_eval(node.metadata_props.get("pkg.torch.onnx.name_scopes", "[]"))
        names.setdefault("".join(scopes[-2:-1]), []).append(str(node.name))
    return names
