"""Exported files, run by ONNX Runtime and by torch.export, beside the model itself."""

import json
import random

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from nasop.api.datasets import DatasetInfo
from nasop.api.spec import Spec
from nasop.network import ACTIVATIONS, graph_for
from nasop.space import Space
from nasop_trial.data import Dataset
from nasop_trial.data.dataset import Samples
from nasop_trial.export import ExportFailed, export, onnx_layers
from nasop_trial.export.onnx_file import write_onnx
from nasop_trial.export.pruning import deployable
from nasop_trial.export.runtime import open_session, run_session
from nasop_trial.model import modules
from nasop_trial.model.model import Model, example_inputs

IMAGES = DatasetInfo((3, 9, 12), 4, "classification", False)
TABLE = DatasetInfo((5,), 2, "regression", False)
TEXT = DatasetInfo((4,), 11, "language", False)
HEAD = [{"globalAvgPool": {}}, {"dense": {"units": 4}}]
EVERY_LAYER = [
    {"conv": {"filters": 6, "kernel": [2, 3], "stride": [2, 1], "groups": 3}},
    {"conv": {"filters": 4, "separable": True, "dilation": 2, "bias": False}},
    {"batchNorm": {}},
    {"residual": {"layers": [{"conv": {"filters": 8, "stride": 2}}]}},
    {
        "concat": {
            "branches": [{k: {"padding": "same", "stride": 1}} for k in ("maxPool", "avgPool")]
        }
    },
    {"flatten": {}},
    {"dropout": {"rate": 0.5}},
    *(
        layer
        for name in ACTIVATIONS
        for layer in ({"dense": {"units": 6}}, {"batchNorm": {}}, {"activation": name})
    ),
    {"dense": {"units": 4}},
]
RNN = [{"embedding": {"units": 3}}, {"rnn": {"units": 5, "nodes": 4}}, {"decoder": {}}]
HALF_DEAD = "|nor_conv_3x3~0|+|skip_connect~0|none~1|+|none~0|none~1|avg_pool_3x3~2|"


def spec_of(layers):
    objectives = [{"metric": "val_loss", "direction": "minimize"}]
    return Spec(objectives=objectives, model={"layers": layers}, data={"path": "unread"})


def model_of(layers, info, seed=0):
    """With statistics and scales that are not the neutral ones which a module starts with."""
    torch.manual_seed(seed)
    if not isinstance(network := layers, nn.Module):
        space = Space(spec_of(layers))
        network = modules.Network(graph_for(space.draw(random.Random(seed)).config["model"], info))
    model = Model(network, info)
    for name, tensor in model.state_dict().items():
        if name.endswith(("mean", "deviation", "running_var")):
            tensor.uniform_(0.5, 1.5)
    return model.eval()


def test_every_kind_of_node_can_be_written():
    assert onnx_layers.LAYERS.keys() == modules.LAYERS.keys()


@pytest.mark.parametrize(
    ("layers", "info", "seed"),
    [
        (EVERY_LAYER, IMAGES, 0),
        *(([{"darts": {"cells": 3, "channels": 3}}, *HEAD], IMAGES, seed) for seed in range(4)),
        *(
            (
                [{"nb201": {"cells": 1, "channels": 2}}, *HEAD],
                DatasetInfo((1, 8, 8), 4, "classification", False),
                seed,
            )
            for seed in range(6)
        ),
        *((RNN, TEXT, seed) for seed in range(3)),
    ],
)
def test_the_onnx_file_is_valid_and_gives_the_models_output(tmp_path, layers, info, seed):
    model, file = model_of(layers, info, seed), tmp_path / "model.onnx"
    write_onnx(deployable(model), example_inputs(model, 1), file)
    onnx.checker.check_model(file, full_check=True)
    inputs = example_inputs(model, 5)
    found = run_session(open_session(file), inputs)
    torch.testing.assert_close(found, model(inputs), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("layers", "info"),
    [(EVERY_LAYER, IMAGES), (RNN, TEXT), ([{"dense": {"units": 2}}], TABLE)],
)
def test_the_description_maps_each_layer_to_nodes_that_exist(tmp_path, layers, info):
    model = model_of(layers, info)
    export(model, tmp_path)
    listed = json.loads((tmp_path / "model.json").read_text())["layers"]
    nodes = list(onnx.load(tmp_path / "model.onnx").graph.node)
    nodes += [inner for node in nodes for field in node.attribute for inner in field.g.node]
    assert {name for layer in listed for name in layer["onnx"]} == {n.name for n in nodes} - {
        "output"
    }
    program = torch.export.load(tmp_path / "model.pt2")
    calls = {node.name for node in program.graph.nodes if node.op == "call_function"}
    for layer in (layer for layer in listed if layer["kind"] in ("dense", "conv", "rnn")):
        assert layer["onnx"]
        assert calls >= set(layer["torch"]) != set()
    inputs = example_inputs(model, 3)
    torch.testing.assert_close(program.module()(inputs), model(inputs))


def test_an_edge_that_nothing_reads_is_not_exported(tmp_path):
    layers = [{"nb201": {"cells": 1, "channels": 2, "genotype": HALF_DEAD}}, *HEAD]
    listed = export(model_of(layers, DatasetInfo((1, 8, 8), 4, "classification", False)), tmp_path)
    edges = [layer for layer in listed["layers"] if "edge" in layer]
    assert {layer["edge"].op for layer in edges if layer["onnx"]} == {"avg_pool_3x3"}
    assert {layer["edge"].op for layer in edges} >= {"nor_conv_3x3", "none"}


def test_a_file_that_gives_other_outputs_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setitem(onnx_layers.LAYERS, "batchNorm", onnx_layers.LAYERS["dropout"])
    with pytest.raises(ExportFailed, match=r"model\.onnx differs from PyTorch"):
        export(model_of([{"batchNorm": {}}, {"dense": {"units": 2}}], TABLE), tmp_path)


@pytest.mark.parametrize(
    ("op", "message"),
    [("Unknown", "ONNX Runtime cannot load"), ("Transpose", "cannot be checked on a batch of 1")],
)
def test_a_file_that_does_not_run_is_an_error(tmp_path, monkeypatch, op, message):
    monkeypatch.setitem(onnx_layers.LAYERS, "dropout", lambda out, node, layer, x: out.add(op, *x))
    with pytest.raises(ExportFailed, match=message):
        export(model_of([{"dropout": {"rate": 0.5}}, {"dense": {"units": 2}}], TABLE), tmp_path)


def test_a_module_of_the_users_is_exported_and_mapped(tmp_path):
    network = nn.Sequential(nn.Linear(5, 7), nn.Softplus(), nn.Linear(7, 2))
    layers = {each["name"]: each for each in export(model_of(network, TABLE), tmp_path)["layers"]}
    assert layers["network.1"]["kind"] == "Softplus"
    assert all(layers[name]["onnx"] and layers[name]["torch"] for name in ("inputs", "network.1"))


def test_int8_is_scored_beside_float_on_columns_of_unlike_scales(tmp_path):
    model = model_of(
        [{"dense": {"units": 32}}, {"activation": "relu"}, {"dense": {"units": 2}}], TABLE
    )
    model.inputs.deviation *= torch.tensor([1e-3, 1, 1, 1e2, 1e5])
    inputs = example_inputs(model, 400)
    targets = model(inputs).detach().numpy()
    samples = Samples(inputs.numpy(), targets)
    told = export(model, tmp_path, Dataset(TABLE, samples, samples, "", {}), 300)["int8"]
    assert told["calibrationSamples"] == 300
    assert told["float32"]["rmse"] < 1e-5 < told["int8"]["rmse"] < 0.1 * np.std(targets, 0).mean()
    weights = onnx.load(tmp_path / "model.int8.onnx").graph.initializer
    assert any(w.data_type == onnx.TensorProto.INT8 and w.dims == [32, 5] for w in weights)
