"""Predictions by a trained PyTorch model."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import NDArray

from nasop_trial.errors import Invalid
from nasop_trial.model import Model
from nasop_trial.prediction.frames import predict_frame
from nasop_trial.prediction.rows import Predictor

if TYPE_CHECKING:
    import pandas


def predict(model: Model, rows: "pandas.DataFrame | str | os.PathLike[str]") -> "pandas.DataFrame":
    """As `nasop.predict`, with a model from `load_model`."""
    return predict_frame(predictor_of(model), rows)


def predictor_of(model: Model) -> Predictor:
    """Raises Invalid unless the model was trained on a table."""
    if not model.names.keys() & {"features", "text"}:
        raise Invalid(
            "the model records no columns of a table to predict from; "
            "`nasop export` and `nasop.load_model` give a network that takes arrays"
        )

    @torch.no_grad()
    def network(inputs: NDArray[Any]) -> NDArray[np.float32]:
        was_training = model.training
        outputs: torch.Tensor = model.eval()(torch.from_numpy(inputs).to(model.inputs.mean.device))
        model.train(was_training)
        return outputs.float().cpu().numpy()

    return Predictor(network, model.names)
