"""A table with embeddings, from training to its checkpoint and its export."""

import pytest
import torch
from torch import nn

from nasop.api.data import Data
from nasop.cost.primitives import primitives_of
from nasop.network import graph_for
from nasop.store import FolderStore
from nasop_trial import load_model
from nasop_trial.data import encode_table, load_dataset
from nasop_trial.export import export
from nasop_trial.export.onnx_file import write_onnx
from nasop_trial.export.runtime import open_session, run_session
from nasop_trial.model import build_model, example_inputs, measure
from nasop_trial.targets.subjects import bare
from nasop_trial.trainer.data_loader import DataLoader
from tests.checkpoints import save_checkpoint, to_files
from tests.unit.trial.learning import epoch, new

LAYERS = [{"dense": {"units": 2}}]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    """The shop alone tells the label."""
    file = tmp_path_factory.mktemp("shops") / "shops.csv"
    rows = (f"s{n % 50},{n % 7},k{n % 3},{'yes' if n % 50 % 4 else 'no'}\n" for n in range(600))
    file.write_text("".join(["shop,size,kind,sells\n", *rows]))
    return load_dataset(Data(path=str(file), target="sells", embed=["shop", "kind"]))


@pytest.fixture(scope="module")
def learner(dataset):
    loader = DataLoader(dataset, torch.device("cpu"))
    learner = new(LAYERS, loader=loader, batchSize=32, optimizer={"name": "Adam", "lr": 0.05})
    assert [epoch(learner) for _ in range(3)][-1]["val_accuracy"] == 1
    return learner


def test_the_engine_counts_their_parameters(dataset, learner):
    counted = graph_for({"layers": LAYERS}, dataset.info).parameters
    assert counted == sum(p.numel() for p in learner.model.parameters()) == 16 * (51 + 4) + 2 * 34


def test_a_checkpoint_and_its_onnx_file_predict_from_raw_rows(learner, tmp_path):
    save_checkpoint(store := FolderStore(tmp_path), "saved", to_files(learner.checkpoint()))
    model = load_model(store, "saved")
    raw = b"kind,shop,size\nk1,s4,1\nk1,s5,1\nk1,unheard of,1\n"
    inputs = torch.from_numpy(encode_table(raw, model.names).inputs)
    assert [model.names["classes"][at] for at in model(inputs).argmax(1)[:2]] == ["no", "yes"]
    assert not model.network.layers[0](inputs)[2, 1:17].any()
    write_onnx(model, example_inputs(model, 2), tmp_path / "model.onnx")
    found = run_session(open_session(tmp_path / "model.onnx"), inputs)
    torch.testing.assert_close(found, model(inputs))


def make(input_shape, outputs):
    return nn.Linear(*input_shape, outputs)


def test_a_module_of_the_users_gets_the_vectors(dataset):
    model = build_model({"factory": "lab:make"}, dataset.info, make)
    assert measure(model)["parameters"] == graph_for({"layers": LAYERS}, dataset.info).parameters


def test_they_can_be_profiled_alone(dataset):
    first = primitives_of(graph_for({"layers": LAYERS}, dataset.info))[0]
    subject = bare("embeddings", first.network(), 64)
    assert subject.module(subject.example).shape == (64, 33)


@pytest.mark.thorough
def test_they_are_exported_and_quantised(dataset, learner, tmp_path):
    assert export(learner.model.eval(), tmp_path, dataset, 200)["int8"]["int8"]["accuracy"] > 0.95
    export(build_model({"factory": "lab:make"}, dataset.info, make).eval(), tmp_path)
