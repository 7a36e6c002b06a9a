"""Each kind of node as ONNX operators."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from onnx import TensorProto, helper
from torch import nn

from nasop.network import Node
from nasop_trial.export.onnx_writer import Writer, batch_of

# Takes the names of the node's inputs, and gives that of its output.
Layer = Callable[[Writer, Node, Any, list[str]], str]

_END = 2**62
_ACTIVATIONS = {"relu": "Relu", "tanh": "Tanh", "sigmoid": "Sigmoid", "elu": "Elu"}


def _activate(out: Writer, name: str, x: str) -> str:
    match name:
        case "linear" | "identity":
            return x
        case "leakyRelu":
            return out.add("LeakyRelu", x, alpha=0.01)
        case "silu":
            return out.add("Mul", x, out.add("Sigmoid", x))
        case "gelu":
            step = out.add("Add", out.add("Erf", out.add("Div", x, math.sqrt(2))), 1.0)
            return out.add("Mul", out.add("Mul", x, step), 0.5)
    return out.add(_ACTIVATIONS[name], x)


def _dense(out: Writer, node: Node, layer: nn.Linear, inputs: list[str]) -> str:
    bias = [] if layer.bias is None else [layer.bias]
    if len(node.shape) == 1:
        return out.add("Gemm", *inputs, layer.weight, *bias, transB=1)
    return reduce(partial(out.add, "Add"), bias, out.add("MatMul", *inputs, layer.weight.T))


def _category_embeddings(out: Writer, node: Node, layer: Any, inputs: list[str]) -> str:
    first = node.input_shape[0] - len(layer.tables)
    parts = [out.add("Slice", *inputs, [0], [first], [1])] if first else []
    for at, table in enumerate(layer.tables, first):
        indexes = out.add("Cast", out.add("Gather", *inputs, at, axis=1), to=TensorProto.INT64)
        parts.append(out.add("Gather", table.weight, indexes))
    return out.add("Concat", *parts, axis=1)


def _window(node: Node) -> dict[str, Any]:
    (top, bottom), (left, right) = node.settings["padding"]
    pads = [max(0, margin) for margin in (top, left, bottom, right)]
    return {
        "kernel_shape": node.settings["kernel"],
        "strides": node.settings["stride"],
        "pads": pads,
    }


def _conv(out: Writer, node: Node, layer: nn.Module, inputs: list[str]) -> str:
    [x], [conv] = inputs, [each for each in layer.modules() if isinstance(each, nn.Conv2d)]
    if any(skipped := [max(0, -before) for before, _ in node.settings["padding"]]):
        x = out.add("Slice", x, skipped, [_END, _END], [2, 3])
    weights = [conv.weight, *([] if conv.bias is None else [conv.bias])]
    return out.add("Conv", x, *weights, dilations=conv.dilation, group=conv.groups, **_window(node))


def _batch_norm(out: Writer, node: Node, norm: nn.BatchNorm2d, inputs: list[str]) -> str:
    tensors = norm.weight, norm.bias, norm.running_mean, norm.running_var
    return out.add("BatchNormalization", *inputs, *tensors, epsilon=norm.eps)


def _zero(out: Writer, node: Node, layer: nn.Module, inputs: list[str]) -> str:
    steps = [node.settings["stride"]] * 2
    return out.add("Mul", out.add("Slice", *inputs, [0, 0], [_END, _END], [2, 3], steps), 0.0)


def _sum(out: Writer, node: Node, layer: nn.Module, inputs: list[str]) -> str:
    return reduce(partial(out.add, "Add"), inputs)


def _rnn(out: Writer, node: Node, layer: Any, inputs: list[str]) -> str:
    """A Scan, whose size does not grow with the length of the text."""
    units, cell, body = node.settings["units"], node.settings["cell"], Writer(out)
    before, read = f"{node.name}/state", f"{node.name}/read"

    def gated(old: str, both: str, op: str) -> str:
        gate, new = (body.add("Slice", both, [at], [at + units], [1]) for at in (0, units))
        change = body.add("Sub", _activate(body, op, new), old)
        return body.add("Add", old, body.add("Mul", body.add("Sigmoid", gate), change))

    first, *later = (linear.weight.T for linear in layer.nodes)
    states = [gated(before, body.add("Add", read, body.add("MatMul", before, first)), "tanh")]
    for weights, (op, source, _) in zip(later, cell.edges, strict=True):
        states.append(gated(states[source], body.add("MatMul", states[source], weights), op))
    after = body.add("Mean", *(states[each] for each in cell.outputs))
    ends = [batch_of(name, [units]) for name in (after, body.add("Identity", after))]
    starts = [batch_of(before, [units]), batch_of(read, [2 * units])]
    step = helper.make_graph(body.nodes, node.name, starts, ends)

    shape = out.add("Concat", out.add("Shape", *inputs, end=1), [units], axis=0)
    zeros, reads = (
        out.add("ConstantOfShape", shape),
        out.add("MatMul", *inputs, layer.input.weight.T),
    )
    axes = {"scan_input_axes": [1], "scan_output_axes": [1]}
    name = out.add("Scan", zeros, reads, body=step, num_scan_inputs=1, **axes)
    out.nodes[-1].output.insert(0, f"{node.name}/last_state")
    return name


LAYERS: dict[str, Layer] = {
    "flatten": lambda out, node, layer, x: out.add("Flatten", *x),
    "dense": _dense,
    "activation": lambda out, node, layer, x: _activate(out, node.settings["name"], *x),
    "dropout": lambda out, node, layer, x: x[0],
    "batchNorm": _batch_norm,
    "conv": _conv,
    "maxPool": lambda out, node, layer, x: out.add("MaxPool", *x, **_window(node)),
    "avgPool": lambda out, node, layer, x: out.add("AveragePool", *x, **_window(node)),
    "globalAvgPool": lambda out, node, layer, x: out.add(
        "Flatten", out.add("GlobalAveragePool", *x)
    ),
    "zero": _zero,
    "add": _sum,
    "sum": _sum,
    "embedding": lambda out, node, layer, x: out.add("Gather", layer.weight, *x),
    "categoryEmbeddings": _category_embeddings,
    "rnn": _rnn,
    "concat": lambda out, node, layer, x: out.add("Concat", *x, axis=1),
}
