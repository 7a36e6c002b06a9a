"""A network as a torch module: building, scoring and loading it, and its checkpoint."""

from nasop_trial.model.cells import Gates
from nasop_trial.model.checkpoint import Checkpoint
from nasop_trial.model.classification import class_metrics
from nasop_trial.model.elastic import (
    ElasticClassifier,
    TextClassifier,
    choice_points,
    kept_weights,
    sizes_of,
)
from nasop_trial.model.encoder import ACTIVATIONS, HEAD_GAIN, Encoder, Layer
from nasop_trial.model.inference import evaluate, load_model, validation_split
from nasop_trial.model.model import (
    Factory,
    Model,
    Scaler,
    Tokens,
    build_model,
    call_factory,
    counting_flops,
    example_inputs,
    factory_of,
    measure,
    plain_scaler,
    try_out,
)
from nasop_trial.model.modules import Network
from nasop_trial.model.scoring import Sums, score, training_loss
from nasop_trial.model.shared import ModuleSupernet, chosen_weights, cut

__all__ = [
    "ACTIVATIONS",
    "HEAD_GAIN",
    "Checkpoint",
    "ElasticClassifier",
    "Encoder",
    "Factory",
    "Gates",
    "Layer",
    "Model",
    "ModuleSupernet",
    "Network",
    "Scaler",
    "Sums",
    "TextClassifier",
    "Tokens",
    "build_model",
    "call_factory",
    "choice_points",
    "chosen_weights",
    "class_metrics",
    "counting_flops",
    "cut",
    "evaluate",
    "example_inputs",
    "factory_of",
    "kept_weights",
    "load_model",
    "measure",
    "plain_scaler",
    "score",
    "sizes_of",
    "training_loss",
    "try_out",
    "validation_split",
]
