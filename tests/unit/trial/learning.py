"""Learners on small data, driven by hand."""

import functools

import numpy as np
import torch

from nasop.api.datasets import DatasetInfo
from nasop.api.spec import Data
from nasop.protocol import Task
from nasop_trial.data import Dataset, load_dataset
from nasop_trial.data.dataset import Samples
from nasop_trial.trainer.data_loader import DataLoader
from nasop_trial.trainer.learner import Learner
from nasop_trial.trainer.process_group import ProcessGroup
from tests.checkpoints import from_files, to_files

OUTPUT = [{"flatten": {}}, {"dense": {"units": 10}}]
LAYERS = [
    {"flatten": {}},
    {"dense": {"units": 16}},
    {"batchNorm": {}},
    {"activation": "tanh"},
    {"dropout": {"rate": 0.25}},
    {"dense": {"units": 10}},
]
USER = "tests.unit.trial.user"


@functools.cache
def digits(device="cpu"):
    """257 samples to train on, and more to validate on than fit in one batch."""
    whole = load_dataset(Data(name="digits", validation=1540))
    validation = Samples(whole.validation.inputs[:300], whole.validation.targets[:300])
    dataset = Dataset(whole.info, whole.train, validation, whole.digest, whole.names)
    return DataLoader(dataset, torch.device(device))


@functools.cache
def prices():
    """Columns of very different sizes, one of them constant, and two targets linear in them."""
    draws = np.random.RandomState(0).normal(size=(300, 3))
    draws[200:] += 0.5  # so that scaling the held-out rows by their own statistics would show
    inputs = (draws * [1000, 0.01, 0] + [5000, 0, 0.1]).astype(np.float32)
    targets = (draws[:, :2] @ [[30_000, 1], [10_000, -2]] + [200_000, 5]).astype(np.float32)
    parts = (Samples(inputs[rows], targets[rows]) for rows in (slice(200), slice(200, None)))
    info = DatasetInfo((3,), 2, "regression", has_test=False)
    return DataLoader(
        Dataset(info, *parts, "", {"targets": ["price", "rooms"]}), torch.device("cpu")
    )


def new(model=LAYERS, *, loader=None, seed=1, group=None, data=None, **training):
    """`model` is a config's, or only its layers."""
    config = {"model": {"layers": model} if isinstance(model, list) else model}
    task = Task(trial=0, attempt=1, seed=seed, config=config | {"training": training})
    return Learner(task, data or {}, loader or digits(), group or ProcessGroup())


def train(learner, chunks=-1):
    """To the end of the epoch at most. Gives the chunks."""
    done = []
    while not learner.is_through_epoch and len(done) != chunks:
        done.append(learner.loader.chunk(learner.cursor))
        learner.train(done[-1])
    return done


def epoch(learner):
    train(learner)
    return learner.finish_epoch(lambda: None)


def resumed(learner, fresh):
    fresh.restore(from_files(to_files(learner.checkpoint())))
    return fresh


def weights(learner):
    return torch.cat([p.detach().flatten() for p in learner.model.parameters()])


def tensors(samples):
    return torch.from_numpy(samples.inputs), torch.from_numpy(samples.targets)
