"""Predicts from a table's raw rows with a trial of a stored run."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nasop.client.loading import model_of
from nasop.client.source import open_source
from nasop.results import StoredRun

if TYPE_CHECKING:
    import pandas

    from nasop_trial.model import Model
    from nasop_trial.prediction import Predictor


def predict(
    name: str,
    rows: "pandas.DataFrame | str | Path",
    store: str | Path | None = None,
    *,
    trial: int | None = None,
    factory: Callable[..., Any] | None = None,
    namespace: str | None = None,
    run: str | None = None,
    kubeconfig: str | Path | None = None,
    context: str | None = None,
) -> "pandas.DataFrame":
    """Predicts each row of a data frame or a table's file, with the best trial or this `trial`.

    The result has the columns of `nasop predict`, and a data frame's index.
    It raises ValueError for rows that cannot be read.
    """
    with open_source(store, namespace, kubeconfig, context) as source:
        found = source.find(name, run)
        model = model_of(found, trial, factory)
    from nasop_trial.prediction import predict_frame

    return predict_frame(predictor_for(found, model), rows)


def predictor_for(run: StoredRun, model: "Model") -> "Predictor":
    """Raises Invalid unless the run trained on a table."""
    from nasop_trial.prediction import predictor_of

    if (data := run.state.manifest.data) and data.text:
        model.names.setdefault("text", data.text)  # which the checkpoints of 0.1.0 lack
    return predictor_of(model)
