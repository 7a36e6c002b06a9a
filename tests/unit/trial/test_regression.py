import numpy as np
import pytest
import torch

from nasop.api.errors import SpecError
from nasop.api.training import TRAINER_METRICS
from nasop.store import open_store
from nasop_trial import evaluate, load_model
from tests.checkpoints import save_checkpoint, to_files
from tests.unit.trial.learning import epoch, new, prices, tensors, train, weights

LINEAR = [{"dense": {"units": 2}}]


@pytest.mark.parametrize("scaled", [True, False])
@pytest.mark.parametrize(
    ("losses", "powers"),
    [({}, (2, 2)), ({"loss": "mae"}, (1, 1)), ({"validationLoss": "mae"}, (2, 1))],
)
def test_errors_are_in_the_units_of_the_target(losses, powers, scaled):
    fields = {"batchSize": 30, "optimizer": {"lr": 0}, "normalize": {"targets": scaled}}
    learner, dataset = new(LINEAR, loader=prices(), **fields, **losses), prices().dataset
    metrics = epoch(learner)
    assert tuple(metrics) == TRAINER_METRICS["regression"]
    parts = zip(("train", "val"), (dataset.train, dataset.validation), powers, strict=True)
    for part, samples, power in parts:
        inputs, targets = tensors(samples)
        errors = (learner.model(inputs) - targets).detach().abs().double()
        expected = [errors.pow(power).mean(), errors.mean(), errors.square().mean().sqrt()]
        found = [metrics[f"{part}_{name}"] for name in ("loss", "mae", "rmse")]
        assert found == pytest.approx([float(value) for value in expected], rel=1e-4)


def test_training_follows_the_loss_and_not_the_validation_loss():
    results = []
    for losses in ({}, {"validationLoss": "mae"}, {"loss": "mae"}):
        train(learner := new(LINEAR, loader=prices(), **losses))
        results.append(weights(learner).tolist())
    assert results[0] == results[1] != results[2]


def test_a_checkpoint_keeps_the_training_sets_normalisation_and_its_inverse(tmp_path):
    learner = new(LINEAR, loader=prices(), batchSize=20, optimizer={"name": "SGD", "lr": 0.3})
    metrics = [epoch(learner) for _ in range(5)][-1]
    store, dataset = open_store(str(tmp_path)), prices().dataset
    save_checkpoint(store, "saved", to_files(learner.checkpoint()))
    model = load_model(store, "saved")

    deviations = dataset.train.inputs.std(0, dtype=np.float64)
    assert model.inputs.mean.tolist() == pytest.approx(dataset.train.inputs.mean(0), rel=1e-4)
    assert model.inputs.deviation.tolist() == pytest.approx([*deviations[:2], 1])
    assert model.targets.deviation.tolist() == pytest.approx(dataset.train.targets.std(0), rel=1e-4)
    inputs, targets = tensors(dataset.validation)
    torch.testing.assert_close(model.inputs.invert(model.inputs(inputs)), inputs, rtol=1e-5, atol=0)
    torch.testing.assert_close(model(inputs), targets, rtol=1e-3, atol=0.01)
    assert evaluate(model, inputs, targets)["mae"] == pytest.approx(metrics["val_mae"], rel=0.01)
    assert model.names == {"targets": ["price", "rooms"]}


@pytest.mark.parametrize("inputs", [True, False])
@pytest.mark.parametrize("targets", [True, False])
def test_inputs_and_targets_are_normalised_separately(inputs, targets):
    normalize = {"inputs": inputs, "targets": targets}
    [chunk] = train(new(LINEAR, loader=prices(), normalize=normalize))
    assert (abs(chunk.inputs.mean()) < 1e-4) == inputs
    assert (abs(chunk.targets.mean()) < 1e-4) == targets


@pytest.mark.parametrize(
    ("fields", "words"),
    [({"loss": "nll"}, "use mse or mae"), ({"augment": {"flip": True}}, "is for images")],
)
def test_what_does_not_suit_a_table_of_numbers_is_refused(fields, words):
    with pytest.raises(SpecError, match=words):
        new(LINEAR, loader=prices(), **fields)
