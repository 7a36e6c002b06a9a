"""A network as a torch module: building, scoring and loading it, and its checkpoint."""

from nasop_trial.model.cells import Gates
from nasop_trial.model.checkpoint import Checkpoint
from nasop_trial.model.inference import evaluate, load_model, validation_split
from nasop_trial.model.model import (
    Model,
    Scaler,
    Tokens,
    build_model,
    example_inputs,
    measure,
    plain_scaler,
)
from nasop_trial.model.modules import Network
from nasop_trial.model.scoring import LOSSES, Sums, score

__all__ = [
    "LOSSES",
    "Checkpoint",
    "Gates",
    "Model",
    "Network",
    "Scaler",
    "Sums",
    "Tokens",
    "build_model",
    "evaluate",
    "example_inputs",
    "load_model",
    "measure",
    "plain_scaler",
    "score",
    "validation_split",
]
