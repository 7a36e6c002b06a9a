"""A training step's time on a GPU, beside a plain PyTorch loop over the same network."""

import copy
import statistics
import time
from functools import partial
from unittest.mock import patch

import torch
from torch import nn

from benchmarks.common import show
from nasop.api.spec import Data
from nasop_trial.data import load_dataset
from nasop_trial.trainer import graphs
from nasop_trial.trainer.data_loader import DataLoader
from nasop_trial.trainer.device import prepare_devices
from tests.unit.trial.learning import new, train

STEPS, ROUNDS, BATCH = 32, 5, 96
ACTIVATED = [{"batchNorm": {}}, {"activation": "relu"}]
HEAD = [{"globalAvgPool": {}}, {"dense": {"units": 10}}]
OPERATIONS = ["sep_conv_3x3", "skip_connect", "dil_conv_3x3", "sep_conv_3x3"]
CELL = [[OPERATIONS[(node + at) % 4], at, node] for node in range(2, 6) for at in (0, node - 1)]
DARTS = {"cells": 20, "channels": 36, "genotype": {"normal_0": CELL, "reduce_1": CELL}}
NETWORKS = {
    "MLP": ([{"flatten": {}}, *[{"dense": {"units": 512}}, *ACTIVATED] * 2, HEAD[1]], "Adam"),
    "CNN": ([*[{"conv": {"filters": 64}}, *ACTIVATED] * 4, *HEAD], "Adam"),
    "DARTS": ([{"darts": DARTS}, *HEAD], "SGD"),
}


def milliseconds(take_steps):
    """The median of some rounds, after one in which cuDNN chooses its kernels."""
    times = []
    for _ in range(1 + ROUNDS):
        began = time.perf_counter()
        take_steps()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return statistics.median(times[1:]) / STEPS * 1000


def plain_loop(network, name, settings, loader):
    """At its best: the data is scaled and on the device, and the optimizer is fused."""
    samples, device = loader.dataset.train, loader.device
    inputs = torch.from_numpy(samples.inputs).to(device) / 255
    targets = torch.from_numpy(samples.targets).to(device)
    optimizer = getattr(torch.optim, name)(network.parameters(), fused=True, **settings)

    def take_steps():
        for rows in torch.randperm(len(targets), device=device)[: STEPS * BATCH].split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(network(inputs[rows]), targets[rows]).backward()
            optimizer.step()

    return take_steps


def next_steps(learner):
    """Time is all that counts here, so each round takes the same batches."""
    learner._position = 0
    train(learner)


def steps(_options):
    if (device := prepare_devices()[0]).type != "cuda":
        show("steps", "left out, as there is no GPU")
        return
    loader = DataLoader(load_dataset(Data(name="FashionMNIST")), device)
    for label, (layers, name) in NETWORKS.items():
        settings = {"lr": 0.001} | ({"momentum": 0.9} if name == "SGD" else {})
        fields = {"batchSize": BATCH, "maxSteps": STEPS, "optimizer": {"name": name, **settings}}
        graphed, ungraphed = (new(layers, loader=loader, **fields) for _ in range(2))
        peer = plain_loop(copy.deepcopy(graphed.model.network), name, settings, loader)
        plain = milliseconds(peer)
        show(f"{label} with {name}, a plain loop", f"{plain:.2f} ms")
        with patch.object(graphs, "WARM_UP_STEPS", -1):
            times = {"without a graph": milliseconds(partial(next_steps, ungraphed))}
        times["as it is"] = milliseconds(partial(next_steps, graphed))
        for way, found in times.items():
            show(f"  the trainer {way}", f"{found:.2f} ms, {plain / found:.2f} times as fast")
