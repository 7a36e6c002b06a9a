"""A network of the grid in plain PyTorch. It loads the data from $DATA when it is imported."""

import gzip
import os
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

ACTIVATIONS = {"relu": nn.ReLU, "tanh": nn.Tanh}


def read(name, header):
    content = gzip.decompress(Path(os.environ["DATA"], name).read_bytes())
    return np.frombuffer(content, np.uint8, offset=header)


images = torch.from_numpy(read("train-images-idx3-ubyte.gz", 16) / np.float32(255)).view(-1, 784)
labels = torch.from_numpy(read("train-labels-idx1-ubyte.gz", 8).astype(np.int64))


def train(config, report):
    torch.set_num_threads(1)
    cut = len(labels) - config["validation"]
    loader = DataLoader(TensorDataset(images[:cut], labels[:cut]), config["batch"], shuffle=True)
    layers, width, units = [], 784, config["units"]
    for _ in range(config["depth"]):
        layers += [nn.Linear(width, units), ACTIVATIONS[config["activation"]]()]
        layers += [nn.Dropout(config["rate"]), nn.BatchNorm1d(units)]
        width = units
    model = nn.Sequential(*layers, nn.Linear(width, 10))
    optimizer = torch.optim.Adam(model.parameters(), config["lr"])
    for _ in range(config["epochs"]):
        model.train()
        for inputs, targets in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(inputs), targets).backward()
            optimizer.step()
        with torch.no_grad():
            hits = model.eval()(images[cut:]).argmax(1) == labels[cut:]
        report({"val_accuracy": hits.float().mean().item()})


def objective(trial):
    train(trial.params, trial.report)
