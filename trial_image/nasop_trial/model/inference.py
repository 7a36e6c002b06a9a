"""Loading a trained model, and scoring one."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from nasop.api.errors import validate
from nasop.api.spec import Data
from nasop.store import Store, open_store
from nasop.store.checkpoints import fetch_temporarily
from nasop_trial.data import load_dataset
from nasop_trial.errors import Invalid
from nasop_trial.model.checkpoint import Checkpoint
from nasop_trial.model.model import Factory, Model, build_model
from nasop_trial.model.scoring import score

_IN_A_RUN = re.compile(r"(.*/checkpoints)/([0-9]+-[0-9]+)")


def load_model(
    store: Store | Path | str, checkpoint_folder: str = "", factory: Factory | None = None
) -> Model:
    """Loads a checkpoint's model, on the CPU and in eval mode. It takes the dataset's raw values.

    `store` may be the folder that `nasop checkpoint` wrote. A module of your own needs its
    `factory`, since nasop imports no code that a checkpoint names.
    """
    store = store if isinstance(store, Store) else open_store(store)
    if not checkpoint_folder and (found := _IN_A_RUN.fullmatch(store.url)):
        store, checkpoint_folder = open_store(found[1]), found[2]  # it may share others' files
    with fetch_temporarily(store, checkpoint_folder) as folder:
        checkpoint = Checkpoint.read(Path(folder))
    settings = checkpoint.config["model"]
    if checkpoint.controller:
        raise Invalid("that is a supernet; each later trial of its search is one network from it")
    if not settings.get("factory"):
        factory = None
    elif factory is None:
        raise Invalid(f"the model was made by {settings['factory']}: pass that as `factory`")
    with torch.random.fork_rng(devices=[]):  # the caller's random stream is none of our business
        model = build_model(settings, checkpoint.info, factory)
    model.load_state_dict(checkpoint.weights)
    model.names = checkpoint.names
    return model.eval()


def validation_split(data: Data | Mapping[str, Any]) -> tuple[Tensor, Tensor]:
    """The inputs and targets that trials with this `spec.data` were scored on.

    With `folds`, they are those of the last fold.
    """
    samples = load_dataset(validate(Data, data, "spec.data")).validation
    return torch.from_numpy(samples.inputs), torch.from_numpy(samples.targets)


def evaluate(model: Model, inputs: Tensor, targets: Tensor) -> dict[str, float]:
    """The mean `loss` and the `accuracy`, or for a regression `loss`, `mae` and `rmse`."""
    return score(model, inputs, targets).means(None)
