"""The trainer's graphs, streams and random states on a GPU."""

import contextlib

import pytest
import torch

from nasop.api.training import OPTIMIZERS
from nasop_trial.trainer import device, graphs
from nasop_trial.trainer.data_loader import DataLoader
from tests.unit.trial.learning import (
    LAYERS,
    OUTPUT,
    USER,
    digits,
    epoch,
    new,
    resumed,
    train,
    weights,
)
from tests.unit.trial.test_supernets import HEAD, KINDS, supernet

GPU = "cuda:0"
CNN = [{"conv": {"filters": 8}}, {"batchNorm": {}}, {"activation": "relu"}, *LAYERS]
MOMENTUM = {"name": "SGD", "lr": 0.05, "momentum": 0.9}
CASES = [
    {},
    {"model": CNN, "augment": {"crop": 1, "flip": True}, "clipNorm": 0.5},
    {"precision": "bfloat16", "optimizer": "AdamW"},
    {"optimizer": MOMENTUM},
    {"optimizer": MOMENTUM | {"dampening": 0.5}},
    {"precision": "float16"},
]


@pytest.fixture(autouse=True)
def _same_kernels_each_time(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)


def on_gpu(**fields):
    """Two chunks an epoch, a last batch of another size, and a rate that changes."""
    return new(
        **{"loader": digits(GPU), "epochs": 2, "batchSize": 6, "schedule": "cosine", **fields}
    )


def finished(learner):
    while learner.epoch < 2:
        metrics = epoch(learner)
    return metrics["val_loss"], weights(learner).cpu()


def assert_same(found, expected):
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-5)


@contextlib.contextmanager
def no_waiting():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("fields", CASES[:3], ids=str)
def test_a_graph_takes_the_steps_that_the_plain_path_does(fields, monkeypatch):
    replays, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda g: replays.append(replay(g)))
    graphed = finished(on_gpu(**fields))
    assert len(replays) == 2 * (257 // 6) - graphs.WARM_UP_STEPS
    monkeypatch.setattr(graphs, "WARM_UP_STEPS", -1)
    assert_same(graphed, finished(on_gpu(**fields)))


def test_members_of_a_pack_end_as_they_would_alone():
    def members():
        return [on_gpu(seed=seed, **CASES[case]) for seed, case in enumerate([0, 0, 2, 3, 5])]

    pack = members()
    for _ in range(2):
        while not pack[0].is_through_epoch:
            chunk = pack[0].loader.chunk(pack[0].cursor)
            for member in pack:
                member.train(chunk)
        losses = [member.finish_epoch(lambda: None)["val_loss"] for member in pack]
    for member, loss, single in zip(pack, losses, members(), strict=True):
        assert_same((loss, weights(member).cpu()), finished(single))


@pytest.mark.parametrize("fields", CASES, ids=str)
def test_a_resumed_learner_ends_as_an_uninterrupted_one(fields):
    learner = on_gpu(**fields)
    train(learner, 1)
    assert not learner.is_through_epoch
    assert_same(finished(resumed(learner, on_gpu(**fields))), finished(on_gpu(**fields)))


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("devices", [("cpu", GPU), (GPU, "cpu")], ids=str)
def test_a_trial_moves_between_kinds_of_device(devices, optimizer):
    fields = {"optimizer": {"name": optimizer, "lr": 0.01}, "model": OUTPUT, "batchSize": 257}
    first, second = (on_gpu(loader=digits(name), **fields) for name in devices)
    epoch(first)
    assert epoch(resumed(first, second)) == pytest.approx(epoch(first), rel=0.01)


@pytest.mark.parametrize("fields", CASES, ids=str)
def test_the_host_never_waits_for_the_gpu_within_an_epoch(fields):
    learner = on_gpu(**fields)
    epoch(learner)  # which captures the graph, and waits for that
    with no_waiting():
        train(learner)


def test_data_that_does_not_fit_is_copied_without_waiting_and_says_so(monkeypatch, capsys):
    expected = finished(on_gpu(**CASES[1]))
    monkeypatch.setattr(device, "_DATASET_SHARE", 0)
    learner = on_gpu(**CASES[1], loader=DataLoader(digits().dataset, torch.device(GPU)))
    assert "too large to keep on the GPU" in capsys.readouterr().out
    epoch(learner)
    with no_waiting():
        train(learner)
    assert_same(finished(learner), expected)


@pytest.mark.parametrize(
    "fields",
    [{"optimizer": "RMSprop"}, {"model": {"layers": LAYERS, "hooks": f"{USER}:Mixup"}}],
    ids=str,
)
def test_what_cannot_be_a_graph_says_so_and_trains(fields, capsys):
    learner = on_gpu(**fields)
    assert "without a CUDA graph, because of" in capsys.readouterr().out
    assert epoch(learner)["val_loss"] > epoch(learner)["val_loss"]


def test_a_capture_that_fails_says_so_and_loses_no_step(capsys):
    def fail_in_a_capture(*_):
        if torch.cuda.is_current_stream_capturing():
            raise RuntimeError("not in a graph")

    learner = on_gpu()
    learner.model.network.register_forward_hook(fail_in_a_capture)
    found = finished(learner)
    assert capsys.readouterr().out.count("none could be captured: not in a graph") == 1
    assert_same(found, finished(on_gpu()))


@KINDS
@pytest.mark.parametrize("algorithm", ["darts", "enas", "singlePath"])
def test_a_supernet_trains_as_on_the_cpu(kind, algorithm):
    losses = [epoch(supernet(kind, algorithm, device=name))["val_loss"] for name in (GPU, "cpu")]
    assert losses[0] == pytest.approx(losses[1], rel=0.02)


def test_a_graph_follows_the_rising_chance_of_dropping_a_path(monkeypatch):
    genotype = "|nor_conv_3x3~0|+|none~0|nor_conv_1x1~1|+|skip_connect~0|none~1|nor_conv_3x3~2|"
    model = [{"nb201": {"cells": 1, "channels": 4, "genotype": genotype}}, *HEAD]
    fields = {"model": model, "dropPath": 0.5, "auxiliaryWeight": 0.4, "batchSize": 16}
    graphed = finished(on_gpu(**fields))
    monkeypatch.setattr(graphs, "WARM_UP_STEPS", -1)
    assert_same(graphed, finished(on_gpu(**fields)))
