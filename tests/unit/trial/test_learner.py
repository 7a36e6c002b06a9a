import copy
import json

import pytest
import torch
from torch.nn import functional

from nasop.api.errors import SpecError
from nasop.api.training import OPTIMIZERS, TRAINER_METRICS
from nasop.network import ACTIVATIONS
from nasop_trial import evaluate
from nasop_trial.errors import Diverged, Invalid
from nasop_trial.model import modules
from nasop_trial.model.checkpoint import DESCRIPTION
from nasop_trial.trainer.process_group import ProcessGroup
from tests.checkpoints import from_files, to_files
from tests.unit.trial.learning import (
    LAYERS,
    OUTPUT,
    USER,
    digits,
    epoch,
    new,
    resumed,
    tensors,
    train,
    weights,
)

MOMENTUM = {"name": "SGD", "lr": 0.05, "momentum": 0.9}


@pytest.mark.parametrize(
    "fields",
    [
        *({"optimizer": name} for name in sorted(OPTIMIZERS.keys() - {"LBFGS"})),
        {"optimizer": {"name": "LBFGS", "lr": 0.01, "maxIter": 2, "historySize": 3}},
        {"optimizer": MOMENTUM},
        {"optimizer": {"name": "Adam", "amsgrad": True}},
        {"augment": {"crop": 1, "flip": True}, "clipNorm": 0.5, "maxSteps": 9},
        {"precision": "float16"},
        {"precision": "float16", "optimizer": MOMENTUM},
        {"precision": "bfloat16"},
        {"model": {"layers": LAYERS, "hooks": f"{USER}:Mixup"}},
        {"model": {"factory": f"{USER}:Moody"}},
        {"model": {"factory": f"{USER}:Moody"}, "optimizer": MOMENTUM},
    ],
    ids=str,
)
def test_a_resumed_learner_ends_bit_for_bit_as_an_uninterrupted_one(fields):
    fields = {"epochs": 2, "batchSize": 26, "schedule": "cosine", **fields}
    whole = new(**fields)
    expected = [epoch(whole) for _ in range(2)]

    learner = new(**fields)
    metrics = [epoch(learner)]
    learner = resumed(learner, new(**fields))
    train(learner, 1)
    assert not learner.is_through_epoch
    learner = resumed(learner, new(**fields))
    metrics.append(epoch(learner))

    assert metrics == expected
    assert to_files(learner.checkpoint()) == to_files(whole.checkpoint())


def test_it_learns_and_its_seed_matters():
    results = []
    for seed in (1, 2):
        learner = new(seed=seed, batchSize=32, optimizer={"lr": 0.02})
        results.append([epoch(learner) for _ in range(8)][-1])
    assert all(metrics["val_accuracy"] > 0.8 for metrics in results)
    assert results[0] != results[1]
    assert tuple(results[0]) == TRAINER_METRICS["classification"]


@pytest.mark.parametrize("clip", [None, 0.1])
def test_an_epoch_is_that_of_a_textbook_loop(clip):
    learner = new(OUTPUT, batchSize=50, optimizer=MOMENTUM, clipNorm=clip)
    network = copy.deepcopy(learner.model.network)
    optimizer = torch.optim.SGD(network.parameters(), lr=0.05, momentum=0.9)
    [chunk] = train(learner)
    for inputs, labels in zip(chunk.inputs.split(50), chunk.targets.split(50), strict=True):
        optimizer.zero_grad()
        functional.cross_entropy(network(inputs), labels).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), clip or 1e9)
        optimizer.step()
    torch.testing.assert_close(learner.model.network.state_dict(), network.state_dict())


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_clipping_bounds_the_true_gradient(precision):
    fields = {"maxSteps": 1, "optimizer": {"name": "SGD", "lr": 1}, "precision": precision}
    learner = new(OUTPUT, clipNorm=0.01, **fields)
    before = weights(learner)
    epoch(learner)
    assert float((weights(learner) - before).norm()) == pytest.approx(0.01, rel=1e-3)


@pytest.mark.parametrize(("cap", "steps"), [(1, 1), (8, 8), (9, 9), (16, 16), (99, 16)])
def test_an_epoch_has_exactly_max_steps(cap, steps):
    learner = new(OUTPUT, batchSize=16, maxSteps=cap)
    epoch(learner)
    epoch(learner)
    assert learner.checkpoint().state["optimizer"][0]["step"] == 2 * steps


@pytest.mark.parametrize("precision", ["float32", "bfloat16", "float16"])
def test_validation_is_in_eval_mode_and_float32_without_gradients(precision):
    learner = new({"factory": f"{USER}:Spy"}, precision=precision)
    spy = learner.model.network
    for _ in range(2):
        spy.calls.clear()
        epoch(learner)
        assert spy.calls == [(True, True, False)] * 2 + [(False, False, False)] * 2
    assert spy.dtypes == {True: getattr(torch, precision), False: torch.float32}


def test_the_schedule_sets_the_learning_rate():
    learner = new(OUTPUT, schedule={"name": "step", "period": 1, "factor": 0})
    seen = [weights(learner).tolist()]
    for _ in range(2):
        epoch(learner)
        seen.append(weights(learner).tolist())
    assert seen[0] != seen[1] == seen[2]


@pytest.mark.parametrize("loss", ["crossEntropy", "nll"])
def test_metrics_are_means_over_samples(loss):
    learner = new(OUTPUT, batchSize=100, optimizer={"lr": 0}, loss=loss)
    metrics, dataset = epoch(learner), digits().dataset
    for part, samples in [("train", dataset.train), ("val", dataset.validation)]:
        inputs, labels = tensors(samples)
        logits = learner.model(inputs).detach()
        expected = functional.nll_loss(logits.log_softmax(1), labels)
        assert metrics[f"{part}_loss"] == pytest.approx(float(expected), rel=1e-5)
        assert metrics[f"{part}_accuracy"] == int((logits.argmax(1) == labels).sum()) / len(labels)


def test_nll_trains_on_log_probabilities():
    assert epoch(new(loss="nll")) == epoch(new(loss="crossEntropy"))


def test_validation_is_not_augmented():
    plain, augmented = (
        epoch(new(OUTPUT, optimizer={"lr": 0}, augment={"crop": crop})) for crop in (0, 2)
    )
    assert plain["train_loss"] != augmented["train_loss"]
    assert plain["val_loss"] == augmented["val_loss"]


def test_scoring_changes_nothing():
    learner = new()
    before = to_files(learner.checkpoint())
    evaluate(learner.model, *tensors(digits().dataset.validation))
    assert to_files(learner.checkpoint()) == before
    assert learner.model.training


@pytest.mark.parametrize("layers", [LAYERS, [{"batchNorm": {}}, *OUTPUT]])
def test_the_modules_have_the_parameters_that_the_graph_counts(layers):
    learner = new(layers)
    assert len(weights(learner)) == learner.model.network.graph.parameters


def test_every_activation_of_a_graph_has_a_module():
    assert modules.ACTIVATIONS.keys() == set(ACTIVATIONS)


def test_a_diverged_learner_gives_neither_a_checkpoint_nor_metrics():
    learner = new(OUTPUT, batchSize=16, optimizer={"name": "SGD", "lr": 1e38})
    train(learner)
    with pytest.raises(Diverged):
        learner.checkpoint()
    with pytest.raises(Diverged, match="training loss"):
        learner.finish_epoch(lambda: None)


def one_of_two(rank):
    group = ProcessGroup()
    group.rank, group.size = rank, 2
    return group


def test_each_rank_has_a_random_stream_of_its_own():
    first, second = (weights(new(group=one_of_two(rank))) for rank in (0, 1))
    assert not torch.equal(first, second)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"batchSize": 1}, "batchNorm needs batches"),
        ({"batchSize": 3, "group": one_of_two(0)}, "2 workers need batches of at least 4"),
        ({"optimizer": "LBFGS", "group": one_of_two(0)}, "LBFGS cannot train with trial.workers"),
        ({"optimizer": {"name": "Adadelta", "rho": 2}}, "optimizer: .*rho"),
        ({"validationLoss": "mse"}, "validationLoss.*not for a classification"),
    ],
)
def test_a_config_that_cannot_work_is_invalid(fields, words):
    with pytest.raises((Invalid, SpecError), match=words):
        new(**fields)


def test_a_checkpoint_of_another_format_is_refused():
    files = to_files(new().checkpoint())
    with pytest.raises(Invalid, match="format 99"):
        from_files(files | {DESCRIPTION: json.dumps({"version": 99}).encode()})
    with pytest.raises(Invalid, match="not the built-in trainer's"):
        from_files({"model.pt": b""})
