"""Supernets, their controllers, and weights that pass from one network to another."""

import copy
import functools
import random
from dataclasses import replace

import numpy as np
import pytest
import torch

from nasop.api.datasets import DatasetInfo
from nasop.api.one_shot import ONE_SHOT
from nasop.network.genotypes import supernet_space
from nasop.protocol import Start, Task
from nasop.search.one_shot import candidate_of
from nasop.search.policy import Mixture, Uniform, read_policy
from nasop.space import Space
from nasop.space.cells import CellSpace, Edge
from nasop_trial.data import Dataset
from nasop_trial.data.dataset import Samples
from nasop_trial.errors import Invalid
from nasop_trial.trainer.data_loader import DataLoader
from nasop_trial.trainer.process_group import ProcessGroup
from nasop_trial.trainer.supernet.controllers import Differentiable, Draws, Reinforced, gates_of
from nasop_trial.trainer.supernet.one_shot import Subnet, Supernet
from tests.checkpoints import from_files, to_files
from tests.simulation.specs import builtin
from tests.unit.trial import learning
from tests.unit.trial.learning import epoch, resumed, train, weights

HEAD = [{"globalAvgPool": {}}, {"dense": {"units": 10}}]
SIZES = {
    "darts": {"cells": 3, "channels": 2},
    "nb201": {"cells": 1, "channels": 2},
    "rnn": {"units": 6},
}
NODES = {"darts": {"nodes": 2}, "nb201": {}, "rnn": {"nodes": 3}}
KINDS = pytest.mark.parametrize("kind", SIZES)


@functools.cache
def counting(device):
    """A text in which each token is one more than the one before."""
    rows = (np.arange(300)[:, None] + np.arange(6)) % 7
    parts = (Samples(part[:, :-1].copy(), part[:, 1:].copy()) for part in (rows[:257], rows[257:]))
    info = DatasetInfo((5,), 7, "language", has_test=False)
    return DataLoader(Dataset(info, *parts, "", {}), torch.device(device))


def loader_for(kind, device="cpu"):
    return counting(device) if kind == "rnn" else learning.digits(device)


def layers(kind, **settings):
    cell = {kind: SIZES[kind] | settings}
    return [{"embedding": {"units": 4}}, cell, {"decoder": {}}] if kind == "rnn" else [cell, *HEAD]


def space(kind):
    data = {"path": "a.txt", "tokens": "words"} if kind == "rnn" else {"name": "digits"}
    return Space(builtin(model={"layers": layers(kind, **NODES[kind])}, data=data, training={}))


def build(learner, kind, model, algorithm, seed=1, training=None, device="cpu", **settings):
    training = {"batchSize": 16, "maxSteps": 2} | (training or {})
    task = Task(trial=0, attempt=1, seed=seed, config={"model": model, "training": training})
    made = ONE_SHOT[algorithm].model_validate({"calibrationBatches": 1} | settings)
    return learner(task, {}, loader_for(kind, device), ProcessGroup(), made)


def supernet(kind, algorithm, **options):
    model = {"layers": layers(kind, supernet=NODES[kind])}
    return build(Supernet, kind, model, algorithm, **options)


def stored(learner):
    return from_files(to_files(learner.checkpoint()))


def logits(learner):
    return learner.model.eval()(learner.loader.validation_inputs[:8])


@KINDS
def test_a_sub_network_gives_the_supernets_output_for_its_path(kind):
    whole = supernet(kind, "singlePath")
    train(whole)
    cells, rng, checkpoint = whole.controller.space, random.Random(0), stored(whole)
    paths = [Uniform(cells, {}).draw(rng.random).path for _ in range(6)]
    paths.append(tuple(Edge(cells.ops[-1], slot.sources[0], slot.node) for slot in cells.slots))
    outputs = []
    for path in paths:  # the last has the same edge twice, if its cell has room for that
        model = candidate_of(space(kind), path).config["model"]
        part = build(Subnet, kind, model, "singlePath", seed=2)
        part.start_from(checkpoint, Start(checkpoint=""))
        whole.model.network.choose(gates_of(cells, path))
        outputs.append(logits(part))
        torch.testing.assert_close(outputs[-1], logits(whole))
    assert not torch.allclose(outputs[0], outputs[1])


def test_scoring_a_sub_network_changes_only_its_batch_statistics():
    drawn = space("darts").draw(random.Random(0)).config["model"]
    part = build(Subnet, "darts", drawn, "singlePath")
    before, statistics = weights(part), copy.deepcopy(list(part.model.network.buffers()))
    assert "val_accuracy" in epoch(part)
    assert torch.equal(weights(part), before)
    assert not torch.equal(statistics[0], next(part.model.network.buffers()))


@pytest.mark.parametrize(
    ("kind", "algorithm", "settings"),
    [
        ("nb201", "darts", {"mixing": "gumbel"}),
        ("rnn", "darts", {}),
        ("darts", "enas", {}),
        ("darts", "singlePath", {}),
    ],
)
def test_a_supernet_resumes_exactly(kind, algorithm, settings):
    training = {"maxSteps": 10, "batchSize": 4, "optimizer": {"name": "SGD", "momentum": 0.9}}
    straight, broken, fresh = (
        supernet(kind, algorithm, training=training, **settings) for _ in "abc"
    )
    untrained = straight.controller.policy.to_bytes()
    expected = [epoch(straight), epoch(straight)]
    train(broken, chunks=1)
    resumed(broken, fresh)
    assert [epoch(fresh), epoch(fresh)] == expected
    assert torch.equal(weights(fresh), weights(straight))
    assert fresh.controller.policy.to_bytes() == straight.controller.policy.to_bytes()
    assert (fresh.controller.policy.to_bytes() == untrained) == (algorithm == "singlePath")


def test_weights_and_controller_learn_from_different_samples(monkeypatch):
    learner = supernet("nb201", "enas", training={"maxSteps": 100}, controllerShare=0.25)
    batch, held = learner.loader.batch, []
    monkeypatch.setattr(learner.loader, "batch", lambda *a: held.append(batch(*a)) or held[-1])
    for_weights = {x.numpy().tobytes() for chunk in train(learner) for x in chunk.inputs}
    for_controller = {x.numpy().tobytes() for inputs, _ in held for x in inputs}
    assert (len(for_weights), len(for_controller) > 32) == (193, True)
    assert not for_weights & for_controller


@pytest.mark.parametrize("algorithm", ["darts", "enas"])
def test_a_controller_learns_the_edges_that_pay(algorithm):
    torch.manual_seed(0)
    cells, draws = CellSpace("rnn", ("tanh", "relu", "sigmoid"), 2), Draws(0)
    wanted = (Edge("relu", 0, 1), Edge("sigmoid", 1, 2))
    settings = ONE_SHOT[algorithm].model_validate({"learningRate": 0.01})
    controller = (
        Reinforced(cells, settings)
        if algorithm == "enas"
        else Differentiable(cells, settings, torch.device("cpu"))
    )

    def probe(gates):
        reward = sum((gates.get(("cell", edge), 0) for edge in wanted), torch.tensor(0.0))
        return -reward, reward

    for _ in range(150):
        controller.learn(probe, draws, ProcessGroup())
    assert read_policy(controller.policy.to_bytes()).strongest(1)[0].path == wanted


def test_the_lstm_gives_the_same_chances_with_and_without_torch():
    controller = Reinforced(CellSpace("darts", ("none", "skip_connect"), 3), ONE_SHOT["enas"]())
    for parameter in controller.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    for seed in range(5):
        path, log_chance = read_policy(controller.policy.to_bytes()).draw(
            random.Random(seed).random
        )
        assert controller(path)[0].item() == pytest.approx(log_chance, abs=1e-3)


def test_darts_derives_each_nodes_two_strongest_links_and_never_none():
    cells = CellSpace("darts", ("none", "skip_connect", "sep_conv_3x3"), 2)
    shares = [
        [0.8, 0.15, 0.05],
        [0.1, 0.2, 0.7],
        [0.2, 0.5, 0.3],
        [0.1, 0.45, 0.45],
        [0.3, 0.1, 0.6],
    ]
    best, *others = Mixture(cells, {"logits": np.log(shares * 2)}).strongest(30)
    assert set(best.path[:4]) == {
        *(("skip_connect", 0, 2), ("sep_conv_3x3", 1, 2)),
        *(("skip_connect", 0, 3), ("sep_conv_3x3", 2, 3)),
    }
    assert len({(frozenset(d.path[:4]), frozenset(d.path[4:])) for d in (best, *others)}) == 30


@pytest.mark.parametrize("part", ["weights", "controller", "trainer"])
def test_each_part_of_a_supernet_loads_alone(part):
    old, new = supernet("nb201", "enas"), supernet("nb201", "enas", seed=2)
    epoch(old)
    new.start_from(stored(old), Start(checkpoint="", parts=[part]))
    assert {
        "weights": torch.equal(weights(new), weights(old)),
        "controller": new.controller.policy.to_bytes() == old.controller.policy.to_bytes(),
        "trainer": new.epoch == 1,
    } == {name: name == part for name in ("weights", "controller", "trainer")}
    epoch(new)


@pytest.mark.parametrize(
    ("part", "kind", "algorithm", "training", "message"),
    [
        ("weights", "darts", "enas", {}, "weights cannot be loaded: only 0 of"),
        ("controller", "nb201", "darts", {}, "controller cannot be loaded: it is that of enas"),
        ("trainer", "darts", "enas", {}, "it trained other weights"),
        ("trainer", "nb201", "enas", {"optimizer": "SGD"}, "its optimizer is Adam"),
        ("trainer", "nb201", "enas", {"epochs": 1}, "training.epochs must be above"),
    ],
)
def test_a_part_that_does_not_fit_is_an_error(part, kind, algorithm, training, message):
    old = supernet("nb201", "enas")
    epoch(old)
    new = supernet(kind, algorithm, training=training)
    with pytest.raises(Invalid, match=message):
        new.start_from(stored(old), Start(checkpoint="", parts=[part]))


def by_place(learner):
    network, found = learner.model.network, {}
    for node, layer in zip(network.graph.nodes, network.layers, strict=True):
        found.setdefault((node.block, node.edge), []).extend(layer.state_dict().values())
    return found


def test_a_child_has_its_parents_tensors_except_on_the_edge_that_changed():
    cells = supernet_space({"layers": layers("darts", supernet=NODES["darts"])})
    path = [
        Edge("sep_conv_3x3", slot.node - 1 - i % 2, slot.node) for i, slot in enumerate(cells.slots)
    ]
    mutated = [changed := Edge("dil_conv_3x3", 0, 3), *path[3:]]
    models = (candidate_of(space("darts"), p).config["model"] for p in (path, path[:2] + mutated))
    parent, child = (
        learning.new(model, seed=seed, maxSteps=1) for seed, model in enumerate(models)
    )
    train(parent)
    fresh = copy.deepcopy(by_place(child))
    child.start_from(stored(parent), Start(checkpoint=""))
    assert any(edge == ("normal", changed) for _, edge in fresh)
    for place, tensors in by_place(child).items():
        expected = fresh[place] if place[1] == ("normal", changed) else by_place(parent)[place]
        assert all(torch.equal(a, b) for a, b in zip(tensors, expected, strict=True)), place


def test_a_deeper_child_keeps_its_parents_first_and_last_layers():
    def mlp(depth):
        return [{"flatten": {}}, *[{"dense": {"units": 8}}] * depth, {"dense": {"units": 10}}]

    parent, child = learning.new(mlp(2), seed=1), learning.new(mlp(3), seed=2)
    assert "3 of 4 layers" in child.start_from(stored(parent), Start(checkpoint=""))
    old, new = (
        [layer.weight for layer in each.model.network.layers[1:]] for each in (parent, child)
    )
    assert [any(torch.equal(w, o) for o in old) for w in new] == [True, True, False, True]


def test_a_parent_with_nothing_in_common_is_no_error_unless_it_was_asked_for():
    parent = stored(
        learning.new([{"flatten": {}}, {"dense": {"units": 3}}, {"dense": {"units": 10}}])
    )
    start = Start(checkpoint="")
    assert "0 of 3" in learning.new().start_from(parent, replace(start, is_optional=True))
    with pytest.raises(Invalid, match="only 0 of"):
        learning.new().start_from(parent, start)
