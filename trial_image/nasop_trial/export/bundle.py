"""The files of `nasop export`, each checked against the model that was trained."""

import json
import warnings
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from nasop.network import INPUT
from nasop_trial.data import Dataset
from nasop_trial.export.checks import difference, failing_as
from nasop_trial.export.onnx_file import AFTER, BEFORE, OUTPUT, SCALERS, NodeNames, write_onnx
from nasop_trial.export.onnx_writer import BATCH
from nasop_trial.export.pruning import deployable
from nasop_trial.export.runtime import open_session, run_session
from nasop_trial.model import Model, Network, example_inputs

ONNX, PROGRAM, INT8, DESCRIPTION = "model.onnx", "model.pt2", "model.int8.onnx", "model.json"


def export(
    model: Model, folder: Path, int8: Dataset | None = None, calibration: int = 0
) -> dict[str, Any]:
    """Gives what it writes to the description. `int8` is the data to quantise with."""
    lean, example = deployable(model), example_inputs(model, 2)
    with failing_as("the model cannot be exported"):
        in_onnx = write_onnx(lean, example, folder / ONNX)
        in_program = _write_program(lean, example, folder / PROGRAM)
    with failing_as(f"ONNX Runtime cannot load {ONNX}"):
        session = open_session(folder / ONNX)
    with failing_as(f"PyTorch cannot load {PROGRAM}"), warnings.catch_warnings(action="ignore"):
        program = torch.export.load(folder / PROGRAM).module()
    with torch.no_grad():
        outputs = list(model(example).shape[1:])
    description: dict[str, Any] = {
        "version": 1,
        "task": model.info.task,
        INPUT: {"shape": [BATCH, *model.info.shape], "type": str(example.numpy().dtype)},
        OUTPUT: {"shape": [BATCH, *outputs], "type": "float32"},
        "names": model.names,
        "differences": {
            ONNX: difference(model, ONNX, lambda inputs: run_session(session, inputs)),
            PROGRAM: difference(model, PROGRAM, program),
        },
    }
    if int8:
        from nasop_trial.export.int8 import quantise

        spared = [name for layer in SCALERS for name in in_onnx.get(layer, [])]
        files = folder / ONNX, folder / INT8
        with failing_as("the model cannot be quantised, so leave out --int8"):
            description["int8"] = quantise(model, *files, int8, calibration, spared)
    description["layers"] = _layers(model, in_onnx, in_program)
    if "features" in model.names:
        from nasop_trial.export.predict_script import write_predict_script  # Arrow is slow to load

        write_predict_script(folder)
    (folder / DESCRIPTION).write_text(json.dumps(description, indent=1) + "\n")
    return description


def _write_program(model: Model, example: Tensor, path: Path) -> NodeNames:
    shapes = ({0: torch.export.Dim(BATCH)},)
    program = torch.export.export(model, (example,), dynamic_shapes=shapes)
    torch.export.save(program, path)
    names: NodeNames = {}
    for node in (node for node in program.graph.nodes if node.op == "call_function"):
        stack = [name for name, _ in node.meta.get("nn_module_stack", {}).values()]
        module = stack[-1] if stack else ""
        if isinstance(model.network, Network) and module.startswith("network.layers."):
            module = model.network.graph.nodes[int(module.split(".")[2])].name
        names.setdefault(module, []).append(node.name)
    return names


def _layers(model: Model, in_onnx: NodeNames, in_program: NodeNames) -> list[dict[str, Any]]:
    """A layer that does nothing in eval mode, or that nothing reads, has no nodes."""
    if isinstance(model.network, Network):
        inner: list[dict[str, Any]] = [
            {"name": node.name, "kind": node.kind, "inputs": node.inputs, "shape": node.shape}
            | ({"block": node.block} if node.block else {})
            | ({"edge": node.edge[1]} if node.edge else {})
            for node in model.network.graph.nodes
        ]
    else:
        modules = model.network.named_modules(prefix="network")
        inner = [{"name": name, "kind": type(module).__name__} for name, module in modules]
    after = [{"name": AFTER, "kind": "denormalize"}] if model.targets else []
    return [
        layer | {"onnx": in_onnx.get(layer["name"], []), "torch": in_program.get(layer["name"], [])}
        for layer in ({"name": BEFORE, "kind": "normalize"}, *inner, *after)
    ]
