"""Predictions from a table's raw rows. An export gets a copy of all but `pytorch`."""

from nasop_trial.prediction.frames import predict_frame
from nasop_trial.prediction.pytorch import predict, predictor_of
from nasop_trial.prediction.rows import Predictions, Predictor

__all__ = ["Predictions", "Predictor", "predict", "predict_frame", "predictor_of"]
